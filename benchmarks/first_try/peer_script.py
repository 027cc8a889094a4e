"""Trains Stable-Baselines3's defaults with VecNormalize. Runs in the peer's environment.

Reads JSON settings from its argument, and prints the last policy's score.
"""

import json
import sys
from typing import Any

import gymnasium
import stable_baselines3
import torch
from gymnasium import spaces
from gymnasium.wrappers import FlattenObservation
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from benchmarks.first_try.scoring import Turn, nearest_legal, score
from benchmarks.first_try.tasks import TASKS


class LegalActions(gymnasium.Wrapper):
    def reset(self, **kwargs: Any) -> tuple:
        observation, self._info = self.env.reset(**kwargs)
        return observation, self._info

    def step(self, action: Any) -> tuple:
        legal = nearest_legal(self.action_space, action, self._info.get("action_mask"))
        *results, self._info = self.env.step(legal)
        return *results, self._info


def main(task_name: str, algorithm: str, seed: int) -> None:
    torch.set_num_threads(1)
    task = TASKS[task_name]
    env = task.make_env()
    normalized = VecNormalize(DummyVecEnv([lambda: FlattenObservation(LegalActions(env))]))
    model = getattr(stable_baselines3, algorithm)("MlpPolicy", normalized, seed=seed, device="cpu")
    model.learn(task.env_steps)

    def act(turn: Turn) -> Any:
        flat = spaces.flatten(env.observation_space, turn.observation)
        action, _ = model.predict(normalized.normalize_obs(flat), deterministic=True)
        return nearest_legal(env.action_space, action[()], turn.mask)

    print(json.dumps({"agent": algorithm, "score": score(task, act)}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
