"""Acts on the steps of outside episodes, with exploration, and records them as replay rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.policy.acting_state import ActingState
from replayforge.policy.graph import ActingGraph
from replayforge.protocol.steps import Step
from replayforge.workers.actor.step_values import StepValues
from replayforge.workers.external.server import OVERFLOW, mask_of
from replayforge.workers.replay.chunk import Chunk, columns_of, row_schema


@dataclass(slots=True)
class _Episode:
    rank: float  # its place on a ladder of exploration, in [0, 1]
    draw: float
    total_reward: float | None  # None if its start went to an earlier attempt of the actor
    frames: list[bytes] | None = None
    state: np.ndarray | None = None  # None stands for zeros
    action: Any = None  # the latest, encoded
    values: np.ndarray | None = None  # behind that action, if the run sends them
    position: int = 0
    # An episode takes a lane, and its first row is written, only once it has a step.
    lane: int | None = None
    first_cells: list[Any] | None = None


class ExternalCollector:
    """A `Responder`. It acts by `graph`, or at random without one."""

    def __init__(
        self,
        spec: ExperimentSpec,
        environment: EnvironmentSpec,
        first_lane: int,
        rng: np.random.Generator,
    ) -> None:
        self.graph: ActingGraph | None = None
        self.env_steps = 0  # the run's, for the schedule of exploration
        self.steps = 0  # since the last chunk
        self._environment, self._space, self._rng = environment, environment.actions, rng
        self._batch_size = spec.actors.envs
        self._core_state_size = spec.agent.network.core_state_size
        sends_values = spec.replay.actor_priorities
        self._schema = row_schema(environment, self._core_state_size, sends_values)
        self._step_values = StepValues(self._space, self._batch_size) if sends_values else None
        self._no_action = np.zeros(self._space.encoded_shape, self._space.encoded_dtype).tolist()
        self._acting = ActingState(environment, self._batch_size, 0)
        self._episodes: dict[str, _Episode] = {}
        self._free_lanes: list[int] = []
        self._next_lane = first_lane
        self._cells: list[Any] = []
        self._returns: list[float] = []

    def act(self, steps: Sequence[Step]) -> list[Any]:
        episodes = [self._episodes.get(step.episode) or self._begin(step) for step in steps]
        answers: list[Any] = [None] * len(steps)
        ongoing = []
        for index, (step, episode) in enumerate(zip(steps, episodes, strict=True)):
            if step.ended:
                self._record(episode, step)
                self._end(step.episode, is_counted=True)
            else:
                ongoing.append(index)
        for start in range(0, len(ongoing), self._batch_size):
            batch = ongoing[start : start + self._batch_size]
            actions = self._act_on_batch([(episodes[index], steps[index]) for index in batch])
            for index, action in zip(batch, actions, strict=True):
                answers[index] = action
        return answers

    def truncate(self, episode: str) -> None:
        """Replay closes a lane's episode when the next begins, so an empty one is written there."""
        if (found := self._episodes.get(episode)) is None:
            return
        if found.lane is not None and found.first_cells:
            self._cells += found.lane, 0, self._no_action, 0.0, False, True, *found.first_cells
        self._end(episode, is_counted=False)

    def take_chunk(self) -> tuple[Chunk | None, list[float]]:
        """The rows since the last call, and the returns of the episodes that ended in them."""
        cells, returns = self._cells, self._returns
        self._cells, self._returns, self.steps = [], [], 0
        return Chunk.from_rows(columns_of(cells, self._schema)) if cells else None, returns

    def _begin(self, step: Step) -> _Episode:
        rank, draw = self._rng.random(2).tolist()
        episode = self._episodes[step.episode] = _Episode(rank, draw, None if step.step else 0.0)
        return episode

    def _end(self, name: str, is_counted: bool) -> None:
        episode = self._episodes.pop(name)
        if episode.lane is not None:
            self._free_lanes.append(episode.lane)
            if is_counted and episode.total_reward is not None:
                self._returns.append(episode.total_reward)

    def _act_on_batch(self, batch: list[tuple[_Episode, Step]]) -> list[Any]:
        actions, states, values = self._select_actions(batch)
        is_finite = np.isfinite(actions).reshape(len(batch), -1).all(axis=1)
        is_finite &= np.isfinite(states).all(axis=1)
        actions[~is_finite] = 0
        answers = self._space.decode(actions)
        for row, ((episode, step), action) in enumerate(zip(batch, actions.tolist(), strict=True)):
            if not is_finite[row]:
                answers[row] = OVERFLOW
                continue
            self._record(episode, step)
            episode.frames, episode.action = self._acting.frames[row], action
            episode.state = states[row].copy() if states.size else None
            episode.values = None if values is None else values[row]
        return answers

    def _select_actions(
        self, batch: list[tuple[_Episode, Step]]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Each episode's encoded action, the policy's state after it, and any values to send."""
        acting, graph, count = self._acting, self.graph, len(batch)
        acting.state = np.zeros((self._batch_size, graph.state_size if graph else 0), np.float32)
        ranks, draws = np.zeros((2, self._batch_size), np.float32)
        for row, (episode, step) in enumerate(batch):
            mask = mask_of(step, self._space.mask_size)
            if episode.frames is None:
                acting.reset(row, step.observation, mask)
            else:
                acting.frames[row] = episode.frames
                acting.observe(row, step.observation, mask, step.reward)
            if graph and episode.state is not None:
                acting.state[row] = episode.state
            ranks[row], draws[row] = episode.rank, episode.draw
        if graph is None:
            actions = self._space.sample(self._rng, count, acting.mask[:count])
            return actions, acting.state[:count], None
        acting.frames[count:] = acting.frames[:1] * (self._batch_size - count)  # the graph's size
        graph.explore(self._rng, self.env_steps, ranks, draws)
        actions, states, _, _ = output = acting.run(graph)
        values = self._step_values.of(output) if self._step_values else None
        return actions[:count], states[:count], values

    def _record(self, episode: _Episode, step: Step) -> None:
        cells: list[Any] = [*step.observation]
        if self._environment.mask_source:
            cells.append(mask_of(step, self._space.mask_size))
        if size := self._core_state_size:  # the policy's state begins with the recurrent core's
            cells.append(
                np.zeros(size, np.float32) if episode.state is None else episode.state[:size]
            )
        if self._step_values:
            cells.append(self._step_values.unknown[0] if episode.values is None else episode.values)
        if episode.first_cells is None:
            episode.first_cells = cells
            return
        if episode.lane is None:
            episode.lane = self._take_lane()
            self._cells += episode.lane, 0, self._no_action, 0.0, False, False, *episode.first_cells
        episode.position += 1
        self.steps += 1
        if episode.total_reward is not None:
            episode.total_reward += step.reward
        self._cells += episode.lane, episode.position, episode.action, step.reward
        self._cells += step.terminated, step.ended, *cells

    def _take_lane(self) -> int:
        if self._free_lanes:
            return self._free_lanes.pop()
        self._next_lane += 1
        return self._next_lane - 1
