"""The evaluator: scores the learner's snapshots, keeps the best, and gives the final score."""

import logging
import math
import time
from enum import IntEnum
from functools import lru_cache, partial
from zipfile import BadZipFile

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import Position, Role
from replayforge.policy import archive
from replayforge.policy.graph import ActingGraph
from replayforge.protocol.artifacts import MANIFEST, REBUILT_BEST
from replayforge.protocol.messages import Counters, RunState, Score, ScoreReport
from replayforge.workers.envs.build import make_env
from replayforge.workers.envs.checked import NO_SUCCESS, CheckedEnv
from replayforge.workers.evaluator.behaviours import Act, ActionSelector, Behaviour, by_policy
from replayforge.workers.evaluator.best_policy import AWAITS_REBUILD, BestPolicy
from replayforge.workers.evaluator.comparison import Comparer, SavedPolicy
from replayforge.workers.evaluator.episodes import EpisodeRunner, Outcome, summarise
from replayforge.workers.runtime.context import Context, derive_seed
from replayforge.workers.runtime.errors import (
    NO_CONTROLLER,
    STOP_REQUESTED,
    EnvironmentMismatch,
    FileDamaged,
    Interrupted,
)
from replayforge.workers.transport.step_budget import StepBudget

log = logging.getLogger(__name__)

_RELIST_SECONDS = 5.0  # NFS can show a new file late
_OUTLIER_FACTOR = 100.0  # a return this many times all others in its round is a glitch


class _Round(IntEnum):
    """Why a policy is played. Each round has seeds of its own."""

    FIRST = 0
    CONFIRM_TARGET = 1
    FINAL = 2
    AFTER_OUTLIER = 3


class Evaluator:
    def __init__(self, context: Context) -> None:
        self._context = context
        evaluation = context.spec.evaluation
        env = make_env(evaluation.env_from(context.spec.env), 0, context.activity)
        checked = CheckedEnv(env, context.environment, 0, context.activity)
        self._runner = EpisodeRunner(checked, evaluation, self._check_interrupted)
        self._snapshots_seen, self._relist_at = -1, 0.0
        # A run's snapshots share one graph, but a stored policy may be of an earlier release.
        self._graph_of = lru_cache(maxsize=1)(ActingGraph)
        self._loaded: tuple[dict[str, bytes], ActingGraph] | None = None
        self._best = BestPolicy(context)
        self._awaits_rebuild = False
        self._suspects_outliers = context.spec.replay.clip_outliers
        self._unreadable_keys: set[str] = set()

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
                self._loaded = None  # frees the snapshot's files
                return False
            self._snapshots_seen = state.snapshots_saved
            self._relist_at = time.monotonic() + _RELIST_SECONDS
        if f"{Role.LEARNER}-0" in state.finished:
            self._score_final()
            return True
        context.link.set_waiting_for(AWAITS_REBUILD if self._awaits_rebuild else "a snapshot")
        time.sleep(context.wait_seconds / 2)
        return False

    def close(self) -> None:
        self._runner.env.close()

    def _handle_snapshot(self, name: str, state: RunState) -> None:
        self._best.repair()
        try:
            files = self._context.artifacts.files(name)
        except (BadZipFile, FileNotFoundError):
            message = f"{name} is damaged or missing, so that evaluation is left out."
            self._context.link.warn(Reason.SNAPSHOT_DAMAGED, message)
            return
        if name == REBUILT_BEST:
            if self._best.score is None:
                self._best.restore(files, summarise(self._play(files, _Round.FIRST)))
            return
        is_settled = state.stop == "mean_return" and self._best.score  # the best met the target
        if not is_settled:
            self._score_snapshot(files, state)

    def _score_snapshot(self, files: dict[str, bytes], state: RunState) -> None:
        context, target = self._context, self._context.spec.stop.mean_return
        position = _position_of(files)
        outcomes = self._play(files, _Round.FIRST)
        if self._suspects_outliers and _has_outlier(outcomes):
            # A glitch would make this policy the best for ever. A second one is taken to be real.
            self._suspects_outliers = False
            message = (
                f"One evaluation episode returned {max(x.total_reward for x in outcomes):.3g}, "
                "far more than the others. That may be a glitch, so this policy is scored on fresh "
                "episodes. Later returns count, whatever their size."
            )
            context.link.warn(Reason.GLITCH, message)
            outcomes = self._play(files, _Round.AFTER_OUTLIER)
        self._warn_of_unreadable_info(outcomes)
        met_target = False
        if target is not None and not state.stop and summarise(outcomes).mean_return >= target:
            again = self._play(files, _Round.CONFIRM_TARGET)
            met_target = summarise(again).mean_return >= target
            outcomes += again
        score, best = summarise(outcomes), self._best.score
        merit = self._merit(score)
        is_best = met_target or best is None or merit >= self._merit(best)
        log.info("return %.4g at %d steps", score.mean_return, position.env_steps)
        if is_best:
            self._best.replace(files, score)
        context.link.report(ScoreReport(position=position, score=score, is_best=is_best, best=best))
        if met_target:
            StepBudget(context.link, context.spec).stop("mean_return")

    def _score_final(self) -> None:
        """Plays fresh episodes, since the score that chose the best policy is biased upward."""
        if self._best.score is None:
            raise FileDamaged("policies/best.zip is damaged or missing; a resume rebuilds it")
        self._best.repair()
        best = self._saved(self._best.files)
        comparer = Comparer(self._runner, partial(self._seed, best.position, _Round.FINAL))
        report = comparer.compare(best, self._latest_policy())
        score = report.score
        log.info("final return %.4g over %d fresh episodes", score.mean_return, score.episodes)
        self._context.link.report(report)

    def _latest_policy(self) -> SavedPolicy | None:
        artifacts = self._context.artifacts
        try:
            return self._saved(artifacts.files(artifacts.policy("latest")))
        except (BadZipFile, FileNotFoundError):
            return None

    def _warn_of_unreadable_info(self, outcomes: list[Outcome]) -> None:
        for key in self._context.spec.evaluation.info:
            if any(key in outcome.unreadable for outcome in outcomes):
                fault = "held NaN, text or more than one number on some steps, which are left out"
            elif any(key not in outcome.info for outcome in outcomes):
                fault = "gave no number in some episodes, which are left out of its mean"
            else:
                continue
            if key not in self._unreadable_keys:
                self._unreadable_keys.add(key)
                self._context.link.warn(Reason.INFO_UNREADABLE, f"info[{key!r}] {fault}.")

    def _merit(self, score: Score) -> float:
        """Larger for a better score. One that lacks its number from `info` is the worst."""
        evaluation = self._context.spec.evaluation
        value = score.measure(evaluation.metric)
        if value is None and evaluation.metric == "success":
            raise EnvironmentMismatch(NO_SUCCESS)
        return -math.inf if value is None else evaluation.sign * value

    def _play(self, files: dict[str, bytes], round_: _Round) -> list[Outcome]:
        position, behaviour = _position_of(files), self._behaviour(files)
        return [
            self._runner.play(behaviour, self._seed(position, round_, episode))
            for episode in range(self._context.spec.evaluation.episodes)
        ]

    def _saved(self, files: dict[str, bytes]) -> SavedPolicy:
        return SavedPolicy(_position_of(files), partial(self._behaviour, files))

    def _behaviour(
        self, files: dict[str, bytes], select_action: ActionSelector | None = None
    ) -> Behaviour:
        """Runs the same graph and weights that users download."""

        def begin(seed: int) -> Act:
            if self._loaded is None or self._loaded[0] is not files:  # policies take turns
                graph = self._graph_of(archive.graph_in(files))
                graph.load_weights(files[archive.WEIGHTS])
                self._loaded = files, graph
            return by_policy(self._context.environment, self._loaded[1], select_action)(seed)

        return begin

    def _seed(self, position: Position, round_: _Round, episode: int) -> int:
        """Snapshots play the same episodes, so that luck does not pick the best. With a target
        each gets its own, since one hard set could keep the run from ever meeting it."""
        spec = self._context.spec
        is_shared = round_ == _Round.FIRST and spec.stop.mean_return is None
        when = (0, 0) if is_shared else (position.env_steps, position.updates)
        return derive_seed(spec.seed, Role.EVALUATOR, *when, round_, episode)

    def _check_interrupted(self) -> None:
        if self._context.interrupted:
            raise Interrupted(STOP_REQUESTED)


def _position_of(files: dict[str, bytes]) -> Counters:
    return archive.PolicyManifest.model_validate_json(files[MANIFEST]).position


def _has_outlier(outcomes: list[Outcome]) -> bool:
    *others, highest = sorted(outcome.total_reward for outcome in outcomes)
    return highest > _OUTLIER_FACTOR * max(map(abs, others), default=0) > 0
