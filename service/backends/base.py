"""The interface of a backend: a place where workers run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from replayforge.api_schema.parsing.problems import Fault
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.protocol.messages import WorkerId
from replayforge.service.lifecycle.records import Notice, Record
from replayforge.service.scheduler.admission import Admission


@dataclass(frozen=True)
class WorkerObservation:
    is_alive: bool  # true too while the worker has yet to start
    pid: int | None = None
    pod: str | None = None
    notice: Notice | None = None
    exit_description: str = ""  # how a dead worker ended, as far as the backend can tell
    was_asked_to_stop: bool = False  # such an exit does not count against `max_restarts`


class Backend(Protocol):
    """A backend finds a worker by its id alone, so that a new controller can carry on."""

    is_local: bool  # the workers share the controller's machine, and stop when the controller does

    def check(self, spec: ExperimentSpec) -> list[Fault]:
        """The fields of the spec that ask for something that this backend does not offer."""

    def admit(self, record: Record, active: Sequence[Record]) -> Admission:
        """Whether the backend has room for `record` beside `active`. The scheduler asks this."""

    def launch(self, record: Record, workers: Sequence[WorkerId]) -> None:
        """Starts workers of one role and attempt, with consecutive ranks: all of the learner's
        replicas, or actors, each of which may end without the others."""

    def observe_all(self, workers: Sequence[WorkerId]) -> dict[str, WorkerObservation]:
        """By name. `workers` has the latest attempt of every worker of one run."""

    def stop(self, worker: WorkerId, force: bool) -> None:
        """Asks the worker to stop, or kills it. Returns at once, and is harmless to repeat."""

    def logs(self, experiment_id: str, offsets: dict[str, int]) -> Iterator[tuple[str, str]]:
        """Yields each worker's name and log lines from `offsets` on, and advances `offsets`."""

    def remove(self, experiment_id: str) -> None:
        """Deletes what the backend keeps of an experiment, such as its logs."""

    def close(self) -> None:
        """Ends what the backend runs for itself. Workers that have started go on."""
