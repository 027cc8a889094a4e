"""What the evaluator asks of a way to score policies."""

from typing import Protocol

from replayforge.policy import archive
from replayforge.policy.graph import ActingGraph
from replayforge.protocol.artifacts import MANIFEST
from replayforge.protocol.messages import Counters, RunState, Score

Files = dict[str, bytes]  # of a policy zip, or of a snapshot


class Scorer(Protocol):
    """It offers each policy that it has scored to the `BestPolicy`."""

    def take(self, snapshot: Files, state: RunState) -> None:
        """Scores a snapshot, now or later."""

    def rescore(self, rebuilt: Files) -> Score | None:
        """The score of a best policy that was lost, and has been exported again."""

    def wait(self, seconds: float) -> None:
        """Spends the time between snapshots."""

    def conclude(self, latest: Files | None) -> None:
        """Reports the final score, once the learner has finished."""

    def close(self) -> None: ...


def position_of(files: Files) -> Counters:
    return archive.PolicyManifest.model_validate_json(files[MANIFEST]).position


def graph_of(files: Files) -> ActingGraph:
    graph = ActingGraph(archive.graph_in(files))
    graph.load_weights(files[archive.WEIGHTS])
    return graph
