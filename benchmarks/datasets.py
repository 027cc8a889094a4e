"""The datasets that examples and tasks name. `python -m benchmarks.datasets NAME` writes one as
NAME.npz, for `replayforge dataset upload`."""

import argparse
from functools import partial
from typing import Any

import numpy as np

from benchmarks.control_envs import CORNER
from benchmarks.offline import logs
from harness.datasets import Arrays, pendulum_mixed, play, store
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.datasets.stored import StoredDataset


def cartpole_expert(rng: np.random.Generator) -> Arrays:
    """Ten episodes of a linear controller, with the rewards zeroed."""
    arrays = play("CartPole-v1", [lambda seen: int(seen @ [0.1, 0.5, 10, 2] > 0)] * 10, rng)
    return arrays | {"rewards": 0 * arrays["rewards"]}


def cliff_cautious(rng: np.random.Generator) -> Arrays:
    """200 episodes of small actions, none of which falls off the cliff."""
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
} | {f"{name}-log": partial(logs.log, name) for name in logs.RULES}


def provide(document: dict[str, Any], artifacts_url: str) -> None:
    """Stores the datasets that a spec names, unless they are already stored."""
    spec = ExperimentSpec.model_validate(document)
    for name in spec.data.ids().values():
        if not StoredDataset(artifacts_url, name).exists():
            store(DATASETS[name](np.random.default_rng(spec.seed)), artifacts_url, name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=DATASETS)
    name = parser.parse_args().name
    np.savez(f"{name}.npz", **DATASETS[name](np.random.default_rng(0)))
