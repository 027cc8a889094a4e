"""Whether a run's estimate fits Redis and the machine, alone and beside the other runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import ByteSize

from replayforge.api_schema.status import MemoryEstimate
from replayforge.service.backends.base import Admission
from replayforge.service.lifecycle.records import Record

_NETWORKS_SHARE = 0.25  # of a learner, from which they are named as the cause


@dataclass(frozen=True)
class Room:
    redis_bytes: int | None = None  # its maxmemory; None, here and below, for no limit
    redis_policy: str = "noeviction"
    machine_bytes: int | None = None  # where all workers share one machine
    holds_redis: bool = False  # that machine does
    others: Sequence[Record] = ()  # the runs that train, whose estimates are spoken for

    @property
    def evicts(self) -> bool:
        return bool(self.redis_bytes) and self.redis_policy != "noeviction"


def in_words(count: int) -> str:
    return ByteSize(count).human_readable(separator=" ")


def check_policy(room: Room) -> Admission | None:
    """Other evicting policies take only keys that expire, and the lease is the one such key."""
    if not (room.evicts and room.redis_policy.startswith("allkeys")):
        return None
    message = (
        f"Redis has maxmemory-policy {room.redis_policy}, and would drop parts of a run when it "
        "is full. Set it to noeviction."
    )
    return Admission("refuse", "redis_evicts", message)


def check_fit(record: Record, room: Room) -> Admission | None:
    """None if it fits, or has no estimate yet."""
    if record.memory is None:
        return None
    in_redis, on_machine = _needs(record, room)
    cause, advice = _cause(record.memory)
    if room.redis_bytes and in_redis > room.redis_bytes:
        message = (
            f"{cause}Replay and published weights need about {in_words(in_redis)} in Redis, whose "
            f"maxmemory is {in_words(room.redis_bytes)}, and each learner replica needs "
            f"{in_words(record.memory.learner_bytes)}. {advice}, or raise maxmemory."
        )
        return Admission("refuse", "insufficient_memory", message)
    if room.machine_bytes and on_machine > room.machine_bytes:
        message = (
            f"{cause}The run needs about {in_words(on_machine)}, but this machine allows "
            f"{in_words(room.machine_bytes)}. Redis takes {in_words(in_redis)}, each learner "
            f"replica {in_words(record.memory.learner_bytes)}, each actor "
            f"{in_words(record.memory.actor_bytes)}, and the evaluator "
            f"{in_words(record.memory.for_evaluator)}. {advice}, learner.replicas or actors.count."
        )
        return Admission("refuse", "insufficient_memory", message)
    others = [_needs(other, room) for other in room.others]
    for where, limit, wanted, taken in (
        ("in Redis", room.redis_bytes, in_redis, sum(need for need, _ in others)),
        ("of memory", room.machine_bytes, on_machine, sum(need for _, need in others)),
    ):
        if limit and wanted + taken > limit:
            message = (
                f"Waits for {in_words(wanted)} {where}; other runs need {in_words(taken)} of "
                f"{in_words(limit)}."
            )
            return Admission("wait", "waiting_for_memory", message)
    return None


def _cause(memory: MemoryEstimate) -> tuple[str, str]:
    """How a refusal begins, and what it advises first."""
    if memory.network_bytes < _NETWORKS_SHARE * memory.learner_bytes:
        return "", "Lower replay.capacity"
    return (
        f"The networks and their batches take {in_words(memory.network_bytes)} in each learner. ",
        "Make agent.network smaller, or lower agent.batch_size, replay.capacity",
    )


def _needs(record: Record, room: Room) -> tuple[int, int]:
    """In Redis, and on the machine."""
    if (memory := record.memory) is None:
        return 0, 0
    actors_and_evaluator = record.spec.actors.count * memory.actor_bytes + memory.for_evaluator
    workers = record.replicas * memory.learner_bytes + actors_and_evaluator
    return memory.redis_bytes, workers + room.holds_redis * memory.redis_bytes
