"""An environment, and a user's own parts, for the runs whose memory is measured."""

from typing import Any

import gymnasium
import numpy as np


class Noise(gymnasium.Env):
    """Random images, which do not compress."""

    def __init__(self, shape: list[int], continuous: bool = False) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 255, tuple(shape), np.uint8)
        self.action_space = (
            gymnasium.spaces.Box(-1, 1, (4,)) if continuous else gymnasium.spaces.Discrete(18)
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self._image(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        return self._image(), self.np_random.random(), False, False, {}

    def _image(self) -> np.ndarray:
        return self.np_random.integers(256, size=self.observation_space.shape, dtype=np.uint8)


def encoder(widths: list[int]) -> Any:
    import keras  # actors import this module too

    return keras.Sequential([keras.layers.Dense(width, "relu") for width in widths])


gymnasium.register("Noise-v0", Noise, max_episode_steps=50)
