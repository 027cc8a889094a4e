"""Serves the API from a background thread, which leaves the main one to the reconciler."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from replayforge.api_schema.parsing.problems import invalid
from replayforge.service.api.app import create_app
from replayforge.service.api.context import Context
from replayforge.service.host.data_folder import Address, DataFolder
from replayforge.service.host.processes import ProcessRef
from replayforge.service.settings import PREFIX, Settings

LOOPBACK = "127.0.0.1"


@contextmanager
def serving(
    context: Context,
    token: str,
    host: str = LOOPBACK,
    port: int = 0,
    metrics_token_file: Path | None = None,
) -> Iterator[str]:
    """Serves the API, and yields its URL as seen from this machine. Port 0 is any free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    config = uvicorn.Config(
        create_app(context, token, metrics_token_file),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    with socket.create_server((host, port), family=family, backlog=config.backlog) as listener:
        # Without TCP_NODELAY, a reply on a kept connection waits 40 ms for a delayed ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host, port = listener.getsockname()[:2]
        host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        finally:
            server.should_exit = True
            thread.join()


def own_token(settings: Settings) -> str:
    given = settings.token
    return given.get_secret_value() if given else DataFolder(settings.data_dir).ensure_token()


@contextmanager
def serving_folder(
    context: Context, host: str = LOOPBACK, port: int = 0, is_temporary: bool = False
) -> Iterator[str]:
    """Serves with the data folder's tokens, and writes the address there for clients to find."""
    folder, token = DataFolder(context.settings.data_dir), own_token(context.settings)
    if named := context.store.tokens.find(token):
        raise invalid(
            f"{PREFIX}TOKEN",
            f"holds the token of {named.name}, which serving would make an admin's; unset it",
        )
    metrics_token_file = context.settings.metrics_token_file or folder.ensure_metrics_token_file()
    with serving(context, token, host, port, metrics_token_file) as url:
        process = ProcessRef.of(os.getpid())
        folder.write_address(Address(url=url, process=process, is_temporary=is_temporary))
        try:
            yield url
        finally:
            folder.remove_address()
