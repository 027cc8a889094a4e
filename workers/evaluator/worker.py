"""The evaluator: has the learner's snapshots scored, keeps the best, and gives the final score."""

import time
from zipfile import BadZipFile

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import Role
from replayforge.protocol.artifacts import REBUILT_BEST
from replayforge.protocol.messages import RunState
from replayforge.workers.evaluator.best_policy import AWAITS_REBUILD, BestPolicy
from replayforge.workers.evaluator.env_scorer import EnvScorer
from replayforge.workers.evaluator.external_scorer import ExternalScorer
from replayforge.workers.evaluator.log_scorer import LogScorer
from replayforge.workers.evaluator.scorer import Files, Scorer
from replayforge.workers.runtime.context import Context
from replayforge.workers.runtime.errors import (
    NO_CONTROLLER,
    STOP_REQUESTED,
    FileDamaged,
    Interrupted,
)

_RELIST_SECONDS = 5.0  # NFS can show a new file late


def _scorer_for(context: Context, best: BestPolicy) -> Scorer:
    if context.spec.env.external:
        return ExternalScorer(context, best)
    return LogScorer(context, best) if context.spec.has_only_logs else EnvScorer(context, best)


class Evaluator:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._snapshots_seen, self._relist_at = -1, 0.0
        self._best = BestPolicy(context)
        self._scorer = _scorer_for(context, self._best)
        self._awaits_rebuild = False

    def step(self) -> bool:
        context = self._context
        state = context.link.state()
        if context.interrupted or not state.has_controller:
            raise Interrupted(STOP_REQUESTED if context.interrupted else NO_CONTROLLER)
        if state.snapshots_saved != self._snapshots_seen or time.monotonic() > self._relist_at:
            names = context.artifacts.snapshots()
            # Nothing is scored while the best policy is lost, or a worse one would replace it.
            self._awaits_rebuild = self._best.awaits_rebuild(names)
            if REBUILT_BEST in names or (names and not self._awaits_rebuild):
                name = REBUILT_BEST if REBUILT_BEST in names else names[0]
                context.link.set_waiting_for("")
                self._handle_snapshot(name, state)
                context.artifacts.delete(name)
                return False
            self._snapshots_seen = state.snapshots_saved
            self._relist_at = time.monotonic() + _RELIST_SECONDS
        if f"{Role.LEARNER}-0" in state.finished:
            self._conclude()
            return True
        context.link.set_waiting_for(AWAITS_REBUILD if self._awaits_rebuild else "a snapshot")
        self._scorer.wait(context.wait_seconds / 2)
        return False

    def close(self) -> None:
        self._scorer.close()

    def _handle_snapshot(self, name: str, state: RunState) -> None:
        self._best.repair()
        try:
            files = self._context.artifacts.files(name)
        except (BadZipFile, FileNotFoundError):
            message = f"{name} is damaged or missing, so that evaluation is left out."
            self._context.link.warn(Reason.SNAPSHOT_DAMAGED, message)
            return
        if name != REBUILT_BEST:
            self._scorer.take(files, state)
        elif not self._best.files:
            self._best.restore(files, self._scorer.rescore(files))

    def _conclude(self) -> None:
        if not self._best.files:
            raise FileDamaged("policies/best.zip is damaged or missing; a resume rebuilds it")
        self._best.repair()
        self._scorer.conclude(self._latest_policy())

    def _latest_policy(self) -> Files | None:
        artifacts = self._context.artifacts
        try:
            return artifacts.files(artifacts.policy("latest"))
        except (BadZipFile, FileNotFoundError):
            return None
