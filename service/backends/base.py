"""What the reconciler needs from a place where workers run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from replayforge.api_schema.parsing.problems import Fault
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.protocol.messages import WorkerId
from replayforge.service.lifecycle.records import Notice, Record


@dataclass(frozen=True)
class WorkerObservation:
    is_alive: bool  # or yet to start
    pid: int | None = None
    pod: str | None = None
    notice: Notice | None = None
    last_words: str = ""  # how a dead worker ended, as far as the backend can tell
    was_asked_to_stop: bool = False  # and so is not to blame


@dataclass(frozen=True)
class Admission:
    verdict: Literal["admit", "wait", "refuse"]
    reason: str = ""
    message: str = ""
    gpus: tuple[str, ...] = ()
    why_no_gpu: str | None = None  # if `auto` gets none, though there are some
    replicas: int | None = None  # of the learner, if the backend runs other than the spec's


class Backend(Protocol):
    """A backend finds a worker by its id alone, so that a new controller can carry on."""

    is_local: bool  # its workers share the controller's machine, and stop when it is told to

    def check(self, spec: ExperimentSpec) -> list[Fault]:
        """What the spec asks for that is not on offer here."""

    def admit(self, record: Record, active: Sequence[Record]) -> Admission:
        """Whether `record` can start beside the experiments that are `active`."""

    def launch(self, record: Record, workers: Sequence[WorkerId]) -> None:
        """The replicas of a learner always come in one call."""

    def observe(self, worker: WorkerId) -> WorkerObservation: ...

    def stop(self, worker: WorkerId, force: bool) -> None:
        """Returns at once, and is harmless to repeat."""

    def logs(self, experiment_id: str, offsets: dict[str, int]) -> Iterator[tuple[str, str]]:
        """Pairs of worker name and line, from `offsets` on. It advances them as it goes."""

    def remove(self, experiment_id: str) -> None:
        """Forgets a deleted experiment."""
