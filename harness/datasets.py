"""Records datasets with scripted controllers, and stores them as an upload would."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from replayforge.datasets.ingest import ingest

Arrays = dict[str, np.ndarray]
Controller = Callable[[Any], Any]
_COLUMNS = (
    "observations",
    "actions",
    "next_observations",
    "rewards",
    "terminations",
    "truncations",
)


def play(env_id: str, controllers: Iterable[Controller], rng: np.random.Generator) -> Arrays:
    """Plays one episode with each controller, and returns the steps as the arrays of an .npz."""
    env, steps = gymnasium.make(env_id), []
    for controller in controllers:
        (observation, _), ended = env.reset(seed=int(rng.integers(2**31))), False
        while not ended:
            action = controller(observation)
            steps.append((observation, action, *env.step(action)[:4]))
            observation, ended = steps[-1][2], any(steps[-1][4:])
    return dict(zip(_COLUMNS, map(np.array, zip(*steps, strict=True)), strict=True))


def swing_up(seen: np.ndarray) -> np.ndarray:
    """A Pendulum controller that pumps energy in, and balances at the top. Returns about -150."""
    cosine, sine, speed = seen
    if cosine > 0.85:
        return np.clip([-10 * np.arctan2(sine, cosine) - 2 * speed], -2, 2)
    shortfall = 15 * (1 - cosine) - speed**2 / 2
    return np.clip([np.copysign(1, speed) * shortfall], -2, 2)


def pendulum_mixed(rng: np.random.Generator) -> Arrays:
    """70 random episodes, and 30 of a noisy controller whose actions often lie on a bound."""

    def noisy(seen: np.ndarray) -> np.ndarray:
        return np.clip(swing_up(seen) + rng.normal(0, 0.5, 1), -2, 2)

    return play("Pendulum-v1", [lambda _: rng.uniform(-2, 2, 1)] * 70 + [noisy] * 30, rng)


def store(arrays: Arrays, artifacts_url: str, dataset_id: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "data.npz"), **arrays)
        ingest(path, artifacts_url, dataset_id)
