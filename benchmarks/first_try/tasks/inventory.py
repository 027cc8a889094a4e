"""A wholesaler's cold store. Pallets ordered one morning are on sale the next."""

from functools import cache

import gymnasium
import numpy as np
from gymnasium import spaces

from benchmarks.first_try.task import Task

ROOM, PALLET, MOST_PALLETS = 320, 40, 6  # cases, cases, pallets on a lorry
DEMAND = np.array([40, 45, 50, 90, 190, 230, 30])  # the mean in cases, by weekday
SPREAD = 0.5  # a day's demand is uniform, within this share of the mean
PRICE, COST, COOLING, DELIVERY = 31.0, 22.0, 2.5, 240.0  # EUR: a case, a case, a night, a lorry


def demands(weekday: int) -> np.ndarray:
    mean = DEMAND[weekday]
    return np.arange(round(mean * (1 - SPREAD)), round(mean * (1 + SPREAD)) + 1)


def trade(stock: np.ndarray, pallets: np.ndarray, demand: np.ndarray) -> tuple:
    """The day's profit, and the next day's stock. What finds no room is sent back."""
    sold = np.minimum(stock, demand)
    bought = np.minimum(PALLET * pallets, ROOM - stock + sold)
    costs = COOLING * (stock - sold) + COST * bought + DELIVERY * (pallets > 0)
    return PRICE * sold - costs, stock - sold + bought


class ColdStore(gymnasium.Env):
    def __init__(self) -> None:
        self.observation_space = spaces.Dict(
            cases=spaces.Box(0, ROOM, (1,)), weekday=spaces.Discrete(7)
        )
        self.action_space = spaces.Discrete(MOST_PALLETS + 1)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self._stock, self._weekday = int(self.np_random.integers(100)), 0
        return self._observe(), {}

    def step(self, action: int) -> tuple:
        demand = self.np_random.choice(demands(self._weekday))
        profit, self._stock = trade(self._stock, action, demand)
        self._weekday = (self._weekday + 1) % 7
        return self._observe(), float(profit), False, False, {}

    def _observe(self) -> dict:
        return {"cases": np.float32([self._stock]), "weekday": self._weekday}


@cache
def best_orders() -> np.ndarray:
    """By weekday and stock, the orders with the most profit in the long run: value iteration."""
    stock, pallets = np.arange(ROOM + 1)[:, None, None], np.arange(MOST_PALLETS + 1)[:, None]
    days = [trade(stock, pallets, demands(weekday)) for weekday in range(7)]
    values, orders = np.zeros(ROOM + 1), np.zeros((7, ROOM + 1), int)
    for day in reversed(range(7 * 12)):
        profit, left = days[day % 7]
        action_values = (profit + values[left]).mean(axis=2)
        values, orders[day % 7] = action_values.max(axis=1), action_values.argmax(axis=1)
    return orders


TASK = Task(
    env={"import": f"{__name__}:ColdStore", "max_episode_steps": 56},
    env_steps=30_000,
    reference=lambda observation: best_orders()[
        observation["weekday"], int(observation["cases"][0])
    ],
    is_optimal=True,
)
