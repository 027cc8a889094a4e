"""The controller's side of a run in Redis."""

from collections.abc import Sequence
from typing import Any

import redis

from replayforge.protocol.commands import (
    ALLOW_WRITES_IF_FULL,
    RUN_COMMANDS,
    Command,
    flatten_commands,
    set_fields,
)
from replayforge.protocol.keys import FINISHED, HEARTBEAT, RESERVED, WAITING, Keys, read_state
from replayforge.protocol.messages import (
    REPORTS,
    Assignment,
    Counters,
    Report,
    RunState,
    StopLimit,
    WorkerId,
)
from replayforge.protocol.steps import EXPIRY_SECONDS, Refusal

START_OF_REPORTS = "0-0"
_SEND_CALL = f"""
if redis.call('EXISTS', KEYS[1]) == 0 then return 'busy' end
if redis.call('HEXISTS', KEYS[1], 'stop') == 1 then return 'over' end
redis.call('RPUSH', KEYS[2], ARGV[1])
redis.call('EXPIRE', KEYS[2], {EXPIRY_SECONDS})
return false
"""
# An actor that was killed has not handed back its steps, and the run could never take them.
_SET_ACTOR_COUNT = f"""
local state, fences = unpack(KEYS)
if redis.call('EXISTS', state) == 0 then return 0 end
{ALLOW_WRITES_IF_FULL}
for rank = tonumber(ARGV[1]), tonumber(redis.call('HGET', state, 'actor_count') or 0) - 1 do
  local actor = 'actor-' .. rank
  local reserved = tonumber(redis.call('HGET', state, '{RESERVED}' .. actor) or 0)
  if reserved > 0 then redis.call('HINCRBY', state, 'reserved', -reserved) end
  redis.call('HDEL', state, '{RESERVED}' .. actor, '{HEARTBEAT}' .. actor, '{WAITING}' .. actor)
  redis.call('HSET', state, '{FINISHED}' .. actor, 1)
  redis.call('HDEL', fences, actor)
end
return redis.call('HSET', state, 'actor_count', ARGV[1])
"""


class RunControl:
    def __init__(self, client: redis.Redis, experiment_id: str) -> None:
        self._client = client
        self._keys = Keys.of(experiment_id)

    def open(self, origin: Counters, lease_seconds: int, stop: StopLimit | None = None) -> None:
        """Starts an empty stream at `origin`: zero, or the newest checkpoint's counters."""
        state: dict[Any, Any] = origin.model_dump() | {
            "server": self._client.info("server")["run_id"],
        }
        if stop:
            state["stop"] = stop
        self._write(
            ("UNLINK", *self._keys.all()),
            set_fields(self._keys.state, state),
            ("SET", self._keys.lease, 1, "EX", lease_seconds),
        )

    def renew_lease(self, seconds: int) -> None:
        """Workers checkpoint and exit when the lease runs out."""
        self._write(("SET", self._keys.lease, 1, "EX", seconds))

    def assign(self, worker: WorkerId, assignment: Assignment) -> None:
        """Lets this attempt of the worker write, and no earlier one. Call before the launch."""
        self.assign_all([worker], assignment)

    def assign_all(self, workers: Sequence[WorkerId], assignment: Assignment) -> None:
        """As `assign`, in one write, for workers of one role."""
        keys, names = self._keys, [worker.name for worker in workers]
        heartbeat = f"starting {self._client.time()[0]}"
        self._write(
            ("HSET", keys.assignments, workers[0].role, assignment.model_dump_json()),
            set_fields(keys.fences, {worker.name: worker.attempt for worker in workers}),
            ("HDEL", keys.state, *(kind + name for name in names for kind in (FINISHED, WAITING))),
            set_fields(keys.state, {HEARTBEAT + name: heartbeat for name in names}),
        )

    def set_actor_count(self, count: int) -> None:
        """Actors of a higher rank count as finished, lose their steps, and can no longer write."""
        self._client.eval(_SET_ACTOR_COUNT, 2, self._keys.state, self._keys.fences, count)

    def state(self) -> RunState | None:
        """None if the run is not open, as after Redis was emptied."""
        return read_state(self._client, self._keys)

    def reports_after(self, cursor: str) -> list[tuple[str, Report]]:
        """Each report after `cursor`, with the cursor that follows that report."""
        entries: Any = self._client.xrange(self._keys.reports, min=f"({cursor}")
        return [(id_.decode(), REPORTS.validate_json(entry[b"json"])) for id_, entry in entries]

    def trim_reports(self, cursor: str) -> None:
        """Drops the reports before `cursor` from Redis."""
        self._client.xtrim(self._keys.reports, minid=cursor, approximate=False)

    def send_call(self, worker: str, call: bytes) -> Refusal | None:
        """Queues an encoded `Call` for a worker, unless the run takes none."""
        keys = self._keys
        refusal: Any = self._client.eval(_SEND_CALL, 2, keys.state, keys.calls(worker), call)
        return refusal.decode() if refusal else None

    def withdraw_call(self, worker: str, call: bytes) -> None:
        self._client.lrem(self._keys.calls(worker), 1, call)  # type: ignore[arg-type]

    def replay_bytes(self) -> int:
        return self._client.memory_usage(self._keys.chunks, samples=0) or 0

    def close(self) -> None:
        """Deletes the run's keys, after which none of its workers can write."""
        self._client.unlink(*self._keys.all())

    def _write(self, *commands: Command) -> None:
        keys = self._keys.all()
        self._client.eval(
            "local at = 1" + RUN_COMMANDS, len(keys), *keys, *flatten_commands(commands)
        )
