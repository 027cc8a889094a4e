"""Stable-Baselines3's DQN until it solves CartPole. Runs in the peer's environment.

Reads JSON settings from its argument, and prints the steps that it took and whether it solved it.
"""

import json
import sys
from typing import Any

import torch
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

# From hyperparams/dqn.yml of rl_zoo3 2.9.2
ZOO_STEPS = 50_000
ZOO_SETTINGS: dict[str, Any] = {
    "learning_rate": 2.3e-3,
    "batch_size": 64,
    "buffer_size": 100_000,
    "learning_starts": 1000,
    "gamma": 0.99,
    "target_update_interval": 10,
    "train_freq": 256,
    "gradient_steps": 128,
    "exploration_fraction": 0.16,
    "exploration_final_eps": 0.04,
    "policy_kwargs": {"net_arch": [256, 256]},
}


class StopWhenSolved(BaseCallback):
    """Replayforge's rule: the mean return must hold a second time, on fresh episodes."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        self._settings = settings
        # All episodes at once, which is the fastest way for it to play them.
        self._envs = make_vec_env("CartPole-v1", settings["episodes"], settings["seed"] + 10_000)
        self.is_solved = False

    def _on_step(self) -> bool:
        if self.num_timesteps % self._settings["every_env_steps"] == 0:
            self.is_solved = self._meets_target() and self._meets_target()
        return not self.is_solved

    def _meets_target(self) -> bool:
        mean, _ = evaluate_policy(self.model, self._envs, self._settings["episodes"])
        return bool(mean >= self._settings["mean_return"])


def main(settings: dict[str, Any]) -> None:
    torch.set_num_threads(settings["threads"])
    model = DQN("MlpPolicy", "CartPole-v1", seed=settings["seed"], device="cpu", **ZOO_SETTINGS)
    judge = StopWhenSolved(settings)
    model.learn(ZOO_STEPS, judge)
    print(json.dumps({"env_steps": model.num_timesteps, "is_solved": judge.is_solved}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
