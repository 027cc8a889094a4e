"""Wraps a Gymnasium vector environment, to check and encode its results as whole arrays."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import iterate

from replayforge.api_schema.environment import MASK_KEY, EnvironmentSpec
from replayforge.policy import codec
from replayforge.policy.masks import MaskEncoder
from replayforge.workers.envs.checked import last_observation_encoder
from replayforge.workers.envs.results import describe_failure, read_flag, read_reset, read_step
from replayforge.workers.envs.vector import TimeSteps
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.errors import EnvironmentFault

Value = TypeVar("Value")

_NO_RESET = (
    "after an episode's last step, the next call must only reset it, with a reward of 0 and "
    "neither flag set"
)


class NativeEnvs:
    """`VectorEnvs`. An array that fails a check is read row by row, as `CheckedEnv` would."""

    def __init__(
        self,
        env: VectorEnv,
        environment: EnvironmentSpec,
        seed: int,
        activity: ActivityTracker | None = None,
    ) -> None:
        self._env, self._environment, self._seed = env, environment, seed
        self._activity = activity or ActivityTracker()
        self._count = count = env.num_envs
        self._batched = _batched(environment, count)
        self._encode_all = codec.observation_encoder(self._batched)
        self._encode_one = last_observation_encoder(environment)
        self._mask_encoder = MaskEncoder(environment)
        self._choice_starts = np.cumsum([0, *environment.actions.choices[:-1]])
        self._mask = np.ones((count, environment.actions.mask_size), bool)
        self._position = np.zeros(count, np.int64)
        self._return = np.zeros(count)
        self._ended = np.zeros(count, bool)

    def reset(self) -> TimeSteps:
        return self._guarded(self._reset)

    def step(self, actions: np.ndarray) -> TimeSteps:
        return self._guarded(self._step, self._environment.actions.decode_batch(actions))

    def close(self) -> None:
        self._env.close()

    def _guarded(self, call: Callable[..., TimeSteps], *arguments: Any) -> TimeSteps:
        self._activity.enter_environment(0)
        try:
            return call(*arguments)
        except EnvironmentFault:
            raise
        except (Exception, SystemExit) as error:
            message = f"the vector environment failed: {describe_failure(error)}"
            raise EnvironmentFault(message) from error
        finally:
            self._activity.leave_environment()

    def _reset(self) -> TimeSteps:
        raw, info = read_reset(self._env.reset(seed=self._seed))
        return self._time_steps(raw, np.zeros(self._count), self._ended, self._ended, info)

    def _step(self, actions: Any) -> TimeSteps:
        resets = self._ended
        self._position = np.where(resets, 0, self._position + 1)
        result = self._env.step(actions)
        if not isinstance(result, tuple | list) or len(result) != 5:
            read_step(result)  # raises, and says what the right form is
        raw, reward, terminated, truncated, info = result
        reward = self._read_rewards(reward)
        terminated = self._read_flags("terminated", terminated)
        truncated = self._read_flags("truncated", truncated)
        self._ended = terminated | truncated
        if np.count_nonzero(stepped := resets & np.logical_or(self._ended, reward)):
            self._fail(stepped.argmax(), _NO_RESET)
        self._return = np.where(resets, 0.0, self._return + reward)
        return self._time_steps(raw, reward, terminated, truncated, info or {})

    def _time_steps(
        self,
        raw: Any,
        reward: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
        info: Mapping[str, Any],
    ) -> TimeSteps:
        observation, ended = self._read_observations(raw, terminated, truncated), self._ended
        mask = self._read_masks(raw, info, terminated) if self._environment.mask_source else None
        return TimeSteps(
            self._position, observation, mask, reward, terminated, ended, ended, self._return
        )

    def _read_rewards(self, given: Any) -> np.ndarray:
        rewards = codec.as_numbers(given, "reward", [self._count]).astype(np.float64)
        if np.count_nonzero(abs(rewards) < codec.MAX_REWARD) < self._count:  # NaN is never less
            self._row_by_row(codec.encode_reward, rewards)
        return rewards

    def _read_flags(self, name: str, given: Any) -> np.ndarray:
        flags = codec.as_numbers(given, name, [self._count])
        if flags.dtype.kind == "f":
            self._row_by_row(partial(read_flag, name), flags.tolist())
        return flags.astype(bool)

    def _read_observations(
        self, raw: Any, terminated: np.ndarray, truncated: np.ndarray
    ) -> list[np.ndarray]:
        try:
            encoded = self._encode_all(raw)
        except codec.InputError:  # a terminal observation may lie outside its space
            if len(rows := list(iterate(self._env.observation_space, raw))) != self._count:
                raise
            by_row = self._row_by_row(self._encode_one, rows, terminated, truncated)
            encoded = [b"".join(leaf) for leaf in zip(*by_row, strict=True)]
        return codec.leaf_arrays(self._batched, encoded)

    def _read_masks(self, raw: Any, info: Mapping[str, Any], terminated: np.ndarray) -> np.ndarray:
        source, name = self._environment.mask_source, self._environment.mask_name
        if source == "method":
            given = getattr(self._env, name)
            given = given() if callable(given) else given
        else:
            given = (info if source == "info" else raw).get(name)
        # Beside each key of a vector's info, `_key` says which environments gave it.
        is_given = np.full(self._count, given is not None)
        if source == "info":
            is_given &= np.asarray(info.get(f"_{name}", True), bool)
        if (missing := ~is_given & ~self._ended).any():
            self._fail(missing.argmax(), f"{name} is missing from {source}")
        masks = self._mask_encoder.encode_rows(given, MASK_KEY, self._count)
        # Without a mask, a truncated episode keeps its last one, and a terminated one allows all.
        self._mask = masks = np.where(is_given[:, None], masks, self._mask | terminated[:, None])
        can_act = np.logical_or.reduceat(masks, self._choice_starts, axis=1).all(axis=1)
        if (stuck := ~can_act & ~self._ended).any():
            blocked = self._environment.actions.blocked_choice(masks[stuck.argmax()])
            self._fail(stuck.argmax(), f"{MASK_KEY} allows no {blocked}, yet the episode goes on")
        return masks

    def _row_by_row(self, read: Callable[..., Value], *columns: Iterable[Any]) -> list[Value]:
        values = []
        for index, row in enumerate(zip(*columns, strict=True)):
            try:
                values.append(read(*row))
            except codec.InputError as error:
                self._fail(index, str(error))
        return values

    def _fail(self, index: int | np.integer, problem: str) -> NoReturn:
        position = self._position[index]
        when = f"at step {position} of its episode" if position else "on reset"
        raise EnvironmentFault(f"environment {index} failed {when}: {problem}")


def _batched(environment: EnvironmentSpec, count: int) -> EnvironmentSpec:
    """Describes the observations of `count` environments as one, with a leading axis."""
    leaves = [
        x.model_copy(
            update={
                "shape": [count, *x.shape],
                "sizes": x.sizes * count,
                "starts": x.starts * count,
            }
        )
        for x in environment.observations
    ]
    return environment.model_copy(update={"observations": leaves})
