"""Hands the policy to the evaluator at each evaluation point, and at the end of the run."""

from replayforge.protocol.artifacts import SNAPSHOT_CHECKPOINT, pack
from replayforge.protocol.messages import Counters
from replayforge.workers.evaluator.best_policy import AWAITS_REBUILD
from replayforge.workers.learner import checkpoints
from replayforge.workers.learner.checkpoint_writer import CheckpointWriter
from replayforge.workers.learner.hooks.base import BetweenCalls, Hook, StepLimits
from replayforge.workers.learner.policy_writer import PolicyWriter
from replayforge.workers.replay.limiter import UNLIMITED
from replayforge.workers.runtime.context import Context

_MAX_UNSCORED = 2


class SnapshotHook(Hook):
    """Holds steps and updates at each evaluation point, so that the snapshot is of exactly that."""

    def __init__(
        self,
        context: Context,
        variables: checkpoints.Variables,
        writer: CheckpointWriter,
        policies: PolicyWriter,
        start: Counters,
    ) -> None:
        self._context = context
        self._variables = variables
        self._writer = writer
        self._policies = policies
        self._last_snapshot: str | None = None
        # A restarted learner may find the actors waiting at a point that it has yet to evaluate.
        self._plan_next(context.link.state().env_steps - 1, max(0, start.updates - 1))

    def between_calls(self, step: BetweenCalls) -> StepLimits:
        position, artifacts = step.position, self._context.artifacts
        if AWAITS_REBUILD in step.state.waiting.values():
            self._policies.rebuild_best_if_lost()
        is_due = (
            step.is_final
            or position.updates >= self._next_updates
            or (position.env_steps >= self._next_env_steps and step.is_caught_up)
        )
        if is_due and artifacts.snapshot(position) != self._last_snapshot:
            if len(artifacts.snapshots()) >= _MAX_UNSCORED:
                return StepLimits(0, self._next_env_steps, waits_for_evaluator=True)
            self._save(position)
        return StepLimits(self._next_updates - position.updates, self._next_env_steps)

    def _save(self, position: Counters) -> None:
        artifacts = self._context.artifacts
        # A checkpoint and a snapshot each hold three copies of the variables, so they take turns.
        if self._writer.is_saving:
            self._writer.wait()
        files = self._policies.save_latest(position)
        files[SNAPSHOT_CHECKPOINT] = checkpoints.encode_without_replay(self._variables, position)
        self._last_snapshot = artifacts.snapshot(position)
        artifacts.write(self._last_snapshot, pack(files))
        self._context.link.announce_snapshot()
        self._plan_next(position.env_steps, position.updates)

    def _plan_next(self, env_steps: int, updates: int) -> None:
        spec = self._context.spec
        after_warm_up = max(env_steps, spec.replay.warmup_steps)
        self._next_env_steps = _next_multiple(after_warm_up, spec.evaluation.every_env_steps)
        self._next_updates = _next_multiple(updates, spec.evaluation.every_updates)


def _next_multiple(count: int, period: int | None) -> int:
    return (count // period + 1) * period if period else UNLIMITED
