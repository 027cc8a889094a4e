"""An island's six generators, each with seven levels of output: 117,649 combinations an hour.

Together they must meet the demand. A mask keeps each within two levels of where it was, and at
zero while it is broken.
"""

from functools import reduce

import gymnasium
import numpy as np
from gymnasium import spaces

from benchmarks.first_try.task import Task

LEVELS, RAMP = np.arange(7), 2
SIZES = np.array([12_000, 9000, 6000, 9000, 6000, 3000])  # kW
BURNS_GAS = np.array([True, True, True, False, False, False])  # the others burn oil
EFFICIENCIES = np.array([0.50, 0.42, 0.34, 0.45, 0.40, 0.33])
IDLING = 0.1  # a running generator also burns this share of its fuel at full output
OIL, TARIFF, SHORTFALL = 0.06, 0.20, 0.30  # EUR/kWh: of fuel, sold, and as a fine
BREAKS, MENDS = 0.02, 0.15  # chances in an hour
OUTPUTS = SIZES[:, None] * LEVELS / LEVELS[-1]  # kW, by generator and level
FUEL = (OUTPUTS + IDLING * SIZES[:, None] * (LEVELS > 0)) / EFFICIENCIES[:, None]


def fuel_costs(gas_price: float) -> np.ndarray:
    return FUEL * np.where(BURNS_GAS, gas_price, OIL)[:, None]


def takings(output: np.ndarray, demand: float) -> np.ndarray:
    """Output beyond the demand earns nothing."""
    return TARIFF * np.minimum(output, demand) - SHORTFALL * np.maximum(demand - output, 0)


def legal_levels(observation: dict) -> np.ndarray:
    is_near = abs(LEVELS - observation["levels"][:, None]) <= RAMP
    return np.where(observation["broken"][:, None], LEVELS == 0, is_near)


class PowerPlant(gymnasium.Env):
    def __init__(self) -> None:
        self.observation_space = spaces.Dict(
            demand_kw=spaces.Box(0, 45_000, (1,)),
            gas_price=spaces.Box(0.02, 0.12, (1,)),
            hour=spaces.Box(0, 23, (1,)),
            levels=spaces.Box(0, LEVELS[-1], SIZES.shape),
            broken=spaces.MultiBinary(len(SIZES)),
        )
        self.action_space = spaces.MultiDiscrete([len(LEVELS)] * len(SIZES))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self._hour, self._gas_price = 0, self.np_random.uniform(0.02, 0.12)
        self._mean_demand = self.np_random.uniform(12_000, 26_000)
        return self._observe(np.full(len(SIZES), 2), np.zeros(len(SIZES), bool))

    def step(self, action: np.ndarray) -> tuple:
        seen, chosen = self._seen, (np.arange(len(SIZES)), np.asarray(action))
        if not legal_levels(seen)[chosen].all():
            raise ValueError(f"the levels {action} are masked")
        fuel = fuel_costs(self._gas_price)[chosen].sum()
        profit = takings(OUTPUTS[chosen].sum(), seen["demand_kw"][0]) - fuel
        self._hour = (self._hour + 1) % 24
        draws = self.np_random.random(len(SIZES))
        broken = np.where(seen["broken"], draws > MENDS, draws < BREAKS)
        observation, info = self._observe(action, broken)
        return observation, float(profit), False, False, info

    def _observe(self, levels: np.ndarray, broken: np.ndarray) -> tuple[dict, dict]:
        usual = self._mean_demand * (1 - 0.5 * np.cos((self._hour - 3) * np.pi / 12))
        self._seen = {
            "demand_kw": np.float32([usual * self.np_random.uniform(0.92, 1.08)]),
            "gas_price": np.float32([self._gas_price]),
            "hour": np.float32([self._hour]),
            "levels": np.float32(levels),
            "broken": np.int8(broken),
        }
        return self._seen, {"action_mask": legal_levels(self._seen).ravel()}


def economic_dispatch(observation: dict) -> np.ndarray:
    """Tries every legal combination, and takes the one with the most profit in this hour."""
    options = [LEVELS[legal] for legal in legal_levels(observation)]

    def totals(table: np.ndarray) -> np.ndarray:
        return reduce(np.add.outer, map(np.take, table, options))

    profits = takings(totals(OUTPUTS), observation["demand_kw"][0])
    profits -= totals(fuel_costs(observation["gas_price"][0]))
    best = np.unravel_index(profits.argmax(), profits.shape)
    return np.array([levels[index] for levels, index in zip(options, best, strict=True)])


TASK = Task(
    env={"import": f"{__name__}:PowerPlant", "max_episode_steps": 48},
    env_steps=40_000,
    reference=economic_dispatch,
)
