"""A faster collector for the usual cheap environment, whose observation is one vector."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.policy import codec
from replayforge.policy.graph import observation_input
from replayforge.workers.actor.collector import Collector
from replayforge.workers.envs.checked import TimeStep
from replayforge.workers.envs.results import read_step
from replayforge.workers.replay.chunk import Chunk, columns_of

_OBSERVATION = observation_input(0)


class VectorCollector(Collector):
    """Gives the same rows and errors. It keeps observations in one array, apart from the rest of
    their rows, and looks for NaN once per round."""

    @staticmethod
    def suits(environment: EnvironmentSpec, core_state_size: int) -> bool:
        leaf, *others = environment.observations
        has_more = others or leaf.path or environment.mask_source or core_state_size
        return leaf.kind == "vector" and environment.frame_stack == 1 and not has_more

    def _start(self, seeds: Sequence[int]) -> None:
        shape, dtype = self._schema.pop(_OBSERVATION)
        self._observations = np.zeros((2 * len(seeds), *shape), dtype)
        self._encode = codec.observation_encoder(self._environment)
        super()._start(seeds)

    def _pack(self) -> Chunk:
        observations = {_OBSERVATION: self._observations[: len(self._rows)]}
        return Chunk.from_rows(columns_of(self._rows, self._schema) | observations)

    def _step_each(
        self,
        turns: list[int],
        actions: np.ndarray,
        states: np.ndarray,
        must_pause: Callable[[], bool],
    ) -> int:
        rows, first_row, done = self._rows, len(self._rows), 0
        if first_row + 2 * len(turns) > len(self._observations):  # a step, and perhaps a reset
            self._observations = np.concatenate([self._observations] * 2)
        observations, latest = self._observations, self._memory.frames[0][:, 0]
        dtype, shape = latest.dtype, latest.shape[1:]
        env_actions, stored_actions = (
            self._environment.actions.decode(actions),
            actions.tolist(),
        )
        for index in turns:
            done += 1
            env = self._envs[index]
            env.episode_steps = position = env.episode_steps + 1
            env.activity.enter_environment(index)
            try:
                result = env.unchecked.step(env_actions[index])
                seen, reward, terminated, truncated, _ = read_step(result)
                if not (type(seen) is np.ndarray and seen.dtype is dtype and seen.shape == shape):
                    [seen] = env.encode(seen, terminated, truncated)
            except Exception as error:
                raise env.step_fault(position, error) from error
            finally:
                env.activity.leave_environment()
            env.episode_return += reward
            observations[len(rows)] = latest[index] = seen
            lane, ended = self._first_lane + index, terminated or truncated
            rows.append((lane, position, stored_actions[index], reward, terminated, ended))
            if ended:
                self._end_episode(index)
            if must_pause():
                break
        if not codec.is_finite(observations[first_row : len(rows)]):
            self._blame(first_row)
        return done

    def _record(self, index: int, time_step: TimeStep, action: Any) -> None:
        self._observations[len(self._rows)] = time_step.observation[0]
        lane, position = self._first_lane + index, self._envs[index].episode_steps
        self._rows.append(
            (lane, position, action, time_step.reward, time_step.terminated, time_step.ended)
        )

    def _blame(self, first_row: int) -> None:
        for row, (lane, position, *_) in enumerate(self._rows[first_row:], first_row):
            try:
                self._encode(self._observations[row])
            except codec.InputError as error:
                raise self._envs[lane - self._first_lane].step_fault(position, error) from error
