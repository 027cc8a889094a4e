"""Tasks with several decisions at once, whose best return is 0."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Depots(gymnasium.Env):
    """Six depots each order 0 to 6 units for tomorrow's announced demand: 117,649 combinations.
    A miss costs a day later, and more at some depots. One wrong order of each is barred."""

    COSTS = np.array([1.0, 1.0, 2.0, 2.0, 3.0, 3.0]) / 12
    RANDOM_RETURN = -19.9

    def __init__(self):
        self.observation_space = spaces.Box(-6, 6, (12,))
        self.action_space = spaces.MultiDiscrete([7] * 6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.miss = np.zeros(6)
        return self._announce()

    def step(self, action):
        assert self.mask[range(6), action].all(), f"illegal action {action}"
        reward, self.miss = -float(self.COSTS @ self.miss), abs(action - self.demand)
        observation, info = self._announce()
        return observation, reward, False, False, info

    def _announce(self):
        self.demand = self.np_random.integers(7, size=6)
        barred = (self.demand + self.np_random.integers(1, 7, size=6)) % 7
        self.mask = np.arange(7) != barred[:, None]
        return np.float32([*self.demand, *self.miss]), {"action_mask": self.mask.ravel()}


class Crane(gymnasium.Env):
    """Each step, choose a direction and a distance that bring a drifting load back to 0, and the
    one of four hooks that fits it. The best distance depends on the direction."""

    RANDOM_RETURN = -15.8

    def __init__(self):
        self.observation_space = spaces.Box(-3, 3, (2,))
        self.action_space = spaces.Dict(
            direction=spaces.Discrete(3, start=-1),
            distance=spaces.Box(0, 2, (1,)),
            hook=spaces.Discrete(4),
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0.0
        return self._drift(), {}

    def step(self, action):
        moved = self.position + action["direction"] * float(action["distance"][0])
        self.position = float(np.clip(moved, -2, 2))
        reward = -abs(self.position) - 0.5 * (action["hook"] != self.load)
        return self._drift(), float(reward), False, False, {}

    def _drift(self):
        self.position += self.np_random.uniform(-1, 1)
        self.load = self.np_random.integers(4)
        return np.float32([self.position, self.load])


for _env in (Depots, Crane):
    gymnasium.register(f"{_env.__name__}-v0", _env, max_episode_steps=10)
