"""The interface of environments that step together."""

from typing import NamedTuple, Protocol

import numpy as np


class TimeSteps(NamedTuple):
    """A checked result for each environment, along the first axis. The arrays never change."""

    position: np.ndarray  # steps since the episode began, so 0 marks a reset
    observation: list[np.ndarray]  # encoded: one array for each leaf
    mask: np.ndarray | None
    reward: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray  # terminated or truncated
    game_over: np.ndarray  # ended, and not just by a lost life
    game_return: np.ndarray  # the sum of the rewards since the game began


class VectorEnvs(Protocol):
    def reset(self) -> TimeSteps:
        """Begins the first episodes. Call it once."""

    def step(self, actions: np.ndarray) -> TimeSteps:
        """Takes encoded actions. An environment whose episode has ended resets instead."""

    def close(self) -> None: ...
