"""Stable-Baselines3's DQN on CartPole. Runs in the peer's own environment, and prints JSON."""

import json
import sys
import time

import torch
from stable_baselines3 import DQN


def main(settings: dict, threads: int) -> None:
    torch.set_num_threads(threads)
    model = DQN(
        "MlpPolicy",
        "CartPole-v1",
        policy_kwargs={"net_arch": settings["hidden"]},
        batch_size=settings["batch_size"],
        learning_rate=settings["learning_rate"],
        learning_starts=settings["warmup_steps"],
        buffer_size=100_000,
        target_update_interval=200,
        # Long bursts, as in the RL Zoo's CartPole settings, are its fastest way to this ratio.
        train_freq=256,
        gradient_steps=256 * settings["samples_per_insert"] // settings["batch_size"],
        seed=settings["seed"],
        device="cpu",
    )
    model.learn(settings["warmup_steps"])  # start-up is timed on neither side
    updates, started = model._n_updates, time.perf_counter()
    model.learn(settings["env_steps"] - model.num_timesteps, reset_num_timesteps=False)
    rate = (model._n_updates - updates) / (time.perf_counter() - started)
    print(json.dumps({"updates_per_second": rate}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), int(sys.argv[2]))
