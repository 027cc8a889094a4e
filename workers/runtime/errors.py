"""The ways in which a worker stops early."""


class Interrupted(Exception):
    """This attempt must stop, through no fault of its own."""


class WorkerError(Exception):
    """A failure with a known cause. `reason` becomes the experiment's reason code."""

    reason: str
    retry = False


class EnvironmentUnavailable(WorkerError):
    reason = "environment_unavailable"


class EnvironmentMismatch(WorkerError):
    reason = "environment_mismatch"


class EnvironmentFault(WorkerError):
    reason = "environment_fault"
    retry = True  # simulators fail now and then


class EnvironmentHung(WorkerError):
    reason = "environment_hung"
    retry = True


class WorkerStuck(WorkerError):
    reason = "worker_unresponsive"
    retry = True


class RedisFull(WorkerError):
    reason = "redis_full"


class DiskFull(WorkerError):
    reason = "disk_full"


class PluginInvalid(WorkerError):
    reason = "plugin_invalid"


class Diverged(WorkerError):
    reason = "diverged"


class CheckpointMismatch(WorkerError):
    reason = "checkpoint_mismatch"


class FileDamaged(WorkerError):
    reason = "file_damaged"


class DevicesMissing(WorkerError):
    reason = "devices_missing"


class DatasetMismatch(WorkerError):
    reason = "dataset_mismatch"
