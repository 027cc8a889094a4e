"""`run`, `resume --wait` and `serve`: the commands that run a controller."""

import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from replayforge.api_schema.references import read_spec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.cli import display, local_code, page, progress, spec_folder
from replayforge.cli.commands import request_resume
from replayforge.cli.connection import (
    connect,
    find,
    find_spec,
    has_serving_controller,
    private_client,
)
from replayforge.client import Client, Document, api_address
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.host.private_files import private_folder
from replayforge.service.lifecycle.records import UNDER_WAY, now
from replayforge.service.settings import Settings
from replayforge.system.imports import imports_without_gc

if TYPE_CHECKING:
    from replayforge.service.controller import Controller

Pause = Callable[[float], None]  # spends that many seconds, sleeping or running the controller
_INLINE_LEASE_SECONDS = 7 * 24 * 3600  # a debugger may pause the process for days
INTERRUPTED = 130

logger = logging.getLogger(__name__)


class Interruption:
    """The first signal requests a graceful stop. A second Ctrl-C raises `KeyboardInterrupt`."""

    def __init__(self) -> None:
        self.is_requested = False
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._receive)

    def _receive(self, number: int, _: object) -> None:
        if self.is_requested and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.is_requested = True


def serve(host: str, port: int) -> None:
    from replayforge.service.api.server import serving_folder
    from replayforge.service.controller import folder_controller

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("replayforge").setLevel(logging.INFO)
    settings, interruption = Settings.from_environment(), Interruption()
    with (
        folder_controller(settings) as controller,
        serving_folder(controller.context, host, port) as url,
    ):
        page.announce_controller(settings, url)
        while not interruption.is_requested:
            time.sleep(controller.run_pass())
        # Workers on a cluster keep running, and the next controller adopts them.
        if controller.context.backend.is_local:
            logger.info("Checkpointing the running experiments. Another Ctrl-C kills them.")
            controller.drain()


def run(document: Document, as_json: bool, inline: bool, folder: Path) -> int:
    """`folder` holds the spec file."""
    return _train(document, folder, lambda client: client.submit(document)["id"], as_json, inline)


def resume(reference: str, overrides: Sequence[str], as_json: bool, inline: bool) -> int:
    """Resumes an experiment and waits for the result, as `run` does."""
    with connect(settings := Settings.from_environment()) as client:
        experiment = find(client, reference, must_be_unique=True)
    if experiment["state"] in UNDER_WAY:
        raise ValueError(
            f"the experiment is {experiment['state']}; `watch` it, or `suspend` it first"
        )
    return _train(
        experiment["spec"],
        spec_folder.remembered(settings, experiment["id"]) or Path.cwd(),
        lambda client: request_resume(client, experiment, overrides)["id"],
        as_json,
        inline,
    )


def _train(
    document: Document, folder: Path, queue: Callable[[Client], str], as_json: bool, inline: bool
) -> int:
    settings, console = Settings.from_environment(), display.console(stderr=as_json)
    output = _reserve_stdout() if inline and as_json else sys.stdout
    with ExitStack() as stack:
        interruption = Interruption()
        specs = [read_spec(document, find_spec)[0]]
        code_folder = code_folder_for(settings, specs, folder, inline)
        client, work = controller_for(stack, settings, specs, inline)
        address = _address_for_steps(settings, client, inline) if specs[0].env.external else None
        experiment_id = queue(client)
        spec_folder.remember(settings, [experiment_id], code_folder)
        console.print(f"Experiment {experiment_id}")
        page.announce(console, settings, client, f"experiments/{experiment_id}")
        if address:
            token = (
                "REPLAYFORGE_TOKEN" if settings.token else DataFolder(settings.data_dir).token_file
            )
            console.print(f"Post steps to {address}/experiments/{experiment_id}/steps")
            console.print(f"The token is in {token}")
        is_suspending = False

        def pause(seconds: float) -> None:
            nonlocal is_suspending
            if interruption.is_requested and not is_suspending:
                is_suspending = True
                client.suspend(experiment_id)
                console.print("Suspending, with a checkpoint. Another Ctrl-C stops at once.")
            work(seconds)

        # Redrawing in place would garble a debugger's prompt.
        experiment = progress.follow(client, experiment_id, console, pause, is_live=not inline)
        progress.print_outcome(experiment, console)
        if experiment["state"] == "succeeded":
            console.print(f"Policy: {_policy_path(settings, client, experiment_id)}")
    if as_json:
        display.print_json(experiment, output)
    if experiment["state"] == "succeeded":
        return 0
    return INTERRUPTED if interruption.is_requested else 1


def _address_for_steps(settings: Settings, client: Client, inline: bool) -> str:
    """An inline run, or one beside another `run`, has a controller that only this command knows."""
    address, local = api_address(client), DataFolder(settings.data_dir).live_controller()
    if inline or not (settings.url or (local and address == f"{local.url}/v1")):
        raise ValueError(
            "no simulator could reach this run; use `replayforge serve`, without --inline"
        )
    return address


def controller_for(
    stack: ExitStack,
    settings: Settings,
    specs: Sequence[ExperimentSpec],
    inline: bool = False,
) -> tuple[Client, Pause]:
    """The serving controller, or else a temporary one that allows the specs' code."""
    if has_serving_controller(settings) and not inline:
        return stack.enter_context(Client()), time.sleep
    for code_id in {spec.code for spec in specs if spec.code}:
        local_code.require_trusted(settings, code_id)
        settings.own_code.add(code_id)
    modules = [module for spec in specs for module in spec.imported_modules().values()]
    settings.allowed_modules = [*settings.allowed_modules, *modules]
    return (_start_inline if inline else _start_controller)(stack, settings)


def code_folder_for(
    settings: Settings, specs: Sequence[ExperimentSpec], folder: Path, inline: bool = False
) -> Path | None:
    """`folder`, if the specs need it. A serving controller imports only from its own path."""
    if has_serving_controller(settings) and not inline:
        return None
    return spec_folder.needed_by(specs, folder.absolute())


def _reserve_stdout() -> TextIO:
    """Returns the real stdout. All other output, even from C or at exit, now goes to stderr."""
    reserved = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return reserved


def _start_controller(stack: ExitStack, settings: Settings) -> tuple[Client, Pause]:
    """Becomes the data folder's controller, or runs beside the one that another `run` started."""
    with imports_without_gc():
        from replayforge.service.api.server import serving_folder
        from replayforge.service.controller import FolderBusy, folder_controller, own_controller

    try:
        controller = stack.enter_context(folder_controller(settings, admits_since=now()))
    except FolderBusy:
        controller = stack.enter_context(own_controller(settings))
        client = stack.enter_context(private_client(controller.context))
    else:
        url = stack.enter_context(serving_folder(controller.context, is_temporary=True))
        client = stack.enter_context(Client(url))
    return client, _reconcile_while_pausing(stack, controller, time.sleep)


def _start_inline(stack: ExitStack, settings: Settings) -> tuple[Client, Pause]:
    from replayforge.cli.inline import InlineBackend
    from replayforge.service.controller import own_controller

    settings.max_restarts = 0
    settings.lease_seconds = settings.probe_seconds = _INLINE_LEASE_SECONDS
    controller = stack.enter_context(own_controller(settings, InlineBackend))
    backend = controller.context.backend
    assert isinstance(backend, InlineBackend)
    client = stack.enter_context(private_client(controller.context))
    return client, _reconcile_while_pausing(stack, controller, backend.work)


def _reconcile_while_pausing(
    stack: ExitStack, controller: "Controller", between_passes: Pause
) -> Pause:
    """Returns a pause that runs the controller, and has `stack` stop the workers on any exit."""

    def drain(kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt:
            controller.kill_workers(controller.active_records())
        controller.drain(between_passes)

    def pause(seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            between_passes(controller.run_pass())

    stack.push(drain)
    return pause


def _policy_path(settings: Settings, client: Client, experiment_id: str) -> Path:
    """The stored policy if it is on this machine, where `delete` removes it. Else a download."""
    from replayforge.protocol.artifacts import Artifacts

    stored = Path(
        settings.artifacts_location, "experiments", experiment_id, Artifacts.policy("best")
    )
    if stored.exists():
        return stored
    downloads = DataFolder(settings.data_dir).create() / "downloads"
    return client.export(experiment_id, private_folder(downloads) / f"{experiment_id}-best.zip")
