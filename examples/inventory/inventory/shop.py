"""A shop that orders each evening what arrives a day later, with a rush at weekends."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

Observation = dict[str, Any]
_DEMAND = (1.0, 1.0, 1.0, 1.0, 2.0, 6.0, 4.0)  # the mean, by weekday
_PRICE, _COST, _STORAGE = 2.0, 1.0, 0.2  # per item


class Shop(gymnasium.Env):
    """An action is the size of an order. One that might not fit on the shelves is masked."""

    def __init__(self, shelves: int = 12, largest_order: int = 8) -> None:
        self._shelves = shelves
        self._orders = np.arange(largest_order + 1)
        self.action_space = spaces.Discrete(largest_order + 1)
        self.observation_space = spaces.Dict(
            items=spaces.Box(0, shelves, (2,)),  # in stock, and on their way
            weekday=spaces.Discrete(7),
        )

    def reset(
        self, *, seed: int | None = None, options: dict | None = None
    ) -> tuple[Observation, dict]:
        super().reset(seed=seed)
        self._stock = self._ordered = self._weekday = 0
        return self._look()

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict]:
        if not self._mask()[action]:
            raise ValueError(f"an order of {action} might not fit on the shelves")
        sold = min(self._stock, self.np_random.poisson(_DEMAND[self._weekday]))
        profit = _PRICE * sold - _COST * action - _STORAGE * (self._stock - sold)
        self._stock, self._ordered = self._stock - sold + self._ordered, int(action)
        self._weekday = (self._weekday + 1) % 7
        observation, info = self._look()
        return observation, float(profit), False, False, info

    def _mask(self) -> np.ndarray:
        return self._stock + self._ordered + self._orders <= self._shelves

    def _look(self) -> tuple[Observation, dict]:
        items = np.array([self._stock, self._ordered], np.float32)
        return {"items": items, "weekday": self._weekday}, {"action_mask": self._mask()}


class DeliveryFee(gymnasium.Wrapper):
    """Charges for each order, whatever its size."""

    def __init__(self, env: gymnasium.Env, fee: float) -> None:
        super().__init__(env)
        self._fee = fee

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict]:
        observation, profit, terminated, truncated, info = self.env.step(action)
        return observation, float(profit) - self._fee * (action > 0), terminated, truncated, info
