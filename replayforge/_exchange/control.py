"""The controller's side of a run in Redis."""

from typing import Any

import redis

from replayforge._exchange.keys import FINISHED, WAITING, Keys, read_state
from replayforge._exchange.messages import REPORTS, Assignment, Report, RunState, Tally, WorkerId

START_OF_REPORTS = "0-0"


class RunControl:
    def __init__(self, client: redis.Redis, experiment_id: str) -> None:
        self._client = client
        self._keys = Keys.of(experiment_id)

    def open(self, origin: Tally, lease_seconds: int) -> None:
        """Starts an empty replay at `origin`: zero, or the newest checkpoint's tally."""
        state: dict[Any, Any] = origin.model_dump() | {
            "origin_env_steps": origin.env_steps,
            "origin_updates": origin.updates,
        }
        with self._client.pipeline() as transaction:
            transaction.unlink(*self._keys.all())
            transaction.hset(self._keys.state, mapping=state)
            transaction.set(self._keys.lease, 1, ex=lease_seconds)
            transaction.execute()

    def renew_lease(self, seconds: int) -> None:
        """Workers checkpoint and exit when the lease runs out."""
        self._client.set(self._keys.lease, 1, ex=seconds)

    def assign(self, worker: WorkerId, assignment: Assignment) -> None:
        """Lets this attempt write, and no earlier one. Call it before the launch."""
        with self._client.pipeline() as transaction:
            transaction.hset(self._keys.assignments, worker.name, assignment.model_dump_json())
            transaction.hset(self._keys.fences, worker.name, str(worker.attempt))
            transaction.hdel(self._keys.state, FINISHED + worker.name, WAITING + worker.name)
            transaction.execute()

    def state(self) -> RunState | None:
        """None if the run is not open, as after Redis was emptied."""
        return read_state(self._client, self._keys)

    def reports_after(self, cursor: str) -> list[tuple[str, Report]]:
        """Each report with the cursor that follows it. Older reports are dropped from Redis."""
        with self._client.pipeline() as transaction:
            transaction.xtrim(self._keys.reports, minid=cursor, approximate=False)
            transaction.xrange(self._keys.reports, min=f"({cursor}")
            entries = transaction.execute()[1]
        return [(id_.decode(), REPORTS.validate_json(entry[b"json"])) for id_, entry in entries]

    def close(self) -> None:
        """Frees the run's memory. With the fences gone, no straggler can write."""
        self._client.unlink(*self._keys.all())
