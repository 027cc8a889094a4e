"""The codes that say why an experiment is in its state, or what an event is about."""

from enum import StrEnum, auto
from typing import Self


class Reason(StrEnum):
    """The values are public and stored: add to them, but never rename one."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        """Loads a code of another release, as found in a stored record or a worker's report."""
        if not isinstance(value, str):
            return None
        unknown = str.__new__(cls, value)
        unknown._name_, unknown._value_ = value.upper(), value
        return unknown

    def __reduce_ex__(self, protocol: object) -> tuple[type[Self], tuple[str]]:
        """Copies by value. Early 3.11 releases copy by name, which an unknown code lacks."""
        return type(self), (self.value,)

    # Why an experiment is queued
    SUBMITTED = auto()
    RESUMED = auto()
    CONTROLLER_STOPPED = auto()
    REDIS_EMPTIED = auto()
    WAITING_FOR_CORES = auto()
    WAITING_FOR_GPUS = auto()
    WAITING_FOR_MEMORY = auto()
    WAITING_FOR_SWEEP = auto()
    WAITING_FOR_TURN = auto()
    WAITING_IN_QUEUE = auto()

    # The stages of a run
    PROBING = auto()
    LEARNER_STARTING = auto()
    TRAINING = auto()
    WAITING = auto()
    FINISHING = auto()
    LIMIT_REACHED = auto()
    SUSPENDED = auto()
    CANCELLED = auto()
    PRUNED = auto()

    # Problems that the controller detects
    ARTIFACTS_UNAVAILABLE = auto()
    CONTROLLER_ERROR = auto()
    CRASH_LOOP = auto()  # only a label in Prometheus
    DISK_FULL = auto()
    EVICTED_TOO_OFTEN = auto()
    GPUS_UNAVAILABLE = auto()
    INSUFFICIENT_MEMORY = auto()
    PROBE_TIMED_OUT = auto()
    REDIS_EVICTS = auto()
    REDIS_FULL = auto()
    REDIS_UNAVAILABLE = auto()
    WORKER_DIED = auto()
    WORKER_RESTARTING = auto()
    WORKER_UNRESPONSIVE = auto()

    # Problems with a worker's Pod on Kubernetes
    EVICTED = auto()
    IMAGE_PULL_FAILED = auto()
    KUBERNETES_UNAVAILABLE = auto()
    OOM_KILLED = auto()
    POD_REFUSED = auto()
    POD_STARTING = auto()
    START_TIMED_OUT = auto()
    UNSCHEDULABLE = auto()
    WAITING_FOR_ADMISSION = auto()

    # Why a worker fails
    CHECKPOINT_MISMATCH = auto()
    DATASET_MISMATCH = auto()
    DEVICES_MISSING = auto()
    DIVERGED = auto()
    ENVIRONMENT_FAULT = auto()
    ENVIRONMENT_HUNG = auto()
    ENVIRONMENT_MISMATCH = auto()
    ENVIRONMENT_UNAVAILABLE = auto()
    FILE_DAMAGED = auto()
    PLUGIN_INVALID = auto()
    WORKER_ERROR = auto()

    # Events and warnings
    ACTORS_SCALED = auto()
    AGENT_CHOSEN = auto()
    BEST_POLICY_LOST = auto()
    CHECKPOINT_DAMAGED = auto()
    CHECKPOINT_MISSED = auto()
    DATASET_ACTIONS_CLIPPED = auto()
    DATASET_WITHOUT_MASKS = auto()
    DATASET_LABELS_SORTED = auto()
    CONSTANT_SUFFICES = auto()
    DID_NOT_LEARN = auto()
    FILE_REBUILT = auto()
    GLITCH = auto()
    GPU_UNUSED = auto()
    INFO_UNREADABLE = auto()
    INITIAL_WEIGHTS = auto()
    EPISODE_REPEATED = auto()
    EPISODES_FELL_SILENT = auto()
    LEFT_THE_DATA = auto()
    NOT_EVALUATED = auto()
    NEEDS_TENSORFLOW = auto()
    NOT_COMPILED = auto()
    POLICY_COLLAPSED = auto()
    REPLAY_LOST = auto()
    REPLICA_PORT_OPEN = auto()
    REQUESTED = auto()
    ROLLED_BACK = auto()
    SNAPSHOT_DAMAGED = auto()
    STATEFUL_WRAPPER = auto()
    SUPPORT_CLIPPED = auto()
    UPDATE_SKIPPED = auto()
