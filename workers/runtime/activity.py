"""What a worker is doing now. The worker writes it, and its heartbeat thread reads it."""

from dataclasses import dataclass

from replayforge.protocol.messages import BlockedBy


@dataclass(slots=True)
class ActivityTracker:
    progress: int = 0  # a worker whose count stands still is hung
    is_started: bool = False
    environment: int | None = None  # index of the environment whose call has yet to return
    blocked_by: BlockedBy | None = None

    def tick(self) -> None:
        """Call it after each bounded piece of a long job, so that the job is not taken for hung."""
        self.progress += 1

    def enter_environment(self, index: int) -> None:
        self.progress += 1
        self.environment = index

    def leave_environment(self) -> None:
        self.environment = None
