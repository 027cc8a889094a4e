"""A worker's link to the controller: its assignment, the run's state, reports and heartbeats."""

import itertools
import secrets
import threading
from contextlib import suppress

import redis

from replayforge.protocol.commands import ALLOW_WRITES_IF_FULL
from replayforge.protocol.keys import FINISHED, HEARTBEAT, WAITING, read_state
from replayforge.protocol.messages import (
    Activity,
    Assignment,
    EventReport,
    Report,
    RunState,
    WorkerId,
)
from replayforge.workers.runtime.errors import Interrupted
from replayforge.workers.transport.connection import RUN_IS_GONE, SEQUENCE_LUA, FencedConnection

HAS_CONTROLLER_LUA = "local function has_controller() return redis.call('EXISTS', lease) end"

_FIELDS_WHILE_RUNNING = (*RunState.model_fields, f"{FINISHED}learner-0", f"{WAITING}evaluator-0")

_REPORT = f"""
{SEQUENCE_LUA}
{ALLOW_WRITES_IF_FULL}
if tonumber(ARGV[3]) > last_sequence('report') then
  set_sequence('report', ARGV[3])
  redis.call('XADD', reports, '*', 'json', ARGV[4])
end
return 1
"""

# A cluster may start one attempt's Pod twice, as when a queue suspends and resumes its Job.
_CLAIM = f"""
{ALLOW_WRITES_IF_FULL}
local field = 'claimed:' .. worker .. ':' .. attempt
redis.call('HSETNX', fences, field, ARGV[3])
return redis.call('HGET', fences, field) == ARGV[3] and 1 or 0
"""

_BEAT = f"""
{ALLOW_WRITES_IF_FULL}
local now = redis.call('TIME')[1]
redis.call('HSET', state, '{HEARTBEAT}' .. worker, ARGV[3] .. ' ' .. now)
return tonumber(redis.call('HGET', state, 'actor_count') or 0)
"""


class ControlLink:
    def __init__(self, client: redis.Redis, worker: WorkerId) -> None:
        self.worker = worker
        self.connection = FencedConnection(client, worker)  # for the rest of the transport alone
        self._report = self.connection.script(_REPORT, "reports")
        self._beat = self.connection.script(_BEAT, "state")
        self._report_numbers = itertools.count(1)
        self._report_lock = threading.Lock()  # so that the numbers arrive in order
        self._waiting_for = ""
        self.actor_count = 0  # `RunState.actor_count` at the last heartbeat

    def claim(self) -> bool:
        """False if another process has already run as this attempt."""
        return bool(self.connection.script(_CLAIM)(secrets.token_hex(8)))

    def check_current(self) -> None:
        """Raises `Interrupted` if this attempt was replaced, or its run is closed."""
        self.connection.write()

    def assignment(self) -> Assignment:
        stored = self.connection.client.hget(self.connection.keys.assignments, self.worker.role)
        self.check_current()  # otherwise it may be a later attempt's assignment
        return Assignment.model_validate_json(stored or b"")

    def state(self) -> RunState:
        """Until the run stops, it has no actor's fields, of which there may be thousands."""
        client, keys = self.connection.client, self.connection.keys
        state = read_state(client, keys, only=_FIELDS_WHILE_RUNNING)
        if state and state.stop:
            state = read_state(client, keys)
        if state is None:
            raise Interrupted(RUN_IS_GONE)
        return state

    def report(self, report: Report) -> None:
        with self._report_lock:
            self._report(next(self._report_numbers), report.model_dump_json())

    def inform(self, reason: str, message: str) -> None:
        self.report(EventReport(level="info", reason=reason, message=message))

    def warn(self, reason: str, message: str) -> None:
        self.report(EventReport(level="warning", reason=reason, message=message))

    def try_report(self, report: Report, cause: Exception | None = None) -> bool:
        """For a worker's last report. False if it could not be sent, or if the `cause` of the exit
        is a lost connection, which has already been retried for minutes."""
        if not isinstance(cause, redis.ConnectionError | redis.TimeoutError):
            with suppress(Interrupted, redis.RedisError):
                self.report(report)
                return True
        return False

    def beat(self, activity: Activity) -> None:
        self.actor_count = self._beat(activity)

    def try_beat(self, activity: Activity) -> None:
        """For the heartbeat thread. Ignores errors, which the main thread's calls will raise."""
        with suppress(Interrupted, redis.RedisError):
            self.beat(activity)

    def set_waiting_for(self, what: str) -> None:
        """Shows users what holds this worker up; the empty string if nothing does."""
        if what != self._waiting_for:
            self.connection.write(self.connection.set_state(**{WAITING + self.worker.name: what}))
            self._waiting_for = what

    def announce_snapshot(self) -> None:
        """Tells the evaluator to list the snapshots again."""
        self.connection.write(("HINCRBY", self.connection.keys.state, "snapshots_saved", 1))

    def finish(self) -> None:
        fields = {FINISHED + self.worker.name: "1", WAITING + self.worker.name: ""}
        self.connection.write(self.connection.set_state(**fields))

    def close(self) -> None:
        self.connection.client.close()
