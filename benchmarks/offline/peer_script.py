"""Trains d3rlpy as its `reproductions/offline/` scripts do. Runs in the peer's environment.

Reads JSON settings from its argument, and prints the last policy's score.
"""

import json
import sys
import time

import d3rlpy
import numpy as np
import torch
from d3rlpy.preprocessing import ReturnBasedRewardScaler, StandardObservationScaler

from benchmarks.first_try.scoring import score
from benchmarks.offline.method import TASK


def configuration(agent: str, updates: int) -> d3rlpy.base.LearnableConfig:
    """The scripts' other settings are the library's defaults."""
    if agent == "td3_bc":
        return d3rlpy.algos.TD3PlusBCConfig(observation_scaler=StandardObservationScaler())
    schedule = d3rlpy.optimizers.CosineAnnealingLRFactory(T_max=updates)
    return d3rlpy.algos.IQLConfig(
        actor_optim_factory=d3rlpy.optimizers.AdamFactory(lr_scheduler_factory=schedule),
        reward_scaler=ReturnBasedRewardScaler(multiplier=1000.0),
    )


def main(agent: str, path: str, seed: int, updates: int) -> None:
    torch.set_num_threads(1)
    d3rlpy.seed(seed)
    with np.load(path) as arrays:
        names = ("observations", "actions", "rewards", "terminations", "truncations")
        dataset = d3rlpy.dataset.MDPDataset(*(np.float32(arrays[name]) for name in names))
    algorithm = configuration(agent, updates).create(device="cpu:0")
    algorithm.fit(
        dataset,
        n_steps=updates,
        n_steps_per_epoch=updates,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
    )
    trained = time.monotonic()
    result = score(TASK, lambda turn: algorithm.predict(np.float32([turn.observation]))[0])
    print(json.dumps({"score": result, "scoring_seconds": time.monotonic() - trained}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
