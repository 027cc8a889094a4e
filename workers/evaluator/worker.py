"""The evaluator: scores the learner's snapshots, keeps the best, and gives the final score."""

import logging
import time
from zipfile import BadZipFile

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import Role
from replayforge.policy import archive
from replayforge.policy.graph import ActingGraph
from replayforge.protocol.artifacts import MANIFEST, REBUILT_BEST
from replayforge.protocol.messages import Concluded, Noted, RunState, Score, Scored
from replayforge.workers.envs.build import make_env
from replayforge.workers.envs.checked import NO_SUCCESS, CheckedEnv
from replayforge.workers.evaluator.best_policy import AWAITS_REBUILD, BestPolicy
from replayforge.workers.evaluator.episodes import Outcome, play_episode, summarise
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
_WILD_RETURN = 100.0  # times the size of every other episode's
_FIRST, _CONFIRMING, _FINAL, _SECOND = range(4)  # each round of scoring has seeds of its own


class Evaluator:
    def __init__(self, context: Context) -> None:
        self._context = context
        env = make_env(context.spec.env, 0, context.activity)
        self._env = CheckedEnv(env, context.environment, 0, context.activity)
        self._snapshots_seen, self._relist_at = -1, 0.0
        self._graph: ActingGraph | None = None
        self._best = BestPolicy(context)
        self._awaits_rebuild = False

    def step(self) -> bool:
        context = self._context
        state = context.link.state()
        if context.interrupted or not state.has_controller:
            raise Interrupted(STOP_REQUESTED if context.interrupted else NO_CONTROLLER)
        if state.snapshots_saved != self._snapshots_seen or time.monotonic() > self._relist_at:
            names = context.artifacts.snapshots()
            # No snapshot is scored meanwhile, or a worse one would take the lost one's place.
            self._awaits_rebuild = self._best.awaits_rebuild(names)
            if REBUILT_BEST in names or (names and not self._awaits_rebuild):
                name = REBUILT_BEST if REBUILT_BEST in names else names[0]
                context.link.set_waiting_for("")
                self._take(name, state)
                context.artifacts.delete(name)
                return False
            self._snapshots_seen = state.snapshots_saved
            self._relist_at = time.monotonic() + _RELIST_SECONDS
        if f"{Role.LEARNER}-0" in state.finished:
            self._conclude()
            return True
        context.link.set_waiting_for(AWAITS_REBUILD if self._awaits_rebuild else "a snapshot")
        time.sleep(context.wait_seconds / 2)
        return False

    def close(self) -> None:
        self._env.close()

    def _take(self, name: str, state: RunState) -> None:
        self._best.mend()
        try:
            files = self._context.artifacts.files(name)
        except (BadZipFile, FileNotFoundError):
            message = f"{name} is damaged or missing, so that evaluation is left out."
            warning = Noted(level="warning", reason=Reason.SNAPSHOT_DAMAGED, message=message)
            self._context.link.report(warning)
            return
        if name == REBUILT_BEST:
            if self._best.score is None:
                self._best.take_back(files, summarise(self._play(files, _FIRST)))
        elif state.stop != "mean_return" or not self._best.score:  # the one that met it stays
            self._score_snapshot(files, state)

    def _score_snapshot(self, files: dict[str, bytes], state: RunState) -> None:
        context, target = self._context, self._context.spec.stop.mean_return
        manifest = archive.PolicyManifest.model_validate_json(files[MANIFEST])
        outcomes = self._play(files, _FIRST)
        if _has_wild_return(outcomes):  # a glitch would make this policy the best for good
            outcomes = self._play(files, _SECOND)
        met_target = False
        if target is not None and not state.stop and summarise(outcomes).mean_return >= target:
            again = self._play(files, _CONFIRMING)
            met_target = summarise(again).mean_return >= target
            outcomes += again
        score, best = summarise(outcomes), self._best.score
        rank = self._rank(score)
        is_best = met_target or best is None or rank >= self._rank(best)
        log.info("return %.4g at %d steps", score.mean_return, manifest.position.env_steps)
        if is_best:
            self._best.replace(files, score)
        context.link.report(
            Scored(position=manifest.position, score=score, is_best=is_best, best=best)
        )
        if met_target:
            StepBudget(context.link, context.spec).stop("mean_return")

    def _conclude(self) -> None:
        """The score that chose the best policy flatters it, so it plays again."""
        if self._best.score is None:
            raise FileDamaged("policies/best.zip is damaged or missing; a resume rebuilds it")
        self._best.mend()
        files = self._best.files
        position = archive.PolicyManifest.model_validate_json(files[MANIFEST]).position
        score = summarise(self._play(files, _FINAL))
        log.info("final return %.4g over %d fresh episodes", score.mean_return, score.episodes)
        self._context.link.report(Concluded(position=position, score=score))

    def _rank(self, score: Score) -> float:
        if self._context.spec.evaluation.metric == "return":
            return score.mean_return
        if score.success_rate is None:
            raise EnvironmentMismatch(NO_SUCCESS)
        return score.success_rate

    def _play(self, files: dict[str, bytes], round_: int) -> list[Outcome]:
        """Runs the very graph and weights that users download."""
        spec = self._context.spec
        position = archive.PolicyManifest.model_validate_json(files[MANIFEST]).position
        # Only the weights differ between a run's snapshots.
        graph = self._graph = self._graph or ActingGraph(archive.graph_in(files))
        graph.load_weights(files[archive.WEIGHTS])
        path = (position.env_steps, position.updates, round_)
        return [
            self._play_episode(graph, derive_seed(spec.seed, Role.EVALUATOR, *path, episode))
            for episode in range(spec.evaluation.episodes)
        ]

    def _play_episode(self, graph: ActingGraph, seed: int) -> Outcome:
        context, env = self._context, self._env
        max_steps = context.spec.evaluation.max_episode_steps
        for time_step in play_episode(env, graph, seed, max_steps):
            if context.interrupted and not time_step.ended:
                raise Interrupted(STOP_REQUESTED)
        return Outcome.of(env, time_step)


def _has_wild_return(outcomes: list[Outcome]) -> bool:
    *others, highest = sorted(outcome.total_reward for outcome in outcomes)
    return highest > _WILD_RETURN * max(map(abs, others), default=0) > 0
