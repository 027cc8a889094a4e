"""Wraps an environment, to check and encode all that its `reset` and `step` return."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from replayforge.api_schema.environment import MASK_KEY, EnvironmentSpec
from replayforge.policy import codec
from replayforge.workers.envs.masks import MaskReader
from replayforge.workers.envs.repeat import repeat_action
from replayforge.workers.envs.results import describe_failure, read_reset, read_step
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.errors import EnvironmentFault

NO_SUCCESS = "evaluation.metric is success, but no episode's last info has is_success or success"


@dataclass(slots=True)
class TimeStep:
    """The checked result of one `reset` or `step`."""

    observation: list[bytes]  # encoded: one entry for each leaf
    mask: np.ndarray | None
    reward: float
    terminated: bool
    ended: bool  # terminated or truncated
    info: Mapping[str, Any]
    raw_observation: Any  # as the environment gave it, perhaps in a buffer that it reuses

    @property
    def success(self) -> bool | None:
        reported = self.info.get("is_success", self.info.get("success"))
        return None if reported is None else bool(reported)


class CheckedEnv:
    """The caller resets after each episode. Without auto-reset, no step can join two episodes."""

    def __init__(
        self,
        env: gymnasium.Env,
        environment: EnvironmentSpec,
        index: int,
        activity: ActivityTracker | None = None,
    ) -> None:
        self._env = env
        self.description = environment
        self._activity = activity or ActivityTracker()
        self._encode = codec.observation_encoder(environment)
        self._encode_last = last_observation_encoder(environment)
        self._masks = MaskReader(env, environment) if environment.mask_source else None
        self._mask: np.ndarray | None = None  # the latest observation's
        self._repeat = environment.action_repeat
        self._index = index
        self.episode_steps = 0
        self.episode_return = 0.0

    @property
    def game_goes_on(self) -> bool:
        """Whether the episode that just ended was one life of a game that continues."""
        return False

    def reset(self, seed: int | None = None) -> TimeStep:
        self.episode_steps, self.episode_return = 0, 0.0
        self._activity.enter_environment(self._index)
        try:
            raw, info = read_reset(self._env.reset(seed=seed))
            observation = self._encode(raw)
            if self._masks:
                self._read_mask(self._masks, raw, info, False, False)
            return TimeStep(observation, self._mask, 0.0, False, False, info, raw)
        except (Exception, SystemExit) as error:
            raise self._fault("on reset", error) from error
        finally:
            self._activity.leave_environment()

    def step(self, action: Any) -> TimeStep:
        """Takes one decision, which `action_repeat` may hold for several steps."""
        self.episode_steps += 1
        if self._repeat > 1:
            return repeat_action(self._step_once, action, self._repeat, self.description.actions)
        return self._step_once(action)

    def _step_once(self, action: Any) -> TimeStep:
        self._activity.enter_environment(self._index)
        try:
            raw, reward, terminated, truncated, info = read_step(self._env.step(action))
            ended = terminated or truncated
            observation = (
                self._encode_last(raw, terminated, truncated) if ended else self._encode(raw)
            )
            if self._masks:
                self._read_mask(self._masks, raw, info, terminated, ended)
        except (Exception, SystemExit) as error:
            raise self._fault(f"at step {self.episode_steps} of its episode", error) from error
        finally:
            self._activity.leave_environment()
        self.episode_return += reward
        return TimeStep(observation, self._mask, reward, terminated, ended, info, raw)

    def close(self) -> None:
        self._env.close()

    def _read_mask(
        self, masks: MaskReader, raw: Any, info: Mapping[str, Any], terminated: bool, ended: bool
    ) -> None:
        try:
            self._mask = masks.read(raw, info)
        except Exception:
            # No action follows an episode's last observation, so it often comes without a mask.
            if not ended:
                raise
            self._mask = None if terminated else self._mask
        if self._mask is None or ended:
            return
        if blocked := self.description.actions.blocked_choice(self._mask):
            raise codec.InputError(MASK_KEY, f"allows no {blocked}, yet the episode goes on")

    def _fault(self, when: str, error: BaseException) -> EnvironmentFault:
        return EnvironmentFault(
            f"environment {self._index} failed {when}: {describe_failure(error)}"
        )


def last_observation_encoder(
    environment: EnvironmentSpec,
) -> Callable[[Any, bool, bool], list[bytes]]:
    """A function that encodes an observation, given its step's `terminated` and `truncated`."""
    encode = codec.observation_encoder(environment)
    encode_terminal = codec.observation_encoder(environment, is_terminal=True)

    def encode_last(raw: Any, terminated: bool, truncated: bool) -> list[bytes]:
        try:
            return (encode_terminal if terminated else encode)(raw)
        except codec.OutsideSpace as error:
            if not truncated:
                raise
            raise codec.InputError(
                str(error),
                "(a truncated episode bootstraps from its last observation; widen the space, or "
                "return terminated if the task ends there)",
            ) from None

    return encode_last
