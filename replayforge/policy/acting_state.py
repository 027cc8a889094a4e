"""What a policy carries from one step of an episode to the next, for a batch of episodes."""

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.policy.graph import ActingGraph, Decision


class Memory:
    def __init__(self, environment: EnvironmentSpec, batch_size: int, state_size: int) -> None:
        self.frames = [
            np.zeros((batch_size, environment.frame_stack, *leaf.shape), leaf.dtype)
            for leaf in environment.observations
        ]
        self._newest_frames = [(index, stack[:, -1]) for index, stack in enumerate(self.frames)]
        self._is_stacked = environment.frame_stack > 1
        self.mask = np.ones((batch_size, environment.actions.size), bool)
        self.reward = np.zeros(batch_size, np.float32)
        self.state = np.zeros((batch_size, state_size), np.float32)

    def begin(self, row: int, observation: list[np.ndarray], mask: np.ndarray | None) -> None:
        """The first observation fills the whole stack."""
        for stack, leaf in zip(self.frames, observation, strict=True):
            stack[row] = leaf
        self.mask[row] = True if mask is None else mask
        self.reward[row] = 0
        self.state[row] = 0

    def advance(
        self, row: int, observation: list[np.ndarray], mask: np.ndarray | None, reward: float
    ) -> None:
        if self._is_stacked:
            for stack in self.frames:
                stack[row, :-1] = stack[row, 1:]
        for index, newest in self._newest_frames:
            newest[row] = observation[index]
        if mask is not None:  # an episode has masks throughout, or none
            self.mask[row] = mask
        self.reward[row] = reward

    def decide(self, graph: ActingGraph) -> Decision:
        """The caller copies `Decision.state` back for the rows that take their action."""
        return graph(self.frames, self.mask, self.reward, self.state)
