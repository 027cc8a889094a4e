"""The ways in which a worker stops early."""

from replayforge.api_schema.reasons import Reason

STOP_REQUESTED = "a stop was requested"  # messages of `Interrupted`
NO_CONTROLLER = "no controller is left"


class Interrupted(Exception):
    """This attempt must stop, through no fault of its own."""


class WorkerError(Exception):
    """A failure with a known cause. `reason` becomes the experiment's reason code."""

    reason: Reason
    retry = False  # whether another attempt may succeed


class EnvironmentUnavailable(WorkerError):
    reason = Reason.ENVIRONMENT_UNAVAILABLE


class EnvironmentMismatch(WorkerError):
    reason = Reason.ENVIRONMENT_MISMATCH


class EnvironmentFault(WorkerError):
    reason = Reason.ENVIRONMENT_FAULT
    retry = True  # simulators fail now and then


class EnvironmentHung(WorkerError):
    reason = Reason.ENVIRONMENT_HUNG
    retry = True


class WorkerStuck(WorkerError):
    reason = Reason.WORKER_UNRESPONSIVE
    retry = True


class RedisFull(WorkerError):
    reason = Reason.REDIS_FULL


class DiskFull(WorkerError):
    reason = Reason.DISK_FULL


class PluginInvalid(WorkerError):
    reason = Reason.PLUGIN_INVALID


class Diverged(WorkerError):
    reason = Reason.DIVERGED


class CheckpointMismatch(WorkerError):
    reason = Reason.CHECKPOINT_MISMATCH


class FileDamaged(WorkerError):
    reason = Reason.FILE_DAMAGED


class DevicesMissing(WorkerError):
    reason = Reason.DEVICES_MISSING


class DatasetMismatch(WorkerError):
    reason = Reason.DATASET_MISMATCH
