"""An experiment's Redis keys, and how both sides connect and read its state."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, fields
from typing import Any, Self

import redis
from redis.backoff import ExponentialBackoff
from redis.exceptions import MasterDownError, ReadOnlyError
from redis.retry import Retry

from replayforge.protocol.messages import Heartbeat, RunState

FINISHED = "finished:"  # prefixes of per-worker fields in the state hash
WAITING = "waiting:"
RESERVED = "reserved:"  # an actor's steps; the field `reserved` holds their sum
HEARTBEAT = "pulse:"  # an activity, a space, and the second on Redis's clock
_IS_REPLICA = "the server is a replica; the address must lead to the primary"


@dataclass(frozen=True)
class Keys:
    state: str  # hash: the fields of RunState, and those of the step budget
    fences: str  # hash: worker name to the one attempt that may write
    assignments: str  # hash: role to its latest Assignment
    lease: str  # string that expires unless a controller renews it
    reports: str  # stream of reports, to the controller
    chunks: str  # stream of chunks of steps, to the learner
    priorities: str  # hash of pages of priorities
    policy: str  # hash: the acting graph, its newest weights, and the budget for fetching them
    wake: str  # stream of length 1, on which paused actors block
    episodes: str  # set: the open episodes of outside simulators, each after its worker's name

    @classmethod
    def of(cls, experiment_id: str) -> Self:
        return cls(*(f"replayforge:{{{experiment_id}}}:{field.name}" for field in fields(cls)))

    @staticmethod
    def experiments_in(client: redis.Redis) -> set[str]:
        found = client.scan_iter(Keys.of("*").state, count=1000)
        return {key.decode().partition("{")[2].partition("}")[0] for key in found}

    def calls(self, worker: str) -> str:
        """The list of outside simulators' calls that wait for a worker. It expires by itself."""
        return f"{self.state}:calls:{worker}"

    def all(self) -> tuple[str, ...]:
        return astuple(self)


class _RetryOnPrimary(Retry):
    """Treats a primary that has become a replica as a lost connection, so that the client
    reconnects to wherever the address now leads."""

    def call_with_retry(self, do: Callable[[], Any], *arguments: Any, **options: Any) -> Any:
        def call() -> Any:
            try:
                return do()
            except redis.ResponseError as error:
                is_demoted = isinstance(error, ReadOnlyError | MasterDownError)
                if is_demoted or str(error).startswith("UNBLOCKED"):  # from a blocking read
                    raise redis.ConnectionError(_IS_REPLICA) from error
                raise

        return super().call_with_retry(call, *arguments, **options)


def connect(
    url: str, retries: int = 0, on_connect: Callable[[Any], None] | None = None
) -> redis.Redis:
    """Connects only to a primary. Blocking reads must stay well below the socket timeout, and each
    retry waits up to 2 s."""

    def check_primary(connection: Any) -> None:
        connection.on_connect()
        connection.send_command("INFO", "replication")
        if b"role:master" not in connection.read_response():
            connection.disconnect()
            raise redis.ConnectionError(_IS_REPLICA)
        if on_connect:
            on_connect(connection)

    return redis.Redis.from_url(
        url,
        protocol=2,
        socket_timeout=10,
        socket_connect_timeout=5,
        retry=_RetryOnPrimary(ExponentialBackoff(cap=2, base=0.05), retries),
        redis_connect_func=check_primary,
    )


def require_primary(client: redis.Redis) -> None:
    """Raises if the server has become a replica. It makes an empty write, as reads would pass."""
    client.unlink(Keys.of("none").lease)


def read_state(
    client: redis.Redis, keys: Keys, only: Sequence[str] | None = None
) -> RunState | None:
    """None if Redis holds no such run. `only` names the fields of the hash to read."""
    with client.pipeline(transaction=False) as pipeline:  # a full Redis refuses transactions
        pipeline.exists(keys.lease)
        if only:
            pipeline.hmget(keys.state, list(only))
        else:
            pipeline.hgetall(keys.state)
        pipeline.time()
        has_controller, stored, (now, _) = pipeline.execute()
    pairs = zip(only, stored, strict=True) if only else ((k.decode(), v) for k, v in stored.items())
    values: dict[str, Any] = {name: value.decode() for name, value in pairs if value is not None}
    if not values:
        return None

    def by_worker(prefix: str) -> dict[str, str]:
        return {k.removeprefix(prefix): v for k, v in values.items() if v and k.startswith(prefix)}

    def heartbeat(text: str) -> Heartbeat:
        activity, second = text.split()
        return Heartbeat.model_validate({"activity": activity, "age_seconds": now - int(second)})

    return RunState(
        **values,
        finished=set(by_worker(FINISHED)),
        waiting=by_worker(WAITING),
        heartbeats={worker: heartbeat(text) for worker, text in by_worker(HEARTBEAT).items()},
        has_controller=has_controller,
    )
