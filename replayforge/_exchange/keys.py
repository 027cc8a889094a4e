"""An experiment's Redis keys, and how both sides connect and read its state."""

from dataclasses import astuple, dataclass, fields
from typing import Any, Self

import redis
from redis.backoff import ExponentialBackoff
from redis.retry import Retry

from replayforge._exchange.messages import RunState

FINISHED = "finished:"  # prefixes of per-worker fields in the state hash
WAITING = "waiting:"


@dataclass(frozen=True)
class Keys:
    state: str  # hash: the fields of RunState, and the limiter's
    fences: str  # hash: worker name to the one attempt that may write
    assignments: str  # hash: worker name to its Assignment
    lease: str  # string that expires unless a controller renews it
    reports: str  # stream of reports, to the controller
    chunks: str  # stream of steps, to the learner
    priorities: str  # hash of pages of priorities
    policy: str  # hash: the acting graph and its newest weights
    wake: str  # stream of length 1, on which paused actors block

    @classmethod
    def of(cls, experiment_id: str) -> Self:
        return cls(*(f"replayforge:{{{experiment_id}}}:{field.name}" for field in fields(cls)))

    def all(self) -> tuple[str, ...]:
        return astuple(self)


def connect(url: str, retries: int = 0) -> redis.Redis:
    """Blocking reads must stay well below the socket timeout. Each retry waits up to 2 s."""
    return redis.Redis.from_url(
        url,
        protocol=2,
        socket_timeout=10,
        socket_connect_timeout=5,
        retry=Retry(ExponentialBackoff(cap=2, base=0.05), retries),
    )


def read_state(client: redis.Redis, keys: Keys) -> RunState | None:
    """None if Redis holds no such run."""
    with client.pipeline() as transaction:
        transaction.hgetall(keys.state)
        transaction.exists(keys.lease)
        stored, has_controller = transaction.execute()
    if not stored:
        return None
    values: dict[str, Any] = {name.decode(): value.decode() for name, value in stored.items()}

    def by_worker(prefix: str) -> dict[str, str]:
        return {k.removeprefix(prefix): v for k, v in values.items() if v and k.startswith(prefix)}

    return RunState(
        **values,
        finished=set(by_worker(FINISHED)),
        waiting=by_worker(WAITING),
        has_controller=has_controller,
    )
