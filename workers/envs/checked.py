"""An environment whose every output is checked and encoded before anything else sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from replayforge._api_schema.environment import MASK_KEY, DiscreteActions, Environment
from replayforge._policy import codec
from replayforge._workers.errors import EnvironmentFault
from replayforge._workers.vitals import vitals

NO_SUCCESS = "evaluation.metric is success, but no episode's last info has is_success or success"


@dataclass(slots=True)
class Arrival:
    """An observation, and what came with it."""

    observation: list[np.ndarray]
    mask: np.ndarray | None
    reward: float
    terminated: bool
    ended: bool  # terminated or truncated
    info: dict[str, Any]

    @property
    def success(self) -> bool | None:
        return success_in(self.info)


def success_in(info: Mapping[str, Any]) -> bool | None:
    reported = info.get("is_success", info.get("success"))
    return None if reported is None else bool(reported)


class CheckedEnv:
    """It never resets by itself, so no step can join two episodes."""

    def __init__(self, env: gymnasium.Env, environment: Environment, index: int) -> None:
        self.unchecked = env
        self._environment = environment
        self._encode = codec.observation_encoder(environment)
        self._has_masks = bool(environment.mask_source)
        self._index = index
        self.episode_steps = 0
        self.episode_return = 0.0

    def reset(self, seed: int | None = None) -> Arrival:
        self.episode_steps, self.episode_return = 0, 0.0
        vitals.enter_environment(self._index)
        try:
            observation, info = self.unchecked.reset(seed=seed)
            return self._check(observation, 0.0, False, False, info)
        except Exception as error:
            raise self._fault("on reset", error) from error
        finally:
            vitals.leave_environment()

    def step(self, action: Any) -> Arrival:
        self.episode_steps += 1
        vitals.enter_environment(self._index)
        try:
            arrival = self._check(*self.unchecked.step(action))
        except Exception as error:
            raise self.step_fault(self.episode_steps, error) from error
        finally:
            vitals.leave_environment()
        self.episode_return += arrival.reward
        return arrival

    def close(self) -> None:
        self.unchecked.close()

    def step_fault(self, step: int, error: Exception) -> EnvironmentFault:
        return self._fault(f"at step {step} of its episode", error)

    def _check(
        self, observation: Any, reward: Any, terminated: Any, truncated: Any, info: dict[str, Any]
    ) -> Arrival:
        terminated = bool(terminated)
        ended, leaves = terminated or bool(truncated), self._encode(observation)
        mask = self._check_mask(observation, terminated, ended, info) if self._has_masks else None
        return Arrival(leaves, mask, codec.encode_reward(reward), terminated, ended, info)

    def _check_mask(
        self, observation: Any, terminated: bool, ended: bool, info: dict[str, Any]
    ) -> np.ndarray | None:
        given = info.get(MASK_KEY) if self._environment.mask_source == "info" else None
        mask = codec.encode_mask(self._environment, observation, given)
        if mask is None and not terminated:
            raise codec.InputError(MASK_KEY, "is missing from info, though reset gave one")
        if mask is not None and not ended and not mask.any():
            raise codec.InputError(MASK_KEY, "allows no action, yet the episode goes on")
        return mask

    def _fault(self, when: str, error: Exception) -> EnvironmentFault:
        named = isinstance(error, codec.InputError)
        cause = str(error) if named else f"{type(error).__name__}: {error}"
        return EnvironmentFault(f"environment {self._index} failed {when}: {cause}")


def random_actions(
    environment: Environment, masks: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A uniformly random legal action for each row of `masks`, as a policy would give it."""
    draws = rng.random(masks.shape, np.float32)
    if isinstance(environment.actions, DiscreteActions):
        return np.where(masks, draws, -1).argmax(axis=1).astype(np.int32)
    return 2 * draws - 1
