"""Steps environments one by one, and records their steps as replay rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.policy.acting_state import ActingState
from replayforge.policy.codec import is_finite
from replayforge.policy.graph import ActingGraph
from replayforge.workers.actor.step_values import StepValues
from replayforge.workers.envs.checked import CheckedEnv, TimeStep
from replayforge.workers.replay.chunk import Chunk, columns_of, row_schema


class Collector:
    def __init__(
        self,
        environment: EnvironmentSpec,
        envs: Sequence[CheckedEnv],
        seeds: Sequence[int],
        first_lane: int,
        core_state_size: int,
        rng: np.random.Generator,
        sends_values: bool = False,
    ) -> None:
        self._action_space = space = environment.actions
        self._envs = envs
        self._rng = rng
        self.episode_draws = np.zeros(len(envs), np.float32)  # one uniform number per episode
        self._first_lane = first_lane
        self._core_state_size = core_state_size
        self._acting = ActingState(environment, len(envs), core_state_size)
        self._schema = row_schema(environment, core_state_size, sends_values)
        self._step_values = StepValues(space, len(envs)) if sends_values else None
        self._values = (
            self._step_values.unknown if self._step_values else None
        )  # the latest round's
        self._no_action = np.zeros(space.encoded_shape, space.encoded_dtype).tolist()
        self._has_masks = bool(environment.mask_source)
        self._all_legal = np.ones(space.mask_size, bool)
        # Row after row, in the schema's order. Appending here is far cheaper than writing arrays.
        self._cells: list[Any] = []
        self._has_steps = False
        self._returns: list[float] = []
        self._rotation = 2 * list(range(len(envs)))
        self._next_env = 0  # a partial round goes on from here, so that no environment is favoured
        for index, seed in enumerate(seeds):
            self._begin_episode(index, seed)

    def step(
        self, graph: ActingGraph | None, max_steps: int, must_pause: Callable[[], bool]
    ) -> int:
        """Steps each environment at most once, at random without a graph. Returns the count."""
        envs, acting, cells, steps = self._envs, self._acting, self._cells, 0
        actions, next_states = self._select_actions(graph)
        env_actions, stored_actions = self._action_space.decode(actions), actions.tolist()
        has_state = next_states.size > 0
        has_last_cells = has_state or self._has_masks or self._values is not None
        for index in self._rotation[self._next_env : self._next_env + min(max_steps, len(envs))]:
            steps += 1
            env, lane, action = envs[index], self._first_lane + index, stored_actions[index]
            step = env.step(env_actions[index])
            if has_state:
                acting.state[index] = next_states[index]
            cells += lane, env.episode_steps, action, step.reward, step.terminated, step.ended
            cells += step.observation
            if has_last_cells:
                cells += self._last_cells(index, step)
            if step.ended:
                self._end_episode(index)
            else:
                acting.observe(index, step.observation, step.mask, step.reward)
            if must_pause():
                break
        self._next_env, self._has_steps = (self._next_env + steps) % len(envs), True
        return steps

    def take_chunk(self) -> tuple[Chunk | None, list[float]]:
        """The rows since the last call, and the returns of the episodes that ended in them."""
        # The episodes' first rows are held back until there is a step. Sent alone, they would
        # close the open episodes in replay, and so change a resumed learner's next update.
        if not self._has_steps:
            return None, []
        cells, returns = self._cells, self._returns
        self._cells, self._returns, self._has_steps = [], [], False
        return Chunk.from_rows(columns_of(cells, self._schema)), returns

    def _select_actions(self, graph: ActingGraph | None) -> tuple[np.ndarray, np.ndarray]:
        """Each environment's encoded action, and the policy's state after that action."""
        acting, count = self._acting, len(self._envs)
        if graph is None:
            self._values = self._step_values.unknown if self._step_values else None
            return self._action_space.sample(self._rng, count, acting.mask), acting.state
        if acting.state.shape[1] != graph.state_size:  # the first step after the warm-up
            acting.state = np.zeros((count, graph.state_size), np.float32)
        actions, states, _, _ = output = acting.run(graph)
        require_finite(actions, states)
        if self._step_values:
            self._values = self._step_values.of(output)
        return actions, states

    def _end_episode(self, index: int) -> None:
        if not (env := self._envs[index]).game_goes_on:
            self._returns.append(env.episode_return)
        self._begin_episode(index, None)

    def _begin_episode(self, index: int, seed: int | None) -> None:
        time_step = self._envs[index].reset(seed)
        self.episode_draws[index] = self._rng.random(dtype=np.float32)
        self._acting.reset(index, time_step.observation, time_step.mask)
        self._cells += self._first_lane + index, 0, self._no_action, 0.0, False, False
        self._cells += time_step.observation + self._last_cells(index, time_step)

    def _last_cells(self, index: int, time_step: TimeStep) -> list[Any]:
        """A row's mask, state and values, if the run stores them."""
        cells = []
        if self._has_masks:  # a terminal step may come without a mask
            cells.append(self._all_legal if time_step.mask is None else time_step.mask)
        if self._core_state_size:  # the policy's state begins with the recurrent core's
            cells.append(self._acting.state[index, : self._core_state_size].copy())
        if self._values is not None:
            cells.append(self._values[index].tobytes())
        return cells


def require_finite(*policy_outputs: np.ndarray) -> None:
    for output in policy_outputs:
        if output.size and output.dtype.kind == "f" and not is_finite(output):
            raise FloatingPointError("the policy gave NaN or infinity; are observations huge?")
