"""Steps a batch of environments, and writes down what happens as replay rows."""

from collections.abc import Callable, Sequence

import numpy as np

from replayforge._api_schema.environment import Environment
from replayforge._policy.codec import decode_actions
from replayforge._policy.graph import ActingGraph, observation_input
from replayforge._policy.memory import Memory
from replayforge._workers.envs.checked import Arrival, CheckedEnv, random_actions
from replayforge._workers.replay.chunk import Chunk, allocate, row_schema


class Collector:
    def __init__(
        self,
        environment: Environment,
        envs: Sequence[CheckedEnv],
        seeds: Sequence[int],
        first_lane: int,
        core_state_size: int,
        max_steps: int,
        rng: np.random.Generator,
    ) -> None:
        """`take_chunk` must be called at least every `max_steps` steps."""
        self._environment = environment
        self._envs = envs
        self._rng = rng
        self.episode_draws = np.zeros(len(envs), np.float32)
        self._first_lane = first_lane
        self._core_state_size = core_state_size
        self._memory = Memory(environment, len(envs), core_state_size)
        self._rows = allocate(row_schema(environment, core_state_size), 2 * max_steps + len(envs))
        self._frames = [self._rows[observation_input(i)] for i in range(len(self._memory.frames))]
        self._row_count = 0
        self._returns: list[float] = []
        self._turn = 0  # the environment that steps next, so that part rounds favour none
        for index, seed in enumerate(seeds):
            self._begin_episode(index, seed)

    def step(
        self,
        graph: ActingGraph | None,
        most_steps: int,
        must_pause: Callable[[], bool],
    ) -> int:
        """Steps each environment once at most, at random without a graph. Returns how many."""
        memory = self._memory
        if graph is None:
            actions, states = (
                random_actions(self._environment, memory.mask, self._rng),
                memory.state,
            )
        else:
            if memory.state.shape[1] != graph.state_size:  # the first step after the warm-up
                memory.state = np.zeros((len(self._envs), graph.state_size), np.float32)
            actions, states, _, _ = memory.decide(graph)
            if not (np.isfinite(actions).all() and np.isfinite(states).all()):
                raise FloatingPointError("the policy gave NaN or infinity; are observations huge?")
        env_actions = decode_actions(self._environment, actions)
        done = 0
        while done < min(most_steps, len(self._envs)):
            done += 1
            index, self._turn = self._turn, (self._turn + 1) % len(self._envs)
            env = self._envs[index]
            arrival = env.step(env_actions[index])
            memory.advance(index, arrival.observation, arrival.mask, arrival.reward)
            memory.state[index] = states[index]
            self._record(index, arrival, actions[index])
            if arrival.ended:
                self._returns.append(env.episode_return)
                self._begin_episode(index, None)
            if must_pause():
                break
        return done

    def take_chunk(self) -> tuple[Chunk | None, list[float]]:
        """The rows since the last call, and the returns of the episodes that ended in them."""
        count, returns = self._row_count, self._returns
        # First rows wait for a step. Alone they would change replay before a resumed learner's
        # next update, by ending the episodes that were open.
        if not self._rows["position"][:count].any():
            return None, []
        self._row_count, self._returns = 0, []
        return Chunk.from_rows({name: rows[:count] for name, rows in self._rows.items()}), returns

    def _begin_episode(self, index: int, seed: int | None) -> None:
        arrival = self._envs[index].reset(seed)
        self.episode_draws[index] = self._rng.random(dtype=np.float32)
        self._memory.begin(index, arrival.observation, arrival.mask)
        self._record(index, arrival, 0)

    def _record(self, index: int, arrival: Arrival, action: np.ndarray | int) -> None:
        rows, row = self._rows, self._row_count
        self._row_count += 1
        rows["lane"][row] = self._first_lane + index
        rows["position"][row] = self._envs[index].episode_steps
        rows["action"][row] = action
        rows["reward"][row] = arrival.reward
        rows["terminal"][row] = arrival.terminated
        rows["last"][row] = arrival.ended
        for column, leaf in zip(self._frames, arrival.observation, strict=True):
            column[row] = leaf
        if "action_mask" in rows:
            rows["action_mask"][row] = self._memory.mask[index]
        if self._core_state_size:  # the core's state leads the policy's
            rows["state"][row] = self._memory.state[index, : self._core_state_size]
