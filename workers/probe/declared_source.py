"""Checks a run with no Python environment: one on a dataset alone, or on an outside simulator."""

from collections.abc import Callable

import numpy as np
from gymnasium import Space

from replayforge.api_schema.agents import auto
from replayforge.api_schema.environment import MASK_NAMES, EnvironmentSpec, RewardRange
from replayforge.api_schema.resolution import resolve_for_environment
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.envs.declared import build_space, declared_spaces, describe_declared
from replayforge.workers.offline.survey import DatasetSurvey, has_rewards
from replayforge.workers.probe.env_check import reward_range
from replayforge.workers.probe.replay_memory import StepSample
from replayforge.workers.probe.sources import Checked, check_action_kind, check_agent_options
from replayforge.workers.replay.outliers import outlier_rewards, usual_peak
from replayforge.workers.runtime.errors import DatasetMismatch

_HELD_OUT_SHARE = 0.2
_MAX_HELD_OUT_STEPS = 10_000
_MAX_HELD_OUT_NUMBERS = 2**25
_MIN_STEPS = 10
_MIN_EPISODES = 10  # of one length, to be taken for a time limit
_ESTIMATE_BYTES_PER_STEP = 30_000  # the features of fitted Q evaluation


class DeclaredSource:
    """`spec` has the dataset's spaces in place of those that were left out."""

    def __init__(self, spec: ExperimentSpec, artifacts_url: str) -> None:
        self._logs, env = None, spec.env
        if spec.data.offline:
            self._logs = logs = DatasetSurvey(artifacts_url, spec.data.offline)
            env = env.replace(
                observation_space=env.observation_space or logs.observation_space(),
                action_space=env.action_space or logs.action_space(),
            )
        self.spec = spec.replace(env=env)

    def spaces(self) -> tuple[Space, Space]:
        observations, actions = map(build_space, declared_spaces(self.spec.env))
        return observations, actions

    def survey(self, spec: ExperimentSpec) -> auto.Task:
        steps = spec.env.max_episode_steps
        has_time_limit = steps is not None
        if (logs := self._logs) and not has_time_limit:
            steps, is_even = logs.longest, logs.shortest == logs.longest > 1
            has_time_limit = is_even and logs.summary.episodes >= _MIN_EPISODES
        budget = spec.run_length.env_steps
        return auto.Task(self._describe(spec), steps, has_time_limit, budget, spec.data)

    def check(
        self, spec: ExperimentSpec, seed: Callable[[int], int], resumed: EnvironmentSpec | None
    ) -> Checked:
        environment = self._describe(spec)
        check_action_kind(spec, environment, self.spaces()[1])
        check_agent_options(spec, environment)
        spec = resolve_for_environment(spec, environment, spec.env.max_episode_steps)
        numbers = sum(leaf.size for leaf in environment.observations)
        if self._logs and has_rewards(self._logs.summary):
            held = _held_out_steps(spec, self._logs.summary.steps, numbers)
            spec = spec.replace_at("evaluation.held_out_steps", held)
            kept_bytes = held * (_ESTIMATE_BYTES_PER_STEP + 4 * numbers)
        else:  # each open episode keeps its stack of frames
            episodes = spec.env.max_open_episodes * spec.env.external
            kept_bytes = episodes * environment.observation_bytes * spec.env.frame_stack
        return Checked(spec, environment, StepSample.uncompressed(spec, environment), kept_bytes)

    def close(self) -> None:
        pass

    def _describe(self, spec: ExperimentSpec) -> EnvironmentSpec:
        environment = describe_declared(spec.env, self._rewards(spec))
        if not (spec.agent.uses_action_masks and environment.actions.maskable):
            return environment
        if self._logs is None:
            observed = [x for x in MASK_NAMES if x in environment.columns]
            array = f"observations/{observed[0]}" if observed else "optional"
        else:
            array = self._logs.mask_array() or ""
        if array.startswith("observations/"):
            environment.mask_source, environment.mask_name = "observation", array.partition("/")[2]
        elif array:
            environment.mask_source = "info" if self._logs else "optional"
        return environment

    def _rewards(self, spec: ExperimentSpec) -> RewardRange:
        if self._logs is None or not self._logs.rewards.size:
            return reward_range([], [])
        clip, is_terminal = spec.agent.reward_clip or np.inf, self._logs.terminals
        rewards = np.nan_to_num(self._logs.rewards, posinf=0, neginf=0).clip(-clip, clip)
        peak = usual_peak(rewards, glitches=1) if spec.clips_outlier_rewards else np.inf
        is_real = ~outlier_rewards(rewards, is_terminal, peak)
        return reward_range(
            rewards[is_real & ~is_terminal].tolist(), rewards[is_real & is_terminal].tolist()
        )


def _held_out_steps(spec: ExperimentSpec, steps: int, numbers: int) -> int:
    if steps < _MIN_STEPS:
        raise DatasetMismatch(
            f"data.offline has {steps} step(s), but needs {_MIN_STEPS} for some to be held out"
        )
    most = min(_MAX_HELD_OUT_STEPS, max(_MIN_STEPS, _MAX_HELD_OUT_NUMBERS // numbers))
    held = spec.evaluation.held_out_steps or min(int(_HELD_OUT_SHARE * steps), most)
    if held > steps / 2:
        raise DatasetMismatch(
            f"evaluation.held_out_steps is {held:,}, over half of the dataset's {steps:,} steps"
        )
    return held
