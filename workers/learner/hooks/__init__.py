"""The learner's duties beside training. Only the chief, the replica of rank 0, runs these hooks."""

from replayforge.protocol.messages import Counters
from replayforge.workers.learner.checkpoint_writer import CheckpointWriter
from replayforge.workers.learner.exporter import Exporter
from replayforge.workers.learner.hooks.base import Hook
from replayforge.workers.learner.hooks.budget import BudgetHook
from replayforge.workers.learner.hooks.checkpoint import CheckpointHook
from replayforge.workers.learner.hooks.metrics import MetricsHook
from replayforge.workers.learner.hooks.publish import PublishHook
from replayforge.workers.learner.hooks.snapshot import SnapshotHook
from replayforge.workers.learner.hooks.trim import TrimHook
from replayforge.workers.learner.policy_writer import PolicyWriter
from replayforge.workers.learner.replay_buffer import ReplayBuffer
from replayforge.workers.learner.trainer import Trainer
from replayforge.workers.replay.limiter import RateLimiter
from replayforge.workers.runtime.context import Context


def chief_hooks(
    context: Context,
    trainer: Trainer,
    exporter: Exporter,
    buffer: ReplayBuffer,
    writer: CheckpointWriter,
    limiter: RateLimiter,
    start: Counters,
) -> list[Hook]:
    """Repairs the files that an earlier attempt left, and returns the hooks in their order."""
    variables = trainer.variables()
    policies = PolicyWriter(context, exporter, variables)
    for prefix in ("checkpoints/", "replay/", "snapshots/", context.artifacts.policy("latest")):
        context.artifacts.delete_partial(prefix)
    policies.rebuild_best_if_lost()
    policies.rebuild_latest_if_lost(start)
    return [
        PublishHook(context, exporter, variables, start),  # before the budget wakes the actors
        BudgetHook(context, limiter, buffer),
        CheckpointHook(context, variables, buffer, writer, policies, start),
        SnapshotHook(context, variables, writer, policies, start),
        MetricsHook(context, trainer, buffer, start),
        TrimHook(buffer),
    ]
