"""A 30-tonne lorry on a hilly road. Every four seconds its driver picks a gear and a pedal."""

from functools import cache

import gymnasium
import numpy as np
from gymnasium import spaces

from benchmarks.first_try.task import Task

MASS, TORQUE, BRAKES, SECONDS, TOP_SPEED = 30_000, 2200, 40_000, 4, 110  # kg, Nm, N, s, km/h
GEARS = np.array([75, 45, 28, 18])  # rpm for each km/h
SLOPES, LIMITS = np.array([-4, 0, 3, 6]), np.array([30, 50, 80])  # %, km/h
CHANGE = 0.1  # the chance, in a step, that the slope and the limit are drawn anew
FREIGHT, DIESEL = 3.0, 0.35  # EUR for a kilometre, and for a kWh of the engine's work
SPEEDING, OVERREVVING = 0.01, 1e-4  # EUR a step: for each km/h too fast, and each rpm over 2,200


def drive(speed: np.ndarray, slope: np.ndarray, limit: np.ndarray, gear: int, pedal: np.ndarray):
    """The step's profit, and the next speed. The pedal brakes below 0%, and pulls above."""
    rpm = np.maximum(speed * GEARS[gear], 600)  # below that, the clutch slips
    available = TORQUE * np.maximum(1 - ((rpm - 1400) / 1100) ** 2, 0)
    torque = available * np.maximum(pedal, 0) / 100
    force = torque * GEARS[gear] * 3.6 * np.pi / 30 + BRAKES * np.minimum(pedal, 0) / 100
    force = force - MASS * 9.81 * (slope / 100 + 0.007) - 3.5 * (speed / 3.6) ** 2
    later = np.clip(speed + 3.6 * SECONDS * force / MASS, 0, TOP_SPEED)
    kwh = (torque + 0.1 * rpm) * rpm * np.pi / 30 * SECONDS / 3.6e6  # friction grows with rpm
    wear = SPEEDING * np.maximum(later - limit, 0) + OVERREVVING * np.maximum(rpm - 2200, 0)
    return FREIGHT * (speed + later) / 2 * SECONDS / 3600 - DIESEL * kwh - wear, later


class Lorry(gymnasium.Env):
    def __init__(self) -> None:
        # The speed, the slope and the speed limit.
        self.observation_space = spaces.Box(np.float32([0, -4, 30]), np.float32([TOP_SPEED, 6, 80]))
        self.action_space = spaces.Dict(
            gear=spaces.Discrete(len(GEARS)), pedal=spaces.Box(-100, 100, (1,))
        )

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self._speed, self._road = self.np_random.uniform(0, 50), self._new_road()
        return np.float32([self._speed, *self._road]), {}

    def step(self, action: dict) -> tuple:
        profit, self._speed = drive(self._speed, *self._road, action["gear"], action["pedal"][0])
        if self.np_random.random() < CHANGE:
            self._road = self._new_road()
        return np.float32([self._speed, *self._road]), float(profit), False, False, {}

    def _new_road(self) -> tuple:
        return self.np_random.choice(SLOPES), self.np_random.choice(LIMITS)


_SPEEDS, _PEDALS = np.arange(TOP_SPEED + 1.0), np.arange(-100, 101, 5.0)
_ROADS = [(slope, limit) for slope in SLOPES for limit in LIMITS]


def _outcomes(speed: np.ndarray, road: tuple) -> tuple:
    """`drive`, with two more axes: the gears and the pedals."""
    return drive(speed[..., None, None], *road, np.arange(len(GEARS))[:, None], _PEDALS)


@cache
def _values() -> dict[tuple, np.ndarray]:
    """By road, the long-run value of ending a step at each whole speed: value iteration."""
    outcomes = [_outcomes(_SPEEDS, road) for road in _ROADS]
    values = np.zeros((len(_ROADS), len(_SPEEDS)))
    for _ in range(60):
        best = np.array(
            [
                (profit + np.interp(later, _SPEEDS, value)).max(axis=(1, 2))
                for (profit, later), value in zip(outcomes, values, strict=True)
            ]
        )
        values = (1 - CHANGE) * best + CHANGE * best.mean(axis=0)
    return dict(zip(_ROADS, values, strict=True))


def best_action(observation: np.ndarray) -> dict:
    road = tuple(observation[1:].astype(int))
    profit, later = _outcomes(np.asarray(observation[0]), road)
    values = profit + np.interp(later, _SPEEDS, _values()[road])
    gear, pedal = np.unravel_index(values.argmax(), values.shape)
    return {"gear": gear, "pedal": np.float32([_PEDALS[pedal]])}


TASK = Task(
    env={"import": f"{__name__}:Lorry", "max_episode_steps": 100},
    env_steps=60_000,
    reference=best_action,
    is_optimal=True,
)
