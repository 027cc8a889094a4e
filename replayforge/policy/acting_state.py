"""What a policy carries from one step of an episode to the next, for a batch of episodes."""

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.policy.graph import ActingGraph, PolicyOutput


class ActingState:
    """Row `i` of each attribute belongs to episode `i`. Observations come encoded, as bytes."""

    def __init__(self, environment: EnvironmentSpec, batch_size: int, state_size: int) -> None:
        self._frame_stack = environment.frame_stack
        self._layouts = [
            ((batch_size, environment.frame_stack, *leaf.shape), np.dtype(leaf.dtype))
            for leaf in environment.observations
        ]
        self.frames: list[list[bytes]] = [[]] * batch_size  # each leaf's stack, oldest first
        self.mask = np.ones((batch_size, environment.actions.mask_size), bool)
        self.reward = [0.0] * batch_size
        self.state = np.zeros((batch_size, state_size), np.float32)

    def reset(self, row: int, observation: list[bytes], mask: np.ndarray | None) -> None:
        """Begins an episode. Its first observation fills the whole frame stack."""
        self.frames[row] = [frame * self._frame_stack for frame in observation]
        self.mask[row] = True if mask is None else mask
        self.reward[row] = 0.0
        self.state[row] = 0

    def observe(
        self, row: int, observation: list[bytes], mask: np.ndarray | None, reward: float
    ) -> None:
        if self._frame_stack > 1:
            observation = list(map(_push_frame, self.frames[row], observation))
        self.frames[row] = observation
        if mask is not None:  # an episode has masks throughout, or none
            self.mask[row] = mask
        self.reward[row] = reward

    def run(self, graph: ActingGraph) -> PolicyOutput:
        """The caller copies the output's `state` back, for the rows that take their action."""
        stacks_by_leaf = zip(*self.frames, strict=True)
        frames = [
            np.ndarray(shape, dtype, bytearray().join(stacks))
            for (shape, dtype), stacks in zip(self._layouts, stacks_by_leaf, strict=True)
        ]
        return graph(frames, self.mask, self.reward, self.state)


def _push_frame(stack: bytes, frame: bytes) -> bytes:
    return stack[len(frame) :] + frame
