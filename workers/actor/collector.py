"""Steps a batch of environments, and writes down what happens as replay rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.policy.codec import is_finite
from replayforge.policy.graph import ActingGraph
from replayforge.policy.memory import Memory
from replayforge.workers.envs.checked import CheckedEnv, TimeStep
from replayforge.workers.replay.chunk import Chunk, Row, columns_of, row_schema


class Collector:
    def __init__(
        self,
        environment: EnvironmentSpec,
        envs: Sequence[CheckedEnv],
        seeds: Sequence[int],
        first_lane: int,
        core_state_size: int,
        rng: np.random.Generator,
    ) -> None:
        self._environment = environment
        self._envs = envs
        self._rng = rng
        self.episode_draws = np.zeros(len(envs), np.float32)
        self._first_lane = first_lane
        self._core_state_size = core_state_size
        self._memory = Memory(environment, len(envs), core_state_size)
        self._schema = row_schema(environment, core_state_size)
        action_shape, action_type = self._schema["action"]
        self._no_action = np.zeros(action_shape, action_type).tolist()
        self._has_masks = bool(environment.mask_source)
        self._every_action = np.ones(environment.actions.size, bool)
        self._rows: list[Row] = []
        self._has_steps = False
        self._returns: list[float] = []
        self._turns = 2 * list(range(len(envs)))
        self._turn = 0  # the environment that steps next, so that part rounds favour none
        self._start(seeds)

    def step(
        self,
        graph: ActingGraph | None,
        most_steps: int,
        must_pause: Callable[[], bool],
    ) -> int:
        """Steps each environment once at most, at random without a graph. Returns how many."""
        actions, states = self._decide(graph)
        count = len(self._envs)
        turns = self._turns[self._turn : self._turn + min(most_steps, count)]
        done = self._step_each(turns, actions, states, must_pause)
        self._turn, self._has_steps = (self._turn + done) % count, True
        return done

    def take_chunk(self) -> tuple[Chunk | None, list[float]]:
        """The rows since the last call, and the returns of the episodes that ended in them."""
        # First rows wait for a step. Alone they would change replay before a resumed learner's
        # next update, by ending the episodes that were open.
        if not self._has_steps:
            return None, []
        chunk, returns = self._pack(), self._returns
        self._rows, self._returns, self._has_steps = [], [], False
        return chunk, returns

    def _start(self, seeds: Sequence[int]) -> None:
        for index, seed in enumerate(seeds):
            self._begin_episode(index, seed)

    def _pack(self) -> Chunk:
        return Chunk.from_rows(columns_of(self._rows, self._schema))

    def _step_each(
        self,
        turns: list[int],
        actions: np.ndarray,
        states: np.ndarray,
        must_pause: Callable[[], bool],
    ) -> int:
        memory, done = self._memory, 0
        env_actions, stored_actions = self._environment.actions.decode(actions), actions.tolist()
        for index in turns:
            done += 1
            time_step = self._envs[index].step(env_actions[index])
            memory.advance(index, time_step.observation, time_step.mask, time_step.reward)
            if states.size:
                memory.state[index] = states[index]
            self._record(index, time_step, stored_actions[index])
            if time_step.ended:
                self._end_episode(index)
            if must_pause():
                break
        return done

    def _decide(self, graph: ActingGraph | None) -> tuple[np.ndarray, np.ndarray]:
        """Each environment's action, and its state after it."""
        memory = self._memory
        if graph is None:
            return self._environment.actions.sample(
                self._rng, len(self._envs), memory.mask
            ), memory.state
        if memory.state.shape[1] != graph.state_size:  # the first step after the warm-up
            memory.state = np.zeros((len(self._envs), graph.state_size), np.float32)
        actions, states, _, _ = memory.decide(graph)
        if not (is_finite(actions) and is_finite(states)):
            raise FloatingPointError("the policy gave NaN or infinity; are observations huge?")
        return actions, states

    def _end_episode(self, index: int) -> None:
        if not (env := self._envs[index]).game_goes_on:
            self._returns.append(env.episode_return)
        self._begin_episode(index, None)

    def _begin_episode(self, index: int, seed: int | None) -> None:
        time_step = self._envs[index].reset(seed)
        self.episode_draws[index] = self._rng.random(dtype=np.float32)
        self._memory.begin(index, time_step.observation, time_step.mask)
        self._record(index, time_step, self._no_action)

    def _record(self, index: int, time_step: TimeStep, action: Any) -> None:
        """Rows stay Python values until a chunk is packed: writing to arrays costs far more."""
        lane, position = self._first_lane + index, self._envs[index].episode_steps
        row = [lane, position, action, time_step.reward, time_step.terminated, time_step.ended]
        row += time_step.observation
        if self._has_masks:  # a terminal row may have none
            row.append(self._every_action if time_step.mask is None else time_step.mask)
        if self._core_state_size:  # the core's state leads the policy's
            row.append(self._memory.state[index, : self._core_state_size].copy())
        self._rows.append(row)
