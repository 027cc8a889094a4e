"""Plays a task's fixed episodes. Every policy, ours or not, is scored by this one loop."""

from collections.abc import Callable
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from benchmarks.first_try.task import Task


class Turn(NamedTuple):
    observation: Any
    mask: np.ndarray | None  # flat, choice after choice
    reward: float | None  # None at an episode's start


class Yardstick(NamedTuple):
    random: float
    reference: float

    @classmethod
    def of(cls, task: Task) -> "Yardstick":
        return cls(random_score(task), score(task, lambda turn: task.reference(turn.observation)))

    def share(self, score: float) -> float:
        """The score's gain over random play, as a share of the reference's."""
        return (score - self.random) / (self.reference - self.random)


def score(task: Task, act: Callable[[Turn], Any]) -> float:
    returns = []
    with task.make_env() as env:
        for seed in range(task.episodes):
            (observation, info), reward = env.reset(seed=seed), None
            total, is_over = 0.0, False
            while not is_over:
                action = act(Turn(observation, info.get("action_mask"), reward))
                observation, reward, terminated, truncated, info = env.step(action)
                total, is_over = total + float(reward), terminated or truncated
            returns.append(total)
    return fmean(returns)


def random_score(task: Task) -> float:
    """Random play draws uniformly from the legal actions."""
    space = task.make_env().action_space
    space.seed(2**31)  # no episode's seed, whose draws would be the environment's own

    def act(turn: Turn) -> Any:
        if turn.mask is None:
            return space.sample()
        masks = _by_choice(space, turn.mask)
        return space.sample(masks[0] if isinstance(space, spaces.Discrete) else masks)

    return score(task, act)


def nearest_legal(space: spaces.Space, action: Any, mask: np.ndarray | None) -> Any:
    """For a policy that knows no masks: moves each masked choice to the nearest legal option."""
    if mask is None:
        return action
    options = map(np.flatnonzero, _by_choice(space, mask))
    pairs = zip(options, np.ravel(action), strict=True)
    return np.reshape([legal[abs(legal - wish).argmin()] for legal, wish in pairs], space.shape)[()]


def _by_choice(space: spaces.Space, mask: np.ndarray) -> tuple[np.ndarray, ...]:
    sizes = [space.n] if isinstance(space, spaces.Discrete) else space.nvec
    return tuple(np.split(np.asarray(mask, np.int8), np.cumsum(sizes)[:-1]))
