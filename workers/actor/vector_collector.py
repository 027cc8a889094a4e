"""Records the steps of environments that step together, as whole arrays of replay rows."""

from collections.abc import Callable

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.policy.graph import ActingGraph, observation_input
from replayforge.workers.actor.collector import require_finite
from replayforge.workers.actor.step_values import StepValues
from replayforge.workers.envs.vector import TimeSteps, VectorEnvs
from replayforge.workers.replay.chunk import VALUES, Chunk, Columns, row_schema


class VectorCollector:
    """A round gives each environment one row: a step, or its next episode's first observation.

    A round cannot stop partway. Its steps beyond a grant are held, and count towards the next one.
    """

    def __init__(
        self,
        environment: EnvironmentSpec,
        envs: VectorEnvs,
        first_lane: int,
        core_state_size: int,
        rng: np.random.Generator,
        sends_values: bool = False,
    ) -> None:
        self._action_space = space = environment.actions
        self._envs, self._rng = envs, rng
        self._frame_stack, self._core_state_size = environment.frame_stack, core_state_size
        self._schema = row_schema(environment, core_state_size, sends_values)
        first = envs.reset()
        count = len(first.position)
        self.episode_draws = np.zeros(count, np.float32)  # one uniform number per episode
        self._lanes = np.arange(first_lane, first_lane + count)
        self._all_legal = np.ones((count, space.mask_size), bool)
        self._state = np.zeros((count, core_state_size), np.float32)
        self._frames = [x[:, None].repeat(self._frame_stack, axis=1) for x in first.observation]
        self._step_values = StepValues(space, count) if sends_values else None
        self._values = (
            self._step_values.unknown if self._step_values else None
        )  # the latest round's
        self._rounds: list[Columns] = []
        self._granted_steps = self._held_steps = 0  # the steps in `_rounds`, in this order
        self._record(first, np.zeros((count, *space.encoded_shape), space.encoded_dtype))

    def step(
        self, graph: ActingGraph | None, max_steps: int, must_pause: Callable[[], bool]
    ) -> int:
        """Takes held steps, or else a new round's, at random without a graph. Returns the count."""
        if not self._held_steps:
            actions, self._state = self._select_actions(graph)
            self._record(self._envs.step(actions), actions)
        steps = min(max_steps, self._held_steps)
        self._held_steps -= steps
        self._granted_steps += steps
        return steps

    def take_chunk(self) -> tuple[Chunk | None, list[float]]:
        """The rows since the last call, and the returns of the episodes that ended in them."""
        # The episodes' first rows are held back until there is a step. Sent alone, they would
        # close the open episodes in replay, and so change a resumed learner's next update.
        if not self._granted_steps:
            return None, []
        rounds, self._rounds = self._rounds, []
        rows = {name: np.concatenate([x[name] for x in rounds]) for name in rounds[0]}
        if self._held_steps:
            first_held = np.flatnonzero(rows["position"])[self._granted_steps]
            self._rounds.append({name: column[first_held:] for name, column in rows.items()})
            rows = {name: column[:first_held] for name, column in rows.items()}
        self._granted_steps = 0
        columns = {name: np.asarray(rows[name], dtype) for name, (_, dtype) in self._schema.items()}
        return Chunk.from_rows(columns), rows["game_return"][rows["game_over"]].tolist()

    def _select_actions(self, graph: ActingGraph | None) -> tuple[np.ndarray, np.ndarray]:
        """Each environment's encoded action, and the policy's state after that action.

        Both are zeros where the episode has ended, since that environment will reset.
        """
        latest, state, count = self._latest, self._state, len(self._lanes)
        mask = self._all_legal if latest.mask is None else latest.mask | latest.ended[:, None]
        if graph is None:
            actions = self._action_space.sample(self._rng, count, mask)
            self._values = self._step_values.unknown if self._step_values else None
        else:
            if state.shape[1] != graph.state_size:  # the first step after the warm-up
                state = np.zeros((count, graph.state_size), np.float32)
            actions, state, _, _ = output = graph(self._frames, mask, latest.reward, state)
            if self._step_values:
                self._values = self._step_values.of(output)
        if np.count_nonzero(latest.ended):
            actions, state = actions.copy(), state.copy()
            actions[latest.ended] = state[latest.ended] = 0
        require_finite(actions, state)
        return actions, state

    def _record(self, steps: TimeSteps, actions: np.ndarray) -> None:
        self._latest = steps
        (starts,) = (steps.position == 0).nonzero()
        self._held_steps = len(self._lanes) - len(starts)
        if len(starts):
            self.episode_draws[starts] = self._rng.random(len(starts), np.float32)
        rows = {
            "lane": self._lanes,
            "position": steps.position,
            "action": actions,
            "reward": steps.reward,
            "terminal": steps.terminated,
            "last": steps.ended,
            "game_over": steps.game_over,
            "game_return": steps.game_return,
        }
        for index, leaf in enumerate(steps.observation):
            rows[observation_input(index)] = leaf
            self._frames[index] = _push_frames(self._frames[index], leaf, starts)
        if steps.mask is not None:
            rows["action_mask"] = steps.mask
        if self._core_state_size:  # the policy's state begins with the recurrent core's
            rows["state"] = self._state[:, : self._core_state_size]
        if self._values is not None:
            rows[VALUES] = self._values
        self._rounds.append(rows)


def _push_frames(stacks: np.ndarray, frames: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Drops each stack's oldest frame. An episode's first frame fills its whole stack."""
    newest = frames[:, None]
    if stacks.shape[1] == 1:
        return newest
    stacks = np.concatenate([stacks[:, 1:], newest], axis=1)
    stacks[starts] = newest[starts]
    return stacks
