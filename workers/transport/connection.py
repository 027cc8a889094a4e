"""A worker's connection to Redis. Every write is fenced: only the current attempt may make it."""

from collections.abc import Callable
from typing import Any

import redis

from replayforge.protocol.commands import (
    RUN_COMMANDS,
    Argument,
    Command,
    flatten_commands,
    set_fields,
)
from replayforge.protocol.keys import Keys, connect
from replayforge.protocol.messages import WorkerId
from replayforge.workers.runtime.errors import Interrupted

RUN_IS_GONE = "Redis no longer holds this run"
_RETRIES = 65  # about two minutes

_FENCE = """
local worker, attempt = ARGV[1], ARGV[2]
if redis.call('HGET', fences, worker) ~= attempt then return false end
"""

# A call whose reply was lost is sent again, and the first copy may even arrive after later calls.
# So a call that must count once has a sequence number, and Redis keeps the highest that it has run.
SEQUENCE_LUA = """
local function last_sequence(kind)
  return tonumber(redis.call('HGET', fences, kind .. ':' .. worker .. ':' .. attempt) or 0)
end
local function set_sequence(kind, number)
  redis.call('HSET', fences, kind .. ':' .. worker .. ':' .. attempt, number)
end
"""


def connect_worker(url: str) -> redis.Redis:
    """Survives a cut connection, but not a restart or failover, which may bring back older data."""
    servers: set[bytes] = set()

    def check_server(connection: Any) -> None:
        connection.send_command("INFO", "server")
        servers.add(connection.read_response().partition(b"run_id:")[2].split()[0])
        if len(servers) > 1:
            connection.disconnect()
            raise Interrupted("Redis was restarted, or has failed over")

    return connect(url, _RETRIES, check_server)


class FencedConnection:
    def __init__(self, client: redis.Redis, worker: WorkerId) -> None:
        self.client = client
        self.worker = worker
        self.keys = Keys.of(worker.experiment_id)
        self._run_commands = self.script("local at = 3" + RUN_COMMANDS, *vars(self.keys))

    def script(self, body: str, *key_names: str) -> Callable[..., Any]:
        """Registers Lua that runs only for the current attempt, and else raises `Interrupted`.

        `body` has the locals `worker`, `attempt`, `fences` and one for each named field of `Keys`.
        Its own arguments start at ARGV[3].
        """
        names = dict.fromkeys(("fences", *key_names))
        keys = [getattr(self.keys, name) for name in names]
        header = f"local {', '.join(names)} = unpack(KEYS)"
        script = self.client.register_script(header + _FENCE + body)

        def call(*arguments: Argument) -> Any:
            reply = script(keys, [self.worker.name, self.worker.attempt, *arguments])
            if reply is None:
                raise Interrupted("a later attempt has replaced this one, or the run is over")
            return reply

        return call

    def write(self, *commands: Command) -> None:
        """Runs the commands as one atomic step."""
        self._run_commands(*flatten_commands(commands))

    def set_state(self, **values: Argument) -> Command:
        """The command that sets these fields of the run's state."""
        return set_fields(self.keys.state, values)
