"""The health and limits of the Redis server, read at most once in each pass of the reconciler."""

import ipaddress
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

import redis

from replayforge.protocol.keys import require_primary
from replayforge.service.host.private_redis import is_too_old


class ServerInfo(NamedTuple):
    run_id: str  # changes whenever the server restarts
    maxmemory: int | None
    maxmemory_policy: str


class RedisStatus:
    def __init__(self, client: redis.Redis, longest_gap_seconds: float) -> None:
        self.client = client
        self.error: str | None = None  # once set, the rest of the pass leaves Redis alone
        self._longest_gap_seconds = longest_gap_seconds
        self._server: ServerInfo | None = None
        self._listening_since = self._last_pass = time.time()

    def begin_pass(self) -> None:
        now = time.time()
        if self.error or now - self._last_pass > self._longest_gap_seconds:  # the machine slept
            self._listening_since = now
        self.error, self._server, self._last_pass = None, None, now

    @contextmanager
    def recording_outage(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            self.error = str(error)

    @property
    def listening_seconds(self) -> float:
        """How long heartbeats have been able to arrive without an outage in between."""
        return self._last_pass - self._listening_since

    @property
    def server(self) -> ServerInfo:
        if self._server is None:
            require_primary(self.client)
            server = self.client.info("server")
            if is_too_old(version := str(server["redis_version"])):
                raise redis.RedisError(f"it is version {version}, and 7.0 or later is needed")
            memory = self.client.info("memory")
            policy = memory.get("maxmemory_policy", "noeviction")
            self._server = ServerInfo(server["run_id"], memory.get("maxmemory") or None, policy)
        return self._server

    @cached_property
    def is_on_this_machine(self) -> bool:
        host = self.client.get_connection_kwargs().get("host", "localhost")  # a socket has none
        with suppress(ValueError):
            return ipaddress.ip_address(host).is_loopback
        return host == "localhost"
