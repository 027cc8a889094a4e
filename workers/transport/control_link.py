"""A worker's side of a run in Redis. Every write is fenced by the worker's attempt."""

import itertools
import secrets
import threading
from collections.abc import Callable, Sequence
from typing import Any

import redis

from replayforge.protocol.commands import (
    EVEN_IF_FULL,
    RUN_COMMANDS,
    Argument,
    Command,
    set_fields,
    words_of,
)
from replayforge.protocol.keys import FINISHED, HEARTBEAT, WAITING, Keys, connect, read_state
from replayforge.protocol.messages import (
    Activity,
    Assignment,
    Report,
    RunState,
    StopLimit,
    WorkerId,
)
from replayforge.workers.runtime.errors import Interrupted

_RETRIES = 65  # about two minutes

_FENCE = """
local fences, worker, attempt = KEYS[1], ARGV[1], ARGV[2]
if redis.call('HGET', fences, worker) ~= attempt then return false end
"""

# A call whose reply was lost is sent again, and the first copy may even arrive after later calls.
_REPORT = f"""
{EVEN_IF_FULL}
local field = 'reported:' .. worker .. ':' .. attempt
if tonumber(ARGV[3]) > tonumber(redis.call('HGET', fences, field) or 0) then
  redis.call('HSET', fences, field, ARGV[3])
  redis.call('XADD', KEYS[2], '*', 'json', ARGV[4])
end
return 1
"""

# A cluster may start one attempt's Pod twice, as when a queue suspends and resumes its Job.
_CLAIM = f"""
{EVEN_IF_FULL}
local field = 'claimed:' .. worker .. ':' .. attempt
redis.call('HSETNX', fences, field, ARGV[3])
return redis.call('HGET', fences, field) == ARGV[3] and 1 or 0
"""

_BEAT = f"""
{EVEN_IF_FULL}
local now = redis.call('TIME')[1]
return redis.call('HSET', KEYS[2], '{HEARTBEAT}' .. worker, ARGV[3] .. ' ' .. now)
"""


def connect_worker(url: str) -> redis.Redis:
    """Outlasts a cut connection, but not a restart or a failover, which may bring an older run."""
    servers: set[bytes] = set()

    def check_server(connection: Any) -> None:
        connection.send_command("INFO", "server")
        servers.add(connection.read_response().partition(b"run_id:")[2].split()[0])
        if len(servers) > 1:
            connection.disconnect()
            raise Interrupted("Redis was restarted, or has failed over")

    return connect(url, _RETRIES, check_server)


class Link:
    def __init__(self, client: redis.Redis, worker: WorkerId) -> None:
        self.client = client
        self.worker = worker
        self.keys = Keys.of(worker.experiment_id)
        self._run_commands = self.fenced_script("local at = 3" + RUN_COMMANDS, self.keys.all())
        self._report = self.fenced_script(_REPORT, [self.keys.reports])
        self._beat = self.fenced_script(_BEAT, [self.keys.state])
        self._report_numbers = itertools.count(1)
        self._reporting = threading.Lock()  # so that the numbers arrive in order
        self._waiting_for = ""

    def fenced_script(self, body: str, keys: Sequence[str]) -> Callable[..., Any]:
        """A Lua script that runs only for the current attempt. Its own keys start at KEYS[2],
        and its own arguments at ARGV[3]."""
        script = self.client.register_script(_FENCE + body)

        def call(*arguments: Argument) -> Any:
            reply = script(
                [self.keys.fences, *keys], [self.worker.name, self.worker.attempt, *arguments]
            )
            if reply is None:
                raise Interrupted("a later attempt has replaced this one, or the run is over")
            return reply

        return call

    def write(self, *commands: Command) -> None:
        """Runs the commands as one atomic step."""
        self._run_commands(*words_of(commands))

    def set_state(self, **values: Argument) -> Command:
        return set_fields(self.keys.state, values)

    def claim(self) -> bool:
        """False if another process has been this attempt."""
        return bool(self.fenced_script(_CLAIM, [])(secrets.token_hex(8)))

    def assignment(self) -> Assignment:
        stored = self.client.hget(self.keys.assignments, self.worker.name)
        self.write()  # an assignment counts only behind its fence
        return Assignment.model_validate_json(stored or b"")

    def state(self) -> RunState:
        state = read_state(self.client, self.keys)
        if state is None:
            raise Interrupted("Redis no longer holds this run")
        return state

    def report(self, report: Report) -> None:
        with self._reporting:
            self._report(next(self._report_numbers), report.model_dump_json())

    def beat(self, activity: Activity) -> None:
        self._beat(activity)

    def wait_for(self, what: str) -> None:
        """Shows what holds this worker up; the empty string if nothing does."""
        if what != self._waiting_for:
            self.write(self.set_state(**{WAITING + self.worker.name: what}))
            self._waiting_for = what

    def request_stop(self, limit: StopLimit) -> None:
        self.write(("HSETNX", self.keys.state, "stop", limit), self.wake_actors())

    def wake_actors(self) -> Command:
        return ("XADD", self.keys.wake, "MAXLEN", 1, "*", "", "")

    def finish(self) -> None:
        name = self.worker.name
        self.write(self.set_state(**{FINISHED + name: "1", WAITING + name: ""}))
