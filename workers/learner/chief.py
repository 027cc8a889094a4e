"""What only the first replica does: publish, steer the actors, save, and end the run."""

import logging
import time

from replayforge._exchange.messages import RunState, Tally
from replayforge._workers.context import Context
from replayforge._workers.learner import checkpoints
from replayforge._workers.learner.exporter import Exporter
from replayforge._workers.learner.recorder import Recorder
from replayforge._workers.replay.limiter import UNLIMITED, Limiter

log = logging.getLogger(__name__)

_MAX_UNSCORED = 2
_PUBLISH_EVERY_UPDATES = 16
_FEWEST_SECONDS_PER_POINT = 1.0
_POINTS_PER_DOUBLING = 100  # points thin out as a run ages, so a week stays within a few thousand


class Chief:
    """Its methods read the trainer's variables, so call them only between compiled calls."""

    def __init__(
        self,
        context: Context,
        exporter: Exporter,
        variables: checkpoints.Variables,
        recorder: Recorder,
        limiter: Limiter,
        state: RunState,
        start: Tally,
    ) -> None:
        self._context = context
        self._spec = context.spec
        self._variables = variables
        self._limiter = limiter
        self._exporter = exporter
        self._acting = {name: variables[name] for name in self._exporter.weight_names}
        self.recorder = recorder
        self._checkpointed = self._published = start
        self._snapshot: tuple[int, int] | None = None
        self._steered: tuple[int, ...] = ()
        self.is_held = False  # by the evaluator
        # A restarted learner may find the actors waiting at a point that it has yet to evaluate.
        self._plan_evaluations(max(start.env_steps, state.env_steps - 1), start.updates)
        for prefix in ("checkpoints/", "snapshots/", context.artifacts.policy("latest")):
            context.artifacts.delete_partial(prefix)
        graph = self._exporter.convert(batch_size=context.spec.actors.envs)
        context.link.write(("HSET", context.link.keys.policy, "graph", graph))
        self._publish(start)
        self._clock_origin = time.monotonic() - state.seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._clock_origin

    def attend(self, position: Tally, state: RunState, is_caught_up: bool) -> int:
        """Does what is due, and returns how many updates may run before it must look again."""
        stop, link = self._spec.stop, self._context.link
        if not state.stop and position.updates >= (stop.updates or UNLIMITED):
            link.request_stop("updates")
        elif not state.stop and position.seconds >= (stop.seconds or UNLIMITED):
            link.request_stop("seconds")
        unpublished = position.updates - self._published.updates
        if unpublished >= _PUBLISH_EVERY_UPDATES or (unpublished and is_caught_up):
            self._publish(position)
        if self._is_checkpoint_due(position):
            self.checkpoint(position)
        at_steps = position.env_steps >= self._evaluation_env_steps and is_caught_up
        is_due = at_steps or position.updates >= self._evaluation_updates
        if is_due and not self.snapshot(position):
            return 0
        return self._evaluation_updates - position.updates

    def steer(self, position: Tally, replay_size: int, starved: bool) -> None:
        """Lets the actors go on, but not past an evaluation point, so that it falls exactly."""
        link = self._context.link
        limit = self._limiter.step_limit(position.env_steps, position.updates, starved)
        limit = min(limit, self._evaluation_env_steps)
        steered = (limit, position.updates, replay_size, int(position.seconds))
        if steered != self._steered:
            self._steered = steered
            counters = link.set_state(
                step_limit=limit,
                updates=position.updates,
                replay_size=replay_size,
                seconds=position.seconds,
            )
            link.write(counters, link.wake_actors())

    def is_point_due(self, position: Tally) -> bool:
        period = max(_FEWEST_SECONDS_PER_POINT, position.seconds / _POINTS_PER_DOUBLING)
        return position.seconds - self.recorder.last_position.seconds >= period

    def snapshot(self, position: Tally) -> bool:
        """Hands the policy to the evaluator. False if that is too far behind to take it."""
        link, artifacts = self._context.link, self._context.artifacts
        if self._snapshot == (position.env_steps, position.updates):
            return True
        self.is_held = len(artifacts.snapshots()) >= _MAX_UNSCORED
        if self.is_held:
            return False
        artifacts.write(artifacts.snapshot(position), self._save_latest(position))
        link.write(("HINCRBY", link.keys.state, "snapshots_saved", 1))
        self._snapshot = (position.env_steps, position.updates)
        self._plan_evaluations(position.env_steps, position.updates)
        return True

    def checkpoint(self, position: Tally) -> None:
        self._save_latest(position)
        checkpoints.save(self._context.artifacts, self._variables, position)
        self._checkpointed = position
        log.info("checkpoint at %d updates, %d steps", position.updates, position.env_steps)

    def _is_checkpoint_due(self, position: Tally) -> bool:
        spec, last = self._spec, self._checkpointed
        # A restarted learner must still find in replay the steps that its checkpoint has not read.
        nears_eviction = position.env_steps - last.env_steps >= spec.replay.capacity / 4
        if nears_eviction and spec.agent.reads_each_step_once:
            return True
        return position.seconds - last.seconds >= spec.checkpoint.every_seconds

    def _save_latest(self, position: Tally) -> bytes:
        content = self._exporter.archive(checkpoints.read_values(self._acting), position)
        self._context.link.write()  # a replaced learner must not touch the files
        self._context.artifacts.write(self._context.artifacts.policy("latest"), content)
        return content

    def _publish(self, position: Tally) -> None:
        link = self._context.link
        weights = self._exporter.encode(checkpoints.read_values(self._acting))
        link.write(
            ("HSET", link.keys.policy, "weights", weights),
            link.set_state(policy_version=f"{link.worker.attempt}:{position.updates}"),
        )
        self._published = position

    def _plan_evaluations(self, env_steps: int, updates: int) -> None:
        evaluation = self._spec.evaluation
        trained_from = max(env_steps, self._limiter.first_step)
        self._evaluation_env_steps = _next_multiple(trained_from, evaluation.every_env_steps)
        self._evaluation_updates = _next_multiple(updates, evaluation.every_updates)


def _next_multiple(count: int, period: int | None) -> int:
    return (count // period + 1) * period if period else UNLIMITED
