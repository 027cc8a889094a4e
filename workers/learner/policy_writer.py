"""Writes the policy files that only a learner can export."""

from replayforge.api_schema.reasons import Reason
from replayforge.protocol.artifacts import BEST_CHECKPOINT, REBUILT_BEST, pack
from replayforge.protocol.messages import Counters
from replayforge.workers.learner.checkpoints import Checkpoint, Variables, read_values
from replayforge.workers.learner.exporter import Exporter
from replayforge.workers.runtime.context import Context


class PolicyWriter:
    """It reads the trainer's variables, so call it only between compiled calls."""

    def __init__(self, context: Context, exporter: Exporter, variables: Variables) -> None:
        self._link, self._artifacts = context.link, context.artifacts
        self._exporter, self._is_external = exporter, context.spec.env.external
        self._acting = {name: variables[name] for name in exporter.weight_names}

    def save_latest(self, position: Counters) -> dict[str, bytes]:
        """Returns the policy's files."""
        files = self._exporter.archive(read_values(self._acting), position)
        self._artifacts.write(self._artifacts.policy("latest"), pack(files))
        return files

    def rebuild_latest_if_lost(self, start: Counters) -> None:
        name = self._artifacts.policy("latest")
        if start == Counters():
            if self._is_external:  # callers may ask for an evaluation before they train
                self.save_latest(start)
        elif not self._artifacts.is_intact(name):
            self.save_latest(start)
            message = f"{name} was damaged or missing, and is rebuilt from update {start.updates}."
            self._link.inform(Reason.FILE_REBUILT, message)

    def rebuild_best_if_lost(self) -> None:
        """Exports the best checkpoint as a snapshot, from which the evaluator restores the best."""
        artifacts = self._artifacts
        if artifacts.is_intact(artifacts.policy("best")) or artifacts.is_intact(REBUILT_BEST):
            return
        if artifacts.is_intact(BEST_CHECKPOINT):
            best = Checkpoint.read(artifacts, BEST_CHECKPOINT)
            artifacts.write(REBUILT_BEST, pack(self._exporter.archive(best.values, best.position)))
            self._link.announce_snapshot()
