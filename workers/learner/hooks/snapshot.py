"""What only the first replica does: publish, steer the actors, save, and end the run."""

import time

import tensorflow as tf

from replayforge.api_schema.reasons import Reason
from replayforge.protocol.artifacts import BEST_CHECKPOINT, REBUILT_BEST, SNAPSHOT_CHECKPOINT, pack
from replayforge.protocol.messages import Counters, Noted, RunState
from replayforge.workers.evaluator.best_policy import AWAITS_REBUILD
from replayforge.workers.learner import checkpoints
from replayforge.workers.learner.experience import Experience
from replayforge.workers.learner.exporter import Exporter
from replayforge.workers.learner.recorder import Recorder
from replayforge.workers.learner.saver import Saver
from replayforge.workers.learner.trainer import Trainer
from replayforge.workers.replay.limiter import UNLIMITED, Limiter
from replayforge.workers.runtime.context import Context
from replayforge.workers.transport.priority_store import read_pages

_MAX_UNSCORED = 2
_PUBLISH_EVERY_UPDATES = 16
_WEIGHT_BYTES_PER_SECOND = 2**24  # every actor fetches them, and large ones would swamp Redis
_FEWEST_SECONDS_PER_POINT = 1.0
_POINTS_PER_DOUBLING = 100  # points thin out as a run ages, so a week stays within a few thousand


class Chief:
    """Its methods read the trainer's variables, so call them only between compiled calls."""

    def __init__(
        self,
        context: Context,
        trainer: Trainer,
        experience: Experience,
        exporter: Exporter,
        saver: Saver,
        limiter: Limiter,
        start: Counters,
    ) -> None:
        state = context.link.state()
        self._context = context
        self._spec = context.spec
        self._variables = variables = trainer.variables()
        self._experience = experience
        self.saver = saver
        self._limiter = limiter
        self._exporter = exporter
        self._acting = {name: variables[name] for name in self._exporter.weight_names}
        self.recorder = Recorder(context, trainer.algorithm, state, start)
        self._checkpointed = self._published = start
        self._may_publish_at = 0.0
        self._snapshot: tuple[int, int] | None = None
        self._steered: tuple[int, ...] = ()
        self.is_held = False  # by the evaluator
        # A restarted learner may find the actors waiting at a point that it has yet to evaluate.
        self._plan_evaluations(state.env_steps - 1, max(0, start.updates - 1))
        for prefix in ("checkpoints/", "replay/", "snapshots/", context.artifacts.policy("latest")):
            context.artifacts.delete_partial(prefix)
        self._rebuild_best()
        self._rebuild_latest(start)
        if context.spec.actors.count:
            context.link.write(("HSET", context.link.keys.policy, "graph", exporter.actors_graph))
        # In one call, since training stands still meanwhile.
        self._copy_acting = tf.function(
            lambda: {name: tf.identity(x.value) for name, x in self._acting.items()},
            autograph=False,
        ).get_concrete_function()
        self._unsent: dict[str, tf.Tensor] | None = self._copy_acting()
        self.publish()
        self._clock_origin = time.monotonic() - state.seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._clock_origin

    def attend(self, position: Counters, state: RunState, is_caught_up: bool) -> int:
        """Does what is due, and returns how many updates may run before it must look again."""
        stop, link = self._spec.stop, self._context.link
        if not state.stop and position.updates >= (stop.updates or UNLIMITED):
            link.request_stop("updates")
        elif not state.stop and position.seconds >= (stop.seconds or UNLIMITED):
            link.request_stop("seconds")
        if AWAITS_REBUILD in state.waiting.values():
            self._rebuild_best()
        unpublished = position.updates - self._published.updates
        is_stale = unpublished >= _PUBLISH_EVERY_UPDATES or (unpublished and is_caught_up)
        if (
            is_stale
            and self._spec.actors.count
            and self._context.clock.now() >= self._may_publish_at
        ):
            self._unsent, self._published = self._copy_acting(), position
        if not self.saver.is_saving and self._is_checkpoint_due(position):
            self.checkpoint(position)
        at_steps = position.env_steps >= self._evaluation_env_steps and is_caught_up
        is_due = at_steps or position.updates >= self._evaluation_updates
        if is_due and not self.snapshot(position):
            return 0
        return self._evaluation_updates - position.updates

    def publish(self) -> None:
        """Sends the actors any weights that `attend` copied. A call may be running."""
        if self._unsent is None:
            return
        link = self._context.link
        weights = self._exporter.encode(checkpoints.read_values(self._unsent))
        link.write(
            ("HSET", link.keys.policy, "weights", weights),
            link.set_state(policy_version=f"{link.worker.attempt}:{self._published.updates}"),
        )
        self._unsent = None
        clock = self._context.clock
        self._may_publish_at = clock.now() + clock.delay(len(weights) / _WEIGHT_BYTES_PER_SECOND)

    def steer(self, position: Counters, replay_size: int, starved: bool) -> None:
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

    def is_point_due(self, position: Counters) -> bool:
        period = max(_FEWEST_SECONDS_PER_POINT, position.seconds / _POINTS_PER_DOUBLING)
        return position.seconds - self.recorder.last_position.seconds >= period

    def snapshot(self, position: Counters) -> bool:
        """Hands the policy to the evaluator. False if that is too far behind to take it."""
        link, artifacts = self._context.link, self._context.artifacts
        if self._snapshot == (position.env_steps, position.updates):
            return True
        self.is_held = len(artifacts.snapshots()) >= _MAX_UNSCORED
        if self.is_held:
            return False
        if self.saver.is_saving:  # each holds three copies of the variables, so they take turns
            self.saver.wait()
        files = self._save_latest(position)
        files[SNAPSHOT_CHECKPOINT] = checkpoints.without_replay(self._variables, position)
        artifacts.write(artifacts.snapshot(position), pack(files))
        link.write(("HINCRBY", link.keys.state, "snapshots_saved", 1))
        self._snapshot = (position.env_steps, position.updates)
        self._plan_evaluations(position.env_steps, position.updates)
        return True

    def checkpoint(self, position: Counters) -> None:
        """Copies the learner's state, which the saver then writes."""
        experience, values = self._experience, checkpoints.read_values(self._variables)
        self._save_latest(position)
        experience.save_priorities()
        pages = read_pages(self._context.link)
        checkpoint = checkpoints.Checkpoint(position, values, experience.state, pages)
        self.saver.save(checkpoint, experience.table.store.oldest)
        self._checkpointed = position

    def _is_checkpoint_due(self, position: Counters) -> bool:
        spec, last = self._spec, self._checkpointed
        turnover = (position.env_steps - last.env_steps) / spec.replay.capacity
        # A restarted learner must still find in replay the steps that its checkpoint has not read.
        if turnover >= 0.25 and spec.agent.reads_each_step_once:
            return True
        if turnover >= 1 and self.saver.has_unlisted_files:  # only a checkpoint frees old ones
            return True
        return position.seconds - last.seconds >= spec.checkpoint.every_seconds

    def _save_latest(self, position: Counters) -> dict[str, bytes]:
        files = self._exporter.archive(checkpoints.read_values(self._acting), position)
        self._context.artifacts.write(self._context.artifacts.policy("latest"), pack(files))
        return files

    def _rebuild_best(self) -> None:
        """Exports the best checkpoint for the evaluator, if the policy of it is lost."""
        link, artifacts = self._context.link, self._context.artifacts
        if artifacts.is_whole(artifacts.policy("best")) or artifacts.is_whole(REBUILT_BEST):
            return
        if artifacts.is_whole(BEST_CHECKPOINT):
            best = checkpoints.Checkpoint.read(artifacts, BEST_CHECKPOINT)
            artifacts.write(REBUILT_BEST, pack(self._exporter.archive(best.values, best.position)))
            link.write(("HINCRBY", link.keys.state, "snapshots_saved", 1))

    def _rebuild_latest(self, start: Counters) -> None:
        artifacts = self._context.artifacts
        name = artifacts.policy("latest")
        if start != Counters() and not artifacts.is_whole(name):
            self._save_latest(start)
            message = f"{name} was damaged or missing, and is rebuilt from update {start.updates}."
            self._context.link.report(
                Noted(level="info", reason=Reason.FILE_REBUILT, message=message)
            )

    def _plan_evaluations(self, env_steps: int, updates: int) -> None:
        evaluation = self._spec.evaluation
        trained_from = max(env_steps, self._limiter.first_step)
        self._evaluation_env_steps = _next_multiple(trained_from, evaluation.every_env_steps)
        self._evaluation_updates = _next_multiple(updates, evaluation.every_updates)


def _next_multiple(count: int, period: int | None) -> int:
    return (count // period + 1) * period if period else UNLIMITED
