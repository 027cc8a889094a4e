"""The datasets that examples and tasks name. `python -m benchmarks.datasets NAME` writes one as
NAME.npz, for `replayforge dataset upload`."""

import argparse
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from benchmarks.control_envs import CORNER
from replayforge.datasets.ingest import ingest
from replayforge.datasets.stored import StoredDataset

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
    """An episode with each controller."""
    env, steps = gymnasium.make(env_id), []
    for controller in controllers:
        (observation, _), ended = env.reset(seed=int(rng.integers(2**31))), False
        while not ended:
            action = controller(observation)
            steps.append((observation, action, *env.step(action)[:4]))
            observation, ended = steps[-1][2], any(steps[-1][4:])
    return dict(zip(_COLUMNS, map(np.array, zip(*steps, strict=True)), strict=True))


def cartpole_expert(rng: np.random.Generator) -> Arrays:
    """Ten episodes of a linear controller, with the rewards zeroed."""
    arrays = play("CartPole-v1", [lambda seen: int(seen @ [0.1, 0.5, 10, 2] > 0)] * 10, rng)
    return arrays | {"rewards": 0 * arrays["rewards"]}


def swing_up(seen: np.ndarray) -> np.ndarray:
    """Pumps energy in, and balances near the top. It returns about -150."""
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


def cliff_cautious(rng: np.random.Generator) -> Arrays:
    return play(
        "benchmarks.control_envs:Cliff-v0", [lambda _: rng.uniform(-0.3, 0.3, 1)] * 200, rng
    )


def point_examples(rng: np.random.Generator) -> Arrays:
    return {"observations": CORNER + rng.uniform(-0.1, 0.1, (100, 2))}


def point_demonstrations(rng: np.random.Generator) -> Arrays:
    def approach(seen: np.ndarray) -> np.ndarray:
        return np.clip(5 * (CORNER - seen) + rng.normal(0, 0.1, 2), -1, 1)

    return play("benchmarks.control_envs:Point-v0", [approach] * 10, rng)


DATASETS = {
    make.__name__.replace("_", "-"): make
    for make in (
        cartpole_expert,
        pendulum_mixed,
        cliff_cautious,
        point_examples,
        point_demonstrations,
    )
}


def store(arrays: Arrays, artifacts_url: str, dataset_id: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "data.npz"), **arrays)
        ingest(path, artifacts_url, dataset_id)


def provide(ids: Iterable[str], artifacts_url: str, seed: int) -> None:
    """Makes those of these datasets that are not there yet."""
    for name in ids:
        if name in DATASETS and not StoredDataset(artifacts_url, name).exists():
            store(DATASETS[name](np.random.default_rng(seed)), artifacts_url, name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=DATASETS)
    name = parser.parse_args().name
    np.savez(f"{name}.npz", **DATASETS[name](np.random.default_rng(0)))
