"""The best policy and its checkpoint, which only the evaluator writes."""

import logging
import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from zipfile import BadZipFile

from replayforge.api_schema.reasons import Reason
from replayforge.policy.archive import PolicyManifest
from replayforge.protocol.artifacts import (
    BEST_CHECKPOINT,
    MANIFEST,
    SNAPSHOT_CHECKPOINT,
    VARIABLES,
    Manifest,
    pack,
)
from replayforge.protocol.messages import Score, ScoreReport
from replayforge.workers.evaluator.scorer import Files, position_of
from replayforge.workers.runtime.context import Context
from replayforge.workers.transport.step_budget import StepBudget

log = logging.getLogger(__name__)

AWAITS_REBUILD = "the learner to rebuild the best policy"  # the learner reacts to this wait


class BestPolicy:
    def __init__(self, context: Context) -> None:
        self._link, self._artifacts, self._spec = context.link, context.artifacts, context.spec
        self._name = self._artifacts.policy("best")
        self._artifacts.delete_partial(self._name)
        self._artifacts.delete_partial(BEST_CHECKPOINT)
        self.files: dict[str, bytes] = {}
        self.score: Score | None = None
        with suppress(FileNotFoundError, BadZipFile):
            self.files = self._artifacts.files(self._name)
        if self.files:
            self.score = Manifest.model_validate_json(self.files[MANIFEST]).score
            self._repair_checkpoint()

    def awaits_rebuild(self, snapshots: Collection[str]) -> bool:
        """Whether the policy is lost, and only its checkpoint still has its weights."""
        if self.files or (saved := self._artifacts.intact_manifest(BEST_CHECKPOINT)) is None:
            return False
        return self._artifacts.snapshot(saved.position) not in snapshots

    def offer(self, snapshot: Files, score: Score, wins: bool = False) -> None:
        """Reports a snapshot's score, and keeps the snapshot if it is the best, or if it `wins`."""
        position, best = position_of(snapshot), self.score
        is_best = wins or best is None or self._beats(score, best)
        log.info("return %.4g at %d steps", score.mean_return, position.env_steps)
        if is_best:
            self._replace(snapshot, score)
        self._link.report(ScoreReport(position=position, score=score, is_best=is_best, best=best))

    def offer_as_on_target(self, snapshot: Files, score: Score) -> None:
        """Keeps a snapshot that has met `stop.mean_return`, and stops the run."""
        self.offer(snapshot, score, wins=True)
        StepBudget(self._link, self._spec).stop("mean_return")

    def offer_unscored(self, snapshot: Files) -> None:
        """While no policy has a score, the newest stands in for the best."""
        if self.score is None:
            self._replace(snapshot, None)

    def restore(self, rebuilt: Mapping[str, bytes], score: Score | None) -> None:
        """Takes the policy that the learner has exported again from the best checkpoint."""
        self._write(rebuilt, score)
        self._report_rebuilt(self._name, BEST_CHECKPOINT)

    def repair(self) -> None:
        """Writes the policy again, if its file was damaged since it was read or written."""
        if self.files and not self._artifacts.is_intact(self._name):
            self._artifacts.write(self._name, pack(self.files))
            self._report_rebuilt(self._name, "the evaluator's copy")

    def _beats(self, score: Score, best: Score) -> bool:
        """A doubtful estimate beats no sound one, and gives way to any later one."""
        if score.estimate and best.estimate and (score.estimate.doubt or best.estimate.doubt):
            return bool(best.estimate.doubt)
        return self._merit(score) >= self._merit(best)

    def _merit(self, score: Score) -> float:
        """Larger for a better score. One that lacks its number from `info` is the worst."""
        evaluation = self._spec.evaluation
        value = score.measure(evaluation.metric)
        return -math.inf if value is None else evaluation.sign * value

    def _replace(self, snapshot: Files, score: Score | None) -> None:
        """The checkpoint goes first, as it can rebuild the policy."""
        self._artifacts.write(BEST_CHECKPOINT, snapshot[SNAPSHOT_CHECKPOINT])
        self._write({name: x for name, x in snapshot.items() if name != SNAPSHOT_CHECKPOINT}, score)

    def _write(self, files: Mapping[str, bytes], score: Score | None) -> None:
        manifest = PolicyManifest.model_validate_json(files[MANIFEST])
        self.score = manifest.score = score
        self.files = {**files, MANIFEST: manifest.model_dump_json(indent=2).encode()}
        self._artifacts.write(self._name, pack(self.files))

    def _repair_checkpoint(self) -> None:
        """Only another checkpoint can replace it: a policy lacks targets, critics and optimizer."""
        source = self._artifacts.best_checkpoint()
        if source is None:
            message = (
                f"{BEST_CHECKPOINT} is damaged or missing. Until there is a new best policy, other "
                "runs can start only from the latest checkpoint."
            )
            self._link.warn(Reason.CHECKPOINT_DAMAGED, message)
        elif source != BEST_CHECKPOINT:
            files = self._artifacts.files(source)
            without_replay = {name: files[name] for name in (MANIFEST, VARIABLES)}
            self._artifacts.write(BEST_CHECKPOINT, pack(without_replay))
            self._report_rebuilt(BEST_CHECKPOINT, source)

    def _report_rebuilt(self, name: str, source: str) -> None:
        message = f"{name} was damaged or missing, and is rebuilt from {source}."
        self._link.inform(Reason.FILE_REBUILT, message)
