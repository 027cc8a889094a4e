"""Checks that a spec's environment works, and that it fits the agent."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice

import gymnasium
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from replayforge.api_schema.environment import EnvironmentSpec, RewardRange
from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.resolution import resolve_for_environment
from replayforge.api_schema.sections import EnvSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.protocol.messages import EventReport
from replayforge.workers.envs.build import make_env, time_limit
from replayforge.workers.envs.checked import NO_SUCCESS, TimeStep
from replayforge.workers.envs.ignored import without_keys
from replayforge.workers.envs.lives import training_env
from replayforge.workers.envs.masks import find_mask, may_have_mask, refuse_late_mask
from replayforge.workers.envs.spaces import describe_actions, describe_observations
from replayforge.workers.envs.switches import SwitchWatch
from replayforge.workers.probe.hindsight_check import HindsightCheck
from replayforge.workers.probe.replay_memory import StepSample
from replayforge.workers.probe.sources import check_action_kind, check_agent_options
from replayforge.workers.replay.outliers import outlier_rewards, usual_peak
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.errors import EnvironmentMismatch

_SAMPLE_STEPS = 2000
_SAMPLE_SECONDS = 3.0
_MAX_SAMPLES = 10  # taken to see whether an outlying reward recurs


class EnvCheck:
    """Takes random steps, and gives the `environment`, the resolved `spec` and a step `sample`."""

    def __init__(
        self,
        spec: ExperimentSpec,
        env: gymnasium.Env,
        seed: Callable[[int], int],
        warn: Callable[[EventReport], None],
        is_timed: bool = True,
        resumed: EnvironmentSpec | None = None,
        activity: ActivityTracker | None = None,
    ) -> None:
        self._activity = activity
        self._spec, self._env, self._seed, self._warn = spec, env, seed, warn
        self._max_seconds = _SAMPLE_SECONDS if is_timed else np.inf
        self.environment = environment = describe_environment(spec.env, env)
        check_action_kind(spec, environment, env.action_space)
        self._warn_of_normalizing_wrappers()
        uses_masks = spec.agent.uses_action_masks and may_have_mask(environment.actions)
        if resumed:  # keep to the stored replay, which has masks or not, whatever is found now
            environment.mask_source, environment.mask_name = resumed.mask_source, resumed.mask_name
        self._looks_for_mask = uses_masks and not resumed
        if self._looks_for_mask:
            find_mask(env, environment, seed(0))
        check = HindsightCheck(env, environment, lambda: make_env(spec.env, 1, activity), activity)
        if spec.replay.hindsight and (obstacle := check.obstacle()):
            raise EnvironmentMismatch(f"replay.hindsight cannot be used: {obstacle}")
        self.sample = StepSample(spec, environment)
        self._switches = SwitchWatch(environment.actions)
        environment.rewards = self._take_random_steps(environment, self.sample)
        self._switches.check()
        check_agent_options(spec, environment)
        self.spec = resolve_for_environment(spec, environment, time_limit(env))

    def _take_random_steps(self, environment: EnvironmentSpec, sample: StepSample) -> RewardRange:
        spec, clip = self._spec, self._spec.agent.reward_clip or np.inf
        drops_glitches = spec.clips_outlier_rewards
        successes: list[bool | None] = []
        steps = self._random_steps(environment, sample, successes)
        seen: list[tuple[float, bool]] = []
        for _ in range(_MAX_SAMPLES):
            deadline = time.monotonic() + self._max_seconds
            for time_step in islice(steps, _SAMPLE_STEPS):
                seen.append((max(-clip, min(time_step.reward, clip)), time_step.terminated))
                if time.monotonic() > deadline:
                    break
            rewards, is_terminal = map(np.array, zip(*seen, strict=True))
            peak = usual_peak(rewards, glitches=1) if drops_glitches else np.inf
            if not (is_glitch := outlier_rewards(rewards, is_terminal, peak)).any():
                break
        else:  # the glitch would set a categorical support for the whole run
            message = (
                f"In {len(rewards):,} random steps, a reward reached "
                f"{np.abs(rewards).max():.3g} once, and was otherwise within {peak:.3g}. That is "
                "taken for a glitch, and left out of the range of returns. If it is real, set "
                "replay.clip_outliers to false."
            )
            self._warn(EventReport(level="warning", reason=Reason.GLITCH, message=message))
        if spec.evaluation.metric == "success" and set(successes) == {None}:
            raise EnvironmentMismatch(NO_SUCCESS)
        return reward_range(
            rewards[~is_glitch & ~is_terminal].tolist(), rewards[~is_glitch & is_terminal].tolist()
        )

    def _random_steps(
        self, environment: EnvironmentSpec, sample: StepSample, successes: list[bool | None]
    ) -> Iterator[TimeStep]:
        """Adds each step to `sample`, and what each episode says of its success to `successes`."""
        spec, rng = self._spec, np.random.default_rng(self._seed(1))
        env = training_env(self._env, environment, 0, spec.env.end_on_life_loss, self._activity)
        time_step = env.reset(self._seed(0))
        while True:
            if not env.episode_steps:
                sample.add(time_step, 0, 0)
            self._switches.add(time_step.mask)
            actions = environment.actions.sample(rng, 1, time_step.mask)
            time_step = env.step(environment.actions.decode(actions)[0])
            sample.add(time_step, env.episode_steps, actions[0])
            if self._looks_for_mask and not environment.mask_source:
                refuse_late_mask(time_step.info)
            if time_step.ended and not env.game_goes_on:
                successes.append(time_step.success)
            yield time_step
            if time_step.ended:
                time_step = env.reset()

    def _warn_of_normalizing_wrappers(self) -> None:
        env = self._env
        while isinstance(env, gymnasium.Wrapper):
            if isinstance(env, NormalizeObservation | NormalizeReward):
                message = (
                    f"{type(env).__name__} keeps separate statistics in every environment, and the "
                    "exported policy has none; use agent.network.normalize_observations or "
                    "agent.reward_scale"
                )
                self._warn(
                    EventReport(level="warning", reason=Reason.STATEFUL_WRAPPER, message=message)
                )
            env = env.env


def describe_environment(spec: EnvSpec, env: gymnasium.Env) -> EnvironmentSpec:
    """What can be told without a step, so with no mask or rewards yet."""
    observations = without_keys(env.observation_space, spec.ignore_observations)
    return EnvironmentSpec(
        observations=describe_observations(observations),
        actions=describe_actions(env.action_space),
        frame_stack=spec.frame_stack,
        action_repeat=spec.action_repeat,
        rewards=reward_range([], []),
    )


def reward_range(ongoing: list[float], terminal: list[float]) -> RewardRange:
    """From the rewards of the steps that did not terminate, and of those that did."""
    rewards = np.array(ongoing or [0.0])
    return RewardRange(
        lowest=rewards.min(initial=0),
        highest=rewards.max(initial=0),
        mean_loss=np.minimum(rewards, 0).mean(),
        mean_gain=np.maximum(rewards, 0).mean(),
        lowest_terminal=min([0, *terminal]),
        highest_terminal=max([0, *terminal]),
        are_dense=_are_dense([*ongoing, *terminal]),
    )


def _are_dense(rewards: list[float]) -> bool:
    return max(Counter(rewards).values(), default=0) < len(rewards) / 2
