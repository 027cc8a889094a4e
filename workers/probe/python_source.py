"""Checks and measures a Python environment, by playing it at random."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice

import numpy as np
from gymnasium import Space

from replayforge.api_schema.agents import auto
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.protocol.messages import EventReport
from replayforge.workers.envs.build import make_env, time_limit
from replayforge.workers.envs.checked import CheckedEnv
from replayforge.workers.envs.masks import find_mask
from replayforge.workers.probe.env_check import EnvCheck, describe_environment
from replayforge.workers.probe.evaluation_check import EvaluationCheck
from replayforge.workers.probe.hindsight_check import HindsightCheck
from replayforge.workers.probe.sources import Checked, resident_bytes
from replayforge.workers.probe.vector_check import VectorCheck
from replayforge.workers.runtime.activity import ActivityTracker

_SURVEY_SEED = 0  # not the run's, so that runs which differ only in their seed get one pick
_MAX_EPISODES = 10
_MAX_STEPS = 2000
_MAX_SECONDS = 3.0
_NEGLIGIBLE_ENV_BYTES = 32 * 2**20
_SUBPROCESS_BYTES = 64 * 2**20  # resident, before it builds its environment


class PythonSource:
    def __init__(
        self,
        spec: ExperimentSpec,
        warn: Callable[[EventReport], None],
        is_timed: bool,
        activity: ActivityTracker | None,
    ) -> None:
        self._warn, self._is_timed, self._activity = warn, is_timed, activity
        self._resident_before = resident_bytes()
        self._env = make_env(spec.env, 0, activity)

    def spaces(self) -> tuple[Space, Space]:
        return self._env.observation_space, self._env.action_space

    def survey(self, spec: ExperimentSpec) -> auto.Task:
        env, activity = self._env, self._activity
        environment = describe_environment(spec.env, env)
        if spec.agent.uses_action_masks and environment.actions.maskable:
            find_mask(env, environment, _SURVEY_SEED)
        seconds = _MAX_SECONDS if self._is_timed else np.inf
        episodes = _random_episodes(CheckedEnv(env, environment, 0, activity), seconds)
        steps: int | None
        if limit := time_limit(env):
            steps, has_time_limit = math.ceil(limit / spec.env.action_repeat), True
            # Only the pick for amounts asks, so other tasks are spared this episode.
            ends_early = not environment.actions.choices and next(episodes, steps) < steps
        else:
            lengths = list(islice(episodes, _MAX_EPISODES))
            steps = max(lengths, default=None)
            has_time_limit = lengths == [steps] * _MAX_EPISODES  # the environment keeps its own
            ends_early = len(set(lengths)) > 1
        goals = HindsightCheck(env, environment, lambda: make_env(spec.env, 1, activity), activity)
        return auto.Task(
            environment,
            episode_steps=steps,
            has_time_limit=has_time_limit,
            budget=spec.run_length.env_steps,
            data=spec.data,
            ends_early=ends_early,
            allows_hindsight=goals.is_safe_default(),
        )

    def check(
        self, spec: ExperimentSpec, seed: Callable[[int], int], resumed: EnvironmentSpec | None
    ) -> Checked:
        env, activity = self._env, self._activity
        found = EnvCheck(spec, env, seed, self._warn, self._is_timed, resumed, activity)
        env_bytes = max(0, resident_bytes() - self._resident_before)
        extra_bytes = self._measure_extra_envs(spec, found.environment, env_bytes, seed(0))
        evaluation = EvaluationCheck(spec, found.environment, seed(2), self._warn_of, activity)
        limit = evaluation.run(env, is_resumed=resumed is not None)
        spec = found.spec.replace_at("evaluation.max_episode_steps", limit)
        vectorization = VectorCheck(spec, env, found.environment, activity).vectorization()
        spec = spec.replace_at("actors.vectorization", vectorization)
        return Checked(spec, found.environment, found.sample, env_bytes, extra_bytes)

    def close(self) -> None:
        self._env.close()

    def _measure_extra_envs(
        self, spec: ExperimentSpec, environment: EnvironmentSpec, first_bytes: int, seed: int
    ) -> int:
        """The memory of an actor's environments after its first, which also pays for imports."""
        extra_envs = spec.actors.envs - 1 if spec.actors.count else 0
        if spec.actors.count and spec.actors.vectorization == "subprocess":  # each imports anew
            return extra_envs * first_bytes + spec.actors.envs * _SUBPROCESS_BYTES
        if extra_envs * first_bytes <= _NEGLIGIBLE_ENV_BYTES:
            return 0
        before = resident_bytes()
        with closing(make_env(spec.env, 1, self._activity)) as env:
            CheckedEnv(env, environment, 1, self._activity).reset(seed)
            return extra_envs * max(0, resident_bytes() - before)

    def _warn_of(self, reason: Reason, message: str) -> None:
        self._warn(EventReport(level="warning", reason=reason, message=message))


def _random_episodes(env: CheckedEnv, seconds: float) -> Iterator[int]:
    """The length of each episode that ends within the limits on steps and time."""
    actions, rng = env.description.actions, np.random.default_rng(_SURVEY_SEED)
    deadline = time.monotonic() + seconds
    time_step = env.reset(_SURVEY_SEED)
    for _ in range(_MAX_STEPS):
        time_step = env.step(actions.sample_env_action(rng, time_step.mask))
        if time_step.ended:
            yield env.episode_steps
            time_step = env.reset()
        if time.monotonic() > deadline:
            return
