"""The evaluator: scores the learner's snapshots, keeps the best, and gives the final score."""

import logging
import time

from replayforge._api_schema.status import Role
from replayforge._exchange.artifacts import (
    BEST_CHECKPOINT,
    MANIFEST,
    SNAPSHOT_CHECKPOINT,
    pack,
    unpack,
)
from replayforge._exchange.messages import Concluded, RunState, Score, Scored
from replayforge._policy import archive
from replayforge._policy.codec import decode_actions
from replayforge._policy.graph import ActingGraph
from replayforge._policy.memory import Memory
from replayforge._workers.context import Context, derive_seed
from replayforge._workers.envs.build import make_env
from replayforge._workers.envs.checked import NO_SUCCESS, CheckedEnv
from replayforge._workers.errors import EnvironmentMismatch, Interrupted
from replayforge._workers.player import Outcome, summarise

log = logging.getLogger(__name__)

_RELIST_SECONDS = 5.0  # NFS can show a new file late
_FIRST, _CONFIRMING, _FINAL = range(3)  # each round of scoring has seeds of its own


class Evaluator:
    def __init__(self, context: Context) -> None:
        spec, artifacts = context.spec, context.artifacts
        self._context = context
        self._env = CheckedEnv(make_env(spec.env), context.environment, 0)
        self._snapshots_seen, self._relist_at = -1, 0.0
        self._graph: ActingGraph | None = None
        self._best_name = artifacts.policy("best")
        artifacts.delete_partial(self._best_name)
        artifacts.delete_partial(BEST_CHECKPOINT)
        try:
            self._best = artifacts.manifest(self._best_name).score
        except FileNotFoundError:
            self._best = None

    def step(self) -> bool:
        context = self._context
        state = context.link.state()
        if context.interrupted or not state.has_controller:
            raise Interrupted("it was told to" if context.interrupted else "no controller is left")
        if state.snapshots_saved != self._snapshots_seen or time.monotonic() > self._relist_at:
            if names := context.artifacts.snapshots():
                context.link.wait_for("")
                if state.stop != "mean_return":  # else the policy that met it stays the best
                    self._score_snapshot(names[0], state)
                context.artifacts.delete(names[0])
                return False
            self._snapshots_seen = state.snapshots_saved
            self._relist_at = time.monotonic() + _RELIST_SECONDS
        if f"{Role.LEARNER}-0" in state.finished:
            self._conclude()
            return True
        context.link.wait_for("a snapshot")
        time.sleep(context.wait_seconds / 2)
        return False

    def close(self) -> None:
        self._env.close()

    def _score_snapshot(self, name: str, state: RunState) -> None:
        context, target = self._context, self._context.spec.stop.mean_return
        files = unpack(context.artifacts.read(name))
        manifest = archive.PolicyManifest.model_validate_json(files[MANIFEST])
        outcomes = self._play(files, _FIRST)
        met_target = False
        if target is not None and not state.stop and summarise(outcomes).mean_return >= target:
            again = self._play(files, _CONFIRMING)
            met_target = summarise(again).mean_return >= target
            outcomes += again
        score = manifest.score = summarise(outcomes)
        rank = self._rank(score)
        is_best = met_target or self._best is None or rank >= self._rank(self._best)
        log.info("return %.4g at %d steps", score.mean_return, manifest.position.env_steps)
        if is_best:
            context.artifacts.write(BEST_CHECKPOINT, files.pop(SNAPSHOT_CHECKPOINT))
            files[MANIFEST] = manifest.model_dump_json(indent=2).encode()
            context.artifacts.write(self._best_name, pack(files))
            self._best = score
        context.link.report(
            Scored(position=manifest.position, score=score, is_best=is_best, best=self._best)
        )
        if met_target:
            context.link.request_stop("mean_return")

    def _conclude(self) -> None:
        """The score that chose the best policy flatters it, so it plays again."""
        files = unpack(self._context.artifacts.read(self._best_name))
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
        memory = Memory(context.environment, 1, graph.state_size)
        arrival = env.reset(seed)
        memory.begin(0, arrival.observation, arrival.mask)
        while not arrival.ended and env.episode_steps != context.spec.evaluation.max_episode_steps:
            if context.interrupted:
                raise Interrupted("it was told to")
            actions, memory.state, _, _ = memory.decide(graph)
            arrival = env.step(decode_actions(context.environment, actions)[0])
            memory.advance(0, arrival.observation, arrival.mask, arrival.reward)
        return Outcome(env.episode_return, env.episode_steps, arrival.success)
