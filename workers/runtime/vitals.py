"""What a worker notes down for its heartbeat. Workers that share a process have none."""

from dataclasses import dataclass

from replayforge.protocol.messages import BlockedBy


@dataclass(slots=True)
class Vitals:
    progress: int = 0  # grows with every bounded piece of work
    is_started: bool = False
    environment: int | None = None  # the one whose call has yet to return
    blocked_by: BlockedBy | None = None

    def enter_environment(self, index: int) -> None:
        self.progress += 1
        self.environment = index

    def leave_environment(self) -> None:
        self.environment = None


vitals = Vitals()
