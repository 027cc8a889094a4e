"""Whether a run's memory estimate fits Redis and the machine, alone and beside other runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import ByteSize

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import MemoryEstimate
from replayforge.service.lifecycle.records import Record
from replayforge.service.scheduler.admission import Admission, Verdict

_NETWORKS_SHARE = 0.25  # of a learner's memory, above which a refusal blames the networks


@dataclass(frozen=True)
class MemoryCapacity:
    redis_bytes: int | None = None  # Redis's maxmemory, or None for no limit
    redis_policy: str = "noeviction"
    machine_bytes: int | None = None  # None unless all workers share the controller's machine
    hosts_redis: bool = False  # whether Redis's memory counts against `machine_bytes` too

    @property
    def redis_evicts(self) -> bool:
        return bool(self.redis_bytes) and self.redis_policy != "noeviction"


def format_bytes(count: int) -> str:
    return ByteSize(count).human_readable(separator=" ")


def check_eviction_policy(capacity: MemoryCapacity) -> Admission | None:
    """Refuses `allkeys-*`. A `volatile-*` policy can evict only the lease, which a run survives."""
    if not (capacity.redis_evicts and capacity.redis_policy.startswith("allkeys")):
        return None
    message = (
        f"Redis has maxmemory-policy {capacity.redis_policy}, and would drop parts of a run when "
        "it is full. Set it to noeviction."
    )
    return Admission(Verdict.REFUSE, Reason.REDIS_EVICTS, message)


def check_fit(
    record: Record, capacity: MemoryCapacity, active: Sequence[Record] = ()
) -> Admission | None:
    """None if the run fits beside the `active` ones, or has no estimate yet."""
    if record.memory is None:
        return None
    in_redis, on_machine = _needs(record, capacity)
    cause, advice = _cause(record.memory)
    if capacity.redis_bytes and in_redis > capacity.redis_bytes:
        message = (
            f"{cause}Replay and published weights need about {format_bytes(in_redis)} in Redis, "
            f"whose maxmemory is {format_bytes(capacity.redis_bytes)}, and each learner replica "
            f"needs {format_bytes(record.memory.learner_bytes)}. {advice}, or raise maxmemory."
        )
        return Admission(Verdict.REFUSE, Reason.INSUFFICIENT_MEMORY, message)
    if capacity.machine_bytes and on_machine > capacity.machine_bytes:
        message = (
            f"{cause}The run needs about {format_bytes(on_machine)}, but this machine allows "
            f"{format_bytes(capacity.machine_bytes)}. Redis takes {format_bytes(in_redis)}, each "
            f"learner replica {format_bytes(record.memory.learner_bytes)}, each actor "
            f"{format_bytes(record.memory.actor_bytes)}, and the evaluator "
            f"{format_bytes(record.memory.for_evaluator)}. {advice}, learner.replicas or "
            "actors.count."
        )
        return Admission(Verdict.REFUSE, Reason.INSUFFICIENT_MEMORY, message)
    others = [_needs(other, capacity) for other in active if other.is_past_probe]
    for where, limit, wanted, taken in (
        ("in Redis", capacity.redis_bytes, in_redis, sum(need for need, _ in others)),
        ("of memory", capacity.machine_bytes, on_machine, sum(need for _, need in others)),
    ):
        if limit and wanted + taken > limit:
            message = (
                f"Waits for {format_bytes(wanted)} {where}; other runs need {format_bytes(taken)} "
                f"of {format_bytes(limit)}."
            )
            return Admission(Verdict.WAIT, Reason.WAITING_FOR_MEMORY, message)
    return None


def _cause(memory: MemoryEstimate) -> tuple[str, str]:
    """The opening sentence of a refusal, and the setting that it advises lowering first."""
    if memory.network_bytes < _NETWORKS_SHARE * memory.learner_bytes:
        return "", "Lower replay.capacity"
    size = format_bytes(memory.network_bytes)
    return (
        f"The networks and their batches take {size} in each learner. ",
        "Make agent.network smaller, or lower agent.batch_size, replay.capacity",
    )


def _needs(record: Record, capacity: MemoryCapacity) -> tuple[int, int]:
    """The run's bytes in Redis, and its bytes on the machine."""
    if (memory := record.memory) is None:
        return 0, 0
    actors_and_evaluator = record.spec.actors.count * memory.actor_bytes + memory.for_evaluator
    workers = record.replicas * memory.learner_bytes + actors_and_evaluator
    return memory.redis_bytes, workers + capacity.hosts_redis * memory.redis_bytes
