"""An environment with numbers in its `info`, and conditions that can be held out."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Shop(gymnasium.Env):
    """Each day shows a demand of 0 to 2. An order that meets it pays 1, and costs `price` each."""

    observation_space = spaces.Box(0, 2, (1,))

    def __init__(self, price=1.0, days=4, options=3, always_pays=None, breaks_on=None):
        self.action_space = spaces.Discrete(options)
        self._price, self._days = price, days
        self._always_pays, self._breaks_on = always_pays, breaks_on

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._day = 0
        return self._observe(), {"cost": 1000}

    def step(self, action):
        if action == self._breaks_on:
            raise RuntimeError("the shelf broke")
        self._day += 1
        wanted = self._demand if self._always_pays is None else self._always_pays
        is_over = self._day == self._days
        info = {
            "cost": np.float32(self._price * action),
            "note": "open",
            "books": {"days": self._day},
        }
        if is_over:
            info["price (€)"] = np.array([self._price])
        return self._observe(), float(action == wanted), False, is_over, info

    def _observe(self):
        self._demand = int(self.np_random.integers(3))
        return np.float32([self._demand])


gymnasium.register("Shop-v0", Shop)
