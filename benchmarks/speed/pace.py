"""A wrapper that makes an environment slow, and its run light."""

import time
from typing import Any

import gymnasium


class Paced(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, seconds_per_step: float) -> None:
        super().__init__(env)
        self._seconds = seconds_per_step

    def step(self, action: Any) -> Any:
        time.sleep(self._seconds)
        return self.env.step(action)
