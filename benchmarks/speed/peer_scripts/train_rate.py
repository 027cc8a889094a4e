"""Updates per second of Stable-Baselines3 or SBX. Runs in the peer's environment.

Reads JSON settings from its argument, and prints a rate for each of their `bursts`: the number of
steps that it collects before making the updates that they earn.
"""

import importlib
import json
import os
import sys
import time
from typing import Any

import gymnasium
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv

UNTIMED_BURSTS = 2  # these compile


class Stopwatch(BaseCallback):
    """Times whole rounds of collecting and training, and then ends the run."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds
        self._marks: list[tuple[float, int]] = []
        self.rate = 0.0

    def _on_rollout_start(self) -> None:
        if self.model._n_updates:
            self._marks.append((time.perf_counter(), self.model._n_updates))
        if len(self._marks) > UNTIMED_BURSTS:
            (start, before), (end, after) = self._marks[UNTIMED_BURSTS - 1], self._marks[-1]
            if end - start >= self._seconds:
                self.rate = (after - before) / (end - start)

    def _on_step(self) -> bool:
        return not self.rate


class MinAtarEncoder(BaseFeaturesExtractor):
    def __init__(self, space: gymnasium.spaces.Box) -> None:
        height, width, channels = space.shape
        super().__init__(space, features_dim=16 * (height - 2) * (width - 2))
        self._convolution = torch.nn.Conv2d(channels, 16, kernel_size=3)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self._convolution(images.permute(0, 3, 1, 2)).relu().flatten(1)


def rate(settings: dict[str, Any], burst: int) -> float:
    env_id, envs, batch_size = settings["env_id"], settings["envs"], settings["batch_size"]
    steps_per_update = batch_size // settings["samples_per_insert"]
    network: dict[str, Any] = {"net_arch": settings["hidden"]}
    options: dict[str, Any] = {}
    if env_id.startswith("MinAtar/"):
        network["features_extractor_class"] = MinAtarEncoder
    if settings["agent"] == "dqn":
        options["target_update_interval"] = 100 * steps_per_update
        options["exploration_initial_eps"] = options["exploration_final_eps"] = 0.05
    model = getattr(importlib.import_module(settings["library"]), settings["agent"].upper())(
        "MlpPolicy",
        DummyVecEnv([lambda: gymnasium.make(env_id, disable_env_checker=True)] * envs),
        policy_kwargs=network,
        batch_size=batch_size,
        learning_rate=settings["learning_rate"],
        learning_starts=settings["warmup_steps"],
        buffer_size=100_000,
        train_freq=burst // envs,
        gradient_steps=burst // steps_per_update,
        seed=settings["seed"],
        device="cpu",
        **options,
    )
    stopwatch = Stopwatch(settings["seconds"])
    model.learn(10**9, stopwatch, log_interval=None)
    return stopwatch.rate


def main(settings: dict[str, Any]) -> None:
    torch.set_num_threads(settings["threads"])
    os.environ["PJRT_NPROC"] = str(settings["threads"])  # the size of JAX's pool
    if settings["env_id"].startswith("MinAtar/"):
        importlib.import_module("minatar.gym").register_envs()
    print(json.dumps([rate(settings, burst) for burst in settings["bursts"]]))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
