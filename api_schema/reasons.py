"""The codes that say why an experiment is in its state, or what an event is about."""

from enum import StrEnum, auto


class Reason(StrEnum):
    """The values are public and stored: add to them, but never rename one."""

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
    WAITING = auto()
    FINISHING = auto()
    LIMIT_REACHED = auto()
    SUSPENDED = auto()
    CANCELLED = auto()

    # What the controller finds wrong
    ARTIFACTS_UNAVAILABLE = auto()
    CONTROLLER_ERROR = auto()
    CRASH_LOOP = auto()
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

    # What Kubernetes says of a worker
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
    BEST_POLICY_LOST = auto()
    CHECKPOINT_DAMAGED = auto()
    CHECKPOINT_MISSED = auto()
    DATASET_ACTIONS_CLIPPED = auto()
    DATASET_WITHOUT_MASKS = auto()
    FILE_REBUILT = auto()
    GLITCH = auto()
    GPU_UNUSED = auto()
    INITIAL_WEIGHTS = auto()
    NEEDS_TENSORFLOW = auto()
    NOT_COMPILED = auto()
    REPLAY_LOST = auto()
    REPLICA_PORT_OPEN = auto()
    ROLLED_BACK = auto()
    SNAPSHOT_DAMAGED = auto()
    STATEFUL_WRAPPER = auto()
    SUPPORT_CLIPPED = auto()
    UPDATE_SKIPPED = auto()
