"""What a reconciler knows of the Redis server itself, as against one run in it."""

import ipaddress
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import redis

from replayforge.protocol.keys import require_primary
from replayforge.service.host.private_redis import is_too_old


class SharedRedis:
    def __init__(self, client: redis.Redis, longest_gap_seconds: float) -> None:
        self.client = client
        self.error: str | None = None  # of this pass, in which one timeout is enough
        self._longest_gap_seconds = longest_gap_seconds
        self._info: dict[str, Any] | None = None
        self._listening_since = self._last_pass = time.time()

    def begin_pass(self) -> None:
        now = time.time()
        if self.error or now - self._last_pass > self._longest_gap_seconds:  # as after a sleep
            self._listening_since = now
        self.error, self._info, self._last_pass = None, None, now

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            self.error = str(error)

    @property
    def listening_seconds(self) -> float:
        """How long workers have surely been able to make themselves heard."""
        return self._last_pass - self._listening_since

    @property
    def info(self) -> dict[str, Any]:
        if self._info is None:
            require_primary(self.client)
            server = self.client.info("server")
            if is_too_old(version := str(server["redis_version"])):
                raise redis.RedisError(f"it is version {version}, and 7.0 or later is needed")
            self._info = server | self.client.info("memory")
        return self._info

    @cached_property
    def is_on_this_machine(self) -> bool:
        host = self.client.get_connection_kwargs().get("host", "localhost")  # none: a Unix socket
        with suppress(ValueError):
            return ipaddress.ip_address(host).is_loopback
        return host == "localhost"
