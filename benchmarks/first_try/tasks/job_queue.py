"""A queue of video jobs. Every five minutes: how many machines to rent, and whether to divert.

A machine starts work one step after it is rented. Diverted jobs go to a dearer outside service,
as do those that find the queue full.
"""

from functools import cache

import gymnasium
import numpy as np
from gymnasium import spaces

from benchmarks.first_try.task import Task

ROOM, MOST_MACHINES, SPEED = 120, 6, 5  # jobs, machines, jobs that a machine does in a step
TRAFFIC = np.array([2, 10, 32])  # the mean of a step's arrivals, which are Poisson
CHANGE = 0.05  # the chance, in a step, that the traffic is drawn anew
RENT, START = 0.25, 0.3  # USD for a machine: a step, and starting it
WAITING, OUTSIDE = 0.01, 0.1  # USD for a job: a step in the queue, and the outside service


def serve(
    jobs: np.ndarray, running: np.ndarray, rented: np.ndarray, diverts: np.ndarray, new: np.ndarray
) -> tuple:
    """The step's cost, and the jobs that are left waiting."""
    left = np.maximum(jobs + new * (1 - diverts) - SPEED * np.minimum(running, rented), 0)
    waiting = np.minimum(left, ROOM)
    machines = RENT * rented + START * np.maximum(rented - running, 0)
    return machines + WAITING * waiting + OUTSIDE * (new * diverts + left - waiting), waiting


class JobQueue(gymnasium.Env):
    def __init__(self) -> None:
        # The jobs that wait, the machines that run, and the traffic.
        self.observation_space = spaces.Box(0, np.float32([ROOM, MOST_MACHINES, TRAFFIC[-1]]))
        self.action_space = spaces.MultiDiscrete([MOST_MACHINES + 1, 2])

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self._jobs, self._running = self.np_random.integers([20, MOST_MACHINES + 1])
        self._traffic = self.np_random.choice(TRAFFIC)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple:
        (rented, diverts), new = action, self.np_random.poisson(self._traffic)
        cost, self._jobs = serve(self._jobs, self._running, rented, diverts, new)
        self._running = rented
        if self.np_random.random() < CHANGE:
            self._traffic = self.np_random.choice(TRAFFIC)
        return self._observe(), -float(cost), False, False, {}

    def _observe(self) -> np.ndarray:
        return np.float32([self._jobs, self._running, self._traffic])


@cache
def best_actions() -> np.ndarray:
    """By traffic, jobs and machines, the action of least cost in the long run: value iteration."""
    machines, new = np.arange(MOST_MACHINES + 1), np.arange(70)
    jobs, running, rented, diverts, arrivals = np.ix_(
        range(ROOM + 1), machines, machines, [0, 1], new
    )
    cost, waiting = serve(jobs, running, rented, diverts, arrivals)
    later = waiting * len(machines) + rented  # an index into the flattened states
    ratios = np.where(new, TRAFFIC[:, None] / np.maximum(new, 1), np.exp(-TRAFFIC[:, None]))
    chances = ratios.cumprod(axis=1)
    mean_costs = np.array([cost @ x for x in chances])
    values = np.zeros((len(TRAFFIC), ROOM + 1, len(machines)))
    for _ in range(60):
        costs = mean_costs + [x.take(later) @ p for x, p in zip(values, chances, strict=True)]
        least = costs.min(axis=(3, 4))
        values = (1 - CHANGE) * least + CHANGE * least.mean(axis=0)
    return np.stack(np.divmod(costs.reshape(*values.shape, -1).argmin(axis=3), 2), axis=3)


def best_action(observation: np.ndarray) -> np.ndarray:
    jobs, running, traffic = observation.astype(int)
    return best_actions()[TRAFFIC.searchsorted(traffic), jobs, running]


TASK = Task(
    env={"import": f"{__name__}:JobQueue", "max_episode_steps": 144},
    env_steps=50_000,
    reference=best_action,
    is_optimal=True,
    is_held_out=True,
)
