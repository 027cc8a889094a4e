"""An office's heat pump, set every hour. Power is cheap at night, and comfort counts by day."""

from functools import cache

import gymnasium
import numpy as np
from gymnasium import spaces

from benchmarks.first_try.task import Task

STAGES = np.array([0, 6, 12, 18, 24])  # kW of heat
CAPACITY, LOSS, PEOPLE = 12.0, 0.6, 3.0  # kWh/K, kW/K, kW in office hours
COMFORT, COMPLAINTS = 21.0, 0.5  # °C, and EUR an office hour for each squared kelvin off it
DAY_PRICE, NIGHT_PRICE = 0.32, 0.18  # EUR/kWh
WEATHERS = np.arange(-4, 13)  # the day's mean outdoors, in °C
DRIFTS = np.array([-1, 0, 0, 0, 1])  # its equally likely changes in an hour


def daily_swing(hour: int) -> float:
    return 4 * np.cos((hour - 15) * np.pi / 12)


def heat(indoors: np.ndarray, weather: np.ndarray, hour: int, stage: np.ndarray) -> tuple:
    """The hour's cost, and the next temperature indoors."""
    outdoors, is_open = weather + daily_swing(hour), 8 <= hour < 18
    later = indoors + (STAGES[stage] + PEOPLE * is_open - LOSS * (indoors - outdoors)) / CAPACITY
    kwh = STAGES[stage] / (3 + 0.08 * outdoors)  # the pump is less efficient in the cold
    price = DAY_PRICE if 7 <= hour < 21 else NIGHT_PRICE
    return price * kwh + is_open * COMPLAINTS * (later - COMFORT) ** 2, later


class Office(gymnasium.Env):
    def __init__(self) -> None:
        # The temperatures indoors and outdoors, and the hour.
        self.observation_space = spaces.Box(np.float32([-10, -10, 0]), np.float32([60, 20, 23]))
        self.action_space = spaces.Discrete(len(STAGES))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self._indoors, self._hour = self.np_random.uniform(15, 21), 0
        self._weather = self.np_random.choice(WEATHERS)
        return self._observe(), {}

    def step(self, action: int) -> tuple:
        cost, self._indoors = heat(self._indoors, self._weather, self._hour, action)
        drift = DRIFTS[self.np_random.integers(len(DRIFTS))]
        self._weather = min(max(self._weather + drift, WEATHERS[0]), WEATHERS[-1])
        self._hour = (self._hour + 1) % 24
        return self._observe(), -float(cost), False, False, {}

    def _observe(self) -> np.ndarray:
        return np.float32([self._indoors, self._weather + daily_swing(self._hour), self._hour])


_INDOORS = np.linspace(5, 35, 301)


def _costs(indoors: np.ndarray, weather: int, hour: int, later_costs: np.ndarray) -> np.ndarray:
    """The cost from now on, with one more axis: the stages."""
    cost, later = heat(indoors[..., None], weather, hour, np.arange(len(STAGES)))
    return cost + np.interp(later, _INDOORS, later_costs[weather - WEATHERS[0]])


@cache
def _later_costs() -> np.ndarray:
    """By hour and weather, the long-run cost of ending it at each temperature: value iteration."""
    drifted = np.clip(np.arange(len(WEATHERS))[:, None] + DRIFTS, 0, len(WEATHERS) - 1)
    later = np.zeros((24, len(WEATHERS), len(_INDOORS)))
    for hour in list(reversed(range(24))) * 5:
        least = np.array([_costs(_INDOORS, x, hour, later[hour]).min(axis=1) for x in WEATHERS])
        later[hour - 1] = least[drifted].mean(axis=1)
    return later


def best_stage(observation: np.ndarray) -> int:
    indoors, outdoors, hour = observation
    weather = round(outdoors - daily_swing(hour))
    return int(_costs(np.asarray(indoors), weather, int(hour), _later_costs()[int(hour)]).argmin())


TASK = Task(
    env={"import": f"{__name__}:Office", "max_episode_steps": 120},
    env_steps=40_000,
    reference=best_stage,
    is_optimal=True,
    is_held_out=True,
)
