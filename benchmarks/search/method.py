"""The tasks, the ranges that both sides try, and the seeds."""

import itertools
from typing import Any

from benchmarks.first_try.tasks import inventory, junction
from replayforge.api_schema.parsing.paths import with_value

Document = dict[str, Any]

TASKS = {"inventory": inventory.TASK.env, "junction": junction.TASK.env}
SEEDS = [0, 1, 2]  # one for each repeat
ENV_STEPS = 6000
GRID: dict[str, list[float]] = {
    "agent.learning_rate": [1e-4, 1e-3, 1e-2],
    "agent.n_step": [1, 3, 9],
    "agent.gamma": [0.8, 0.95, 0.99],
}
SPACE = {
    "agent.learning_rate": {"low": 1e-4, "high": 1e-2, "log": True},
    "agent.n_step": {"low": 1, "high": 9, "log": True},
    "agent.gamma": {"choices": GRID["agent.gamma"]},
}
SEARCH = {"trials": 11, "finalists": 2, "space": SPACE}
POINTS = [dict(zip(GRID, row, strict=True)) for row in itertools.product(*GRID.values())]


def search_seed(task: str, seed: int) -> int:
    """Each task has seeds of its own, or both would get the same random first trials."""
    return 10 * (1 + list(TASKS).index(task)) + seed


def finalist_seeds(seed: int) -> list[int]:
    return [1000 + seed]


def scoring_seeds(seed: int) -> list[int]:
    """The winners of both sides are compared on these, which had no part in choosing them."""
    return [2000 + 10 * seed + index for index in range(10)]


def spec(task: str, seed: int, values: Document) -> Document:
    document = {
        "seed": seed,
        "env": TASKS[task],
        "agent": {"type": "dqn", "network": {"hidden": [64, 64]}},
        "replay": {"warmup_steps": 300, "samples_per_insert": 16},
        "evaluation": {"every_env_steps": 600, "episodes": 8},
        "stop": {"env_steps": ENV_STEPS},
    }
    for path, value in values.items():
        document = with_value(document, path, value)
    return document
