"""Scores policies by playing them in the run's Python environment."""

import logging
import time
from enum import IntEnum
from functools import lru_cache, partial

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import Position, Role
from replayforge.policy import archive
from replayforge.policy.graph import ActingGraph
from replayforge.protocol.messages import RunState, Score
from replayforge.workers.envs.build import make_env
from replayforge.workers.envs.checked import NO_SUCCESS, CheckedEnv
from replayforge.workers.evaluator.behaviours import Act, ActionSelector, Behaviour, by_policy
from replayforge.workers.evaluator.best_policy import BestPolicy
from replayforge.workers.evaluator.comparison import Comparer, SavedPolicy
from replayforge.workers.evaluator.episodes import EpisodeRunner, Outcome, summarise
from replayforge.workers.evaluator.scorer import Files, position_of
from replayforge.workers.runtime.context import Context, derive_seed
from replayforge.workers.runtime.errors import STOP_REQUESTED, EnvironmentMismatch, Interrupted

log = logging.getLogger(__name__)

_OUTLIER_FACTOR = 100.0  # a return this many times all others in its round is a glitch


class _Round(IntEnum):
    """Why a policy is played. Each round has seeds of its own."""

    FIRST = 0
    CONFIRM_TARGET = 1
    FINAL = 2
    AFTER_OUTLIER = 3


class EnvScorer:
    def __init__(self, context: Context, best: BestPolicy) -> None:
        self._context, self._best = context, best
        evaluation = context.spec.evaluation
        env = make_env(evaluation.env_from(context.spec.env), 0, context.activity)
        checked = CheckedEnv(env, context.environment, 0, context.activity)
        self._runner = EpisodeRunner(checked, evaluation, self._check_interrupted)
        # A run's snapshots share one graph, but a stored policy may be of an earlier release.
        self._graph_of = lru_cache(maxsize=1)(ActingGraph)
        self._loaded: tuple[Files, ActingGraph] | None = None
        self._suspects_outliers = context.spec.replay.clip_outliers
        self._unreadable_keys: set[str] = set()

    def take(self, snapshot: Files, state: RunState) -> None:
        is_settled = state.stop == "mean_return" and self._best.score  # the best met the target
        if not is_settled:
            self._score(snapshot, state)
        self._loaded = None  # frees the snapshot's files

    def rescore(self, rebuilt: Files) -> Score:
        return summarise(self._play(rebuilt, _Round.FIRST))

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def conclude(self, latest: Files | None) -> None:
        """Plays fresh episodes, since the score that chose the best policy is biased upward."""
        best = self._saved(self._best.files)
        comparer = Comparer(self._runner, partial(self._seed, best.position, _Round.FINAL))
        report = comparer.compare(best, self._saved(latest) if latest else None)
        score = report.score
        log.info("final return %.4g over %d fresh episodes", score.mean_return, score.episodes)
        self._context.link.report(report)

    def close(self) -> None:
        self._runner.env.close()

    def _score(self, files: Files, state: RunState) -> None:
        context, target = self._context, self._context.spec.stop.mean_return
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
        score = summarise(outcomes)
        if context.spec.evaluation.metric == "success" and score.success_rate is None:
            raise EnvironmentMismatch(NO_SUCCESS)
        (self._best.offer_as_on_target if met_target else self._best.offer)(files, score)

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

    def _play(self, files: Files, round_: _Round) -> list[Outcome]:
        position, behaviour = position_of(files), self._behaviour(files)
        return [
            self._runner.play(behaviour, self._seed(position, round_, episode))
            for episode in range(self._context.spec.evaluation.episodes)
        ]

    def _saved(self, files: Files) -> SavedPolicy:
        return SavedPolicy(position_of(files), partial(self._behaviour, files))

    def _behaviour(self, files: Files, select_action: ActionSelector | None = None) -> Behaviour:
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


def _has_outlier(outcomes: list[Outcome]) -> bool:
    *others, highest = sorted(outcome.total_reward for outcome in outcomes)
    return highest > _OUTLIER_FACTOR * max(map(abs, others), default=0) > 0
