"""A driverless forklift fetches a pallet from a bay. Its only reward is the fee at the dock."""

from functools import cache

import gymnasium
import numpy as np
from gymnasium import spaces

from benchmarks.first_try.task import Task

FLOOR = (  # racks (#), bays (B) and the dock (D)
    "B..B..B",
    ".##.##.",
    ".B...B.",
    ".##.##.",
    "...D...",
)
CELL, FEE = 2.5, 4.0  # metres, EUR
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))

Cell = tuple[int, int]


def _cells(signs: str) -> list[Cell]:
    return [(y, x) for y, row in enumerate(FLOOR) for x, sign in enumerate(row) if sign in signs]


AISLES, BAYS, (DOCK,) = _cells(".BD"), _cells("B"), _cells("D")


def moved(cell: Cell, action: int) -> Cell:
    ahead = (cell[0] + MOVES[action][0], cell[1] + MOVES[action][1])
    return ahead if ahead in AISLES else cell


class Forklift(gymnasium.Env):
    def __init__(self) -> None:
        metres = spaces.Box(0, CELL * np.float32([len(FLOOR), len(FLOOR[0])]))
        self.observation_space = spaces.Dict(position=metres, bay=metres, loaded=spaces.Discrete(2))
        self.action_space = spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        starts = _cells(".D")
        self._cell = starts[self.np_random.integers(len(starts))]
        self._bay, self._is_loaded = BAYS[self.np_random.integers(len(BAYS))], False
        return self._observe(), {}

    def step(self, action: int) -> tuple:
        self._cell = moved(self._cell, action)
        self._is_loaded |= self._cell == self._bay
        is_delivered = self._is_loaded and self._cell == DOCK
        return self._observe(), FEE * is_delivered, is_delivered, False, {}

    def _observe(self) -> dict:
        position, bay = CELL * np.float32([self._cell, self._bay])
        return {"position": position, "bay": bay, "loaded": int(self._is_loaded)}


@cache
def _distances(target: Cell) -> dict[Cell, int]:
    """The moves from each cell to the target: breadth-first search."""
    distances, found = {target: 0}, [target]
    for cell in found:
        for action in range(len(MOVES)):
            if (neighbour := moved(cell, action)) not in distances:
                distances[neighbour] = distances[cell] + 1
                found.append(neighbour)
    return distances


def shortest_way(observation: dict) -> int:
    cell, bay = (tuple(round(x / CELL) for x in observation[key]) for key in ("position", "bay"))
    distances = _distances(DOCK if observation["loaded"] else bay)
    return min(range(len(MOVES)), key=lambda action: distances[moved(cell, action)])


TASK = Task(
    env={"import": f"{__name__}:Forklift", "max_episode_steps": 60},
    env_steps=60_000,
    reference=shortest_way,
    is_optimal=True,
    is_held_out=True,
)
