"""Stable-Baselines3's results, from runs in an environment of its own."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from gymnasium import spaces

from benchmarks.first_try.scoring import random_score
from benchmarks.first_try.tasks import TASKS
from benchmarks.saved_runs import Result, saved
from benchmarks.speed.peers import ROBOTICS, STABLE_BASELINES3


def algorithm_for(space: spaces.Space) -> str | None:
    if isinstance(space, spaces.Discrete):
        return "DQN"
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        return "PPO"
    is_continuous = isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)
    return "SAC" if is_continuous else None


def peer_results(name: str, seeds: list[int]) -> Iterator[tuple[int, Result]]:
    """Each seed with its result, or none if the peer cannot take the task's actions."""
    task = TASKS[name]
    algorithm = algorithm_for(task.make_env().action_space)
    if algorithm is None:
        return
    # Random play's score changes with the task's dynamics, and so outdates a saved result.
    learner = tuple(group for group in STABLE_BASELINES3.packages if group != ROBOTICS)
    key = f"{learner} {task.env_steps} {random_score(task):.6g}"

    def train(seed: int) -> Result:
        STABLE_BASELINES3.install()
        settings = {"task_name": name, "algorithm": algorithm, "seed": seed}
        return STABLE_BASELINES3.run_module("benchmarks.first_try.peer_script", settings)

    for seed in seeds:
        yield seed, saved(f"peers/{name}-{seed}", key, partial(train, seed))
