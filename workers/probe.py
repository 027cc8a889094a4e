"""The first worker of a run: does the environment work, and does it fit the agent?"""

import logging
import time
from collections.abc import Mapping

import gymnasium
import numpy as np
import psutil
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from replayforge._api_schema.agents import AGENT_TYPES
from replayforge._api_schema.environment import MASK_KEY, Environment, RewardRange
from replayforge._exchange.messages import Noted, Probed
from replayforge._policy.codec import decode_actions
from replayforge._workers.context import Context
from replayforge._workers.envs.build import make_env
from replayforge._workers.envs.checked import NO_SUCCESS, CheckedEnv, random_actions
from replayforge._workers.envs.spaces import describe_actions, describe_observations
from replayforge._workers.errors import EnvironmentMismatch, EnvironmentUnavailable
from replayforge._workers.footprint import StepSample
from replayforge._workers.replay.datasets import Datasets, load_datasets

log = logging.getLogger(__name__)

_SAMPLE_STEPS = 2000
_SAMPLE_SECONDS = 3.0
_DEFAULT_MAX_EPISODE_STEPS = 27_000  # 30 minutes of Atari


class Probe:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._env = make_env(context.spec.env)

    def step(self) -> bool:
        spec = self._context.spec
        environment = Environment(
            observations=describe_observations(self._env.observation_space),
            actions=describe_actions(self._env.action_space),
            frame_stack=spec.env.frame_stack,
            rewards=reward_range([], []),
        )
        self._check_actions(environment)
        self._warn_of_running_statistics()
        if spec.agent.uses_action_masks and environment.actions.kind == "discrete":
            self._find_mask(environment)
        sample = StepSample(spec, environment)
        environment.rewards = self._take_random_steps(environment, sample)
        # An actor is much like this process. In lock step it has no process of its own.
        actor_bytes = 0 if self._context.lockstep else psutil.Process().memory_full_info().uss
        try:
            spec.agent.fit(environment)
        except ValueError as error:
            raise EnvironmentMismatch(str(error)) from error
        memory = sample.estimate(self._check_datasets(environment), actor_bytes)
        if spec.evaluation.max_episode_steps is None:
            own_limit = self._env.spec and self._env.spec.max_episode_steps
            spec.evaluation.max_episode_steps = own_limit or _DEFAULT_MAX_EPISODE_STEPS
        log.info("environment: %s", environment.model_dump_json(exclude_defaults=True)[:2000])
        self._context.link.report(Probed(spec=spec, environment=environment, memory=memory))
        return True

    def close(self) -> None:
        self._env.close()

    def _check_actions(self, environment: Environment) -> None:
        spec, kind = self._context.spec, environment.actions.kind
        if kind not in spec.agent.action_kinds:
            others = [name for name, options in AGENT_TYPES.items() if kind in options.action_kinds]
            raise EnvironmentMismatch(
                f"{spec.agent.type} needs {' or '.join(spec.agent.action_kinds)} actions, but "
                f"{spec.env.id} has {kind} ones, {self._env.action_space}; "
                f"agents that fit: {', '.join(others)}"
            )

    def _check_datasets(self, environment: Environment) -> Datasets:
        context = self._context
        datasets = load_datasets(context.artifacts.url, context.spec, environment)
        for warning in datasets.warnings:
            log.warning("%s", warning.message)
            context.link.report(warning)
        return datasets

    def _find_mask(self, environment: Environment) -> None:
        try:
            observation, info = self._env.reset(seed=self._context.seed(0))
        except Exception as error:
            raise EnvironmentUnavailable(
                f"reset failed: {type(error).__name__}: {error}"
            ) from error
        if isinstance(observation, Mapping) and MASK_KEY in observation:
            environment.mask_source = "observation"
        elif MASK_KEY in info:
            environment.mask_source = "info"

    def _take_random_steps(self, environment: Environment, sample: StepSample) -> RewardRange:
        env = CheckedEnv(self._env, environment, 0)
        rng = np.random.default_rng(self._context.seed(1))
        everything = np.ones(environment.actions.size, bool)
        spec = self._context.spec
        clip = spec.agent.reward_clip or np.inf
        successes: list[bool | None] = []
        ongoing: list[float] = []
        terminal: list[float] = []
        arrival = env.reset(self._context.seed(0))
        deadline = time.monotonic() + (np.inf if self._context.lockstep else _SAMPLE_SECONDS)
        for _ in range(_SAMPLE_STEPS):
            if not env.episode_steps:
                sample.add(arrival, 0, 0)
            mask = everything if arrival.mask is None else arrival.mask
            actions = random_actions(environment, mask[None], rng)
            arrival = env.step(decode_actions(environment, actions)[0])
            sample.add(arrival, env.episode_steps, actions[0])
            (terminal if arrival.terminated else ongoing).append(
                max(-clip, min(arrival.reward, clip))
            )
            if spec.agent.uses_action_masks and arrival.mask is None and MASK_KEY in arrival.info:
                raise EnvironmentMismatch(
                    "step's info has an action_mask, but reset's has none; add it there, or set "
                    "agent.action_masks to false"
                )
            if arrival.ended:
                successes.append(arrival.success)
                arrival = env.reset()
            if time.monotonic() > deadline:
                break
        if spec.evaluation.metric == "success" and set(successes) == {None}:
            raise EnvironmentMismatch(NO_SUCCESS)
        return reward_range(ongoing, terminal)

    def _warn_of_running_statistics(self) -> None:
        env = self._env
        while isinstance(env, gymnasium.Wrapper):
            if isinstance(env, NormalizeObservation | NormalizeReward):
                message = (
                    f"{type(env).__name__} keeps separate statistics in every environment, and the "
                    "exported policy has none; use agent.network.normalize_observations or "
                    "agent.reward_scale"
                )
                log.warning("%s", message)
                self._context.link.report(
                    Noted(level="warning", reason="stateful_wrapper", message=message)
                )
            env = env.env


def reward_range(ongoing: list[float], terminal: list[float]) -> RewardRange:
    rewards = np.array(ongoing or [0.0])
    return RewardRange(
        lowest=rewards.min(initial=0),
        highest=rewards.max(initial=0),
        mean_loss=np.minimum(rewards, 0).mean(),
        mean_gain=np.maximum(rewards, 0).mean(),
        lowest_terminal=min([0, *terminal]),
        highest_terminal=max([0, *terminal]),
    )
