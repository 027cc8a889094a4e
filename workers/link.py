"""A worker's side of a run in Redis. Every write is fenced by the worker's attempt."""

from collections.abc import Callable, Sequence
from typing import Any

import redis

from replayforge._exchange.keys import FINISHED, WAITING, Keys, read_state
from replayforge._exchange.messages import Assignment, Report, RunState, StopLimit, WorkerId
from replayforge._workers.errors import Interrupted

Argument = bytes | str | int | float
Command = Sequence[Argument]

_FENCE = """
local fences, worker, attempt = KEYS[1], ARGV[1], ARGV[2]
if redis.call('HGET', fences, worker) ~= attempt then return false end
"""

# ARGV holds commands from its third place on, each as its length and then its words.
_RUN_COMMANDS = """
local at = 3
while at <= #ARGV do
  local length = tonumber(ARGV[at])
  redis.call(unpack(ARGV, at + 1, at + length))
  at = at + length + 1
end
return 1
"""


class Link:
    def __init__(self, client: redis.Redis, worker: WorkerId) -> None:
        self.client = client
        self.worker = worker
        self.keys = Keys.of(worker.experiment_id)
        self._run_commands = self.fenced_script(_RUN_COMMANDS, self.keys.all())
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
        self._run_commands(*(word for command in commands for word in (len(command), *command)))

    def set_state(self, **values: Argument) -> Command:
        return ("HSET", self.keys.state, *(word for pair in values.items() for word in pair))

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
        self.write(("XADD", self.keys.reports, "*", "json", report.model_dump_json()))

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
