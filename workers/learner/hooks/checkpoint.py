"""Decides when to checkpoint, and copies the learner's state for the checkpoint writer."""

from replayforge.protocol.messages import Counters, RunState
from replayforge.workers.learner.checkpoint_writer import CheckpointWriter
from replayforge.workers.learner.checkpoints import Checkpoint, Variables, read_values
from replayforge.workers.learner.hooks.base import NO_LIMITS, BetweenCalls, Hook, StepLimits
from replayforge.workers.learner.policy_writer import PolicyWriter
from replayforge.workers.learner.replay_buffer import ReplayBuffer
from replayforge.workers.runtime.context import Context
from replayforge.workers.transport.priority_store import read_pages


class CheckpointHook(Hook):
    def __init__(
        self,
        context: Context,
        variables: Variables,
        buffer: ReplayBuffer,
        writer: CheckpointWriter,
        policies: PolicyWriter,
        start: Counters,
    ) -> None:
        self._context = context
        self._variables = variables
        self._buffer = buffer
        self._writer = writer
        self._policies = policies
        self._last = start

    def between_calls(self, step: BetweenCalls) -> StepLimits:
        if not self._writer.is_saving and self._is_due(step.position):
            self._save(step.position)
        return NO_LIMITS

    def on_exit(self, position: Counters, state: RunState) -> None:
        self._save(position)
        self._writer.wait()

    def close(self) -> None:
        self._writer.close()

    def _is_due(self, position: Counters) -> bool:
        spec = self._context.spec
        turnover = (position.env_steps - self._last.env_steps) / spec.replay.capacity
        # A restarted learner must still find in replay the steps that its checkpoint has not read.
        if turnover >= 0.25 and spec.agent.reads_each_step_once:
            return True
        # Only a checkpoint deletes the segments that replay has evicted.
        if turnover >= 1 and self._writer.has_segments_since_checkpoint:
            return True
        return position.seconds - self._last.seconds >= spec.checkpoint.every_seconds

    def _save(self, position: Counters) -> None:
        buffer, values = self._buffer, read_values(self._variables)
        self._policies.save_latest(position)
        buffer.save_priorities()
        checkpoint = Checkpoint(position, values, buffer.state, read_pages(self._context.link))
        self._writer.save(checkpoint, buffer.table.store.oldest)
        self._last = position
