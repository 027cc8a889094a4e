"""Tasks with continuous actions. A spec names one as `benchmarks.control_envs:Point-v0`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from benchmarks.envs import Start, Step

CORNER = np.array([0.8, 0.8])
_PLANE = spaces.Box(-1, 1, (2,))
_LINE = spaces.Box(-1, 1, (1,))


class Point(gymnasium.Env):
    """A point in a square, which moves up to 0.1 a step each way. Every reward is 0. Success is to
    end within 0.2 of a spot near one corner."""

    observation_space = action_space = _PLANE
    radius = 0.2

    def reset(self, *, seed: int | None = None, options: Any = None) -> Start:
        super().reset(seed=seed)
        self._position, self._goal = self.np_random.uniform(-1, 1, 2), self._pick_goal()
        return self._observe(), {}

    def step(self, action: np.ndarray) -> Step:
        self._position = np.clip(self._position + 0.1 * action, -1, 1)
        is_there = np.linalg.norm(self._position - self._goal) < self.radius
        return self._observe(), 0.0, False, False, {"is_success": is_there}

    def _pick_goal(self) -> np.ndarray:
        return CORNER

    def _observe(self) -> Any:
        return np.float32(self._position)


class GoalPoint(Point):
    """`Point` with a random goal. Success is to end within 0.1 of the goal."""

    observation_space = spaces.Dict(observation=_PLANE, achieved_goal=_PLANE, desired_goal=_PLANE)
    radius = 0.1

    def _pick_goal(self) -> np.ndarray:
        return self.np_random.uniform(-1, 1, 2)

    def _observe(self) -> Any:
        here = np.float32(self._position)
        return {"observation": here, "achieved_goal": here, "desired_goal": np.float32(self._goal)}


class Cliff(gymnasium.Env):
    """A point on a line. An action pays its own size up to 0.4, and -10 beyond."""

    observation_space = action_space = _LINE

    def reset(self, *, seed: int | None = None, options: Any = None) -> Start:
        super().reset(seed=seed)
        self._position = self.np_random.uniform(-0.5, 0.5, 1)
        return np.float32(self._position), {}

    def step(self, action: np.ndarray) -> Step:
        self._position = np.clip(self._position + 0.1 * action, -1, 1)
        return np.float32(self._position), action[0] if action[0] <= 0.4 else -10, False, False, {}


class TwoPeaks(gymnasium.Env):
    """One step. A narrow peak at 0.7 pays 1, and a wide one at -0.3 pays 0.5."""

    observation_space = action_space = _LINE

    def reset(self, *, seed: int | None = None, options: Any = None) -> Start:
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action: np.ndarray) -> Step:
        peaks = [1, 0.5] * np.exp(-0.5 * ((action - [0.7, -0.3]) / [0.1, 0.3]) ** 2)
        return np.zeros(1, np.float32), peaks.max(), True, False, {}


class Dots(gymnasium.Env):
    """One step. An image shows a red dot and a green one, and the reward is the cosine between
    the action and the way from red to green. There are only `layouts` such images."""

    SIDE, MARGIN = 20, 2
    observation_space = spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
    action_space = _PLANE

    def __init__(self, layouts: int = 100, layout_seed: int = 0) -> None:
        rng = np.random.default_rng(layout_seed)
        places = rng.integers(self.MARGIN, self.SIDE - self.MARGIN - 1, (2 * layouts, 2, 2))
        self.layouts = places[(places[:, 0] != places[:, 1]).any(axis=1)][:layouts]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Start:
        super().reset(seed=seed)
        self.layout = self.np_random.choice(self.layouts)
        self._image = np.zeros((self.SIDE, self.SIDE, 3), np.uint8)
        for colour, (row, column) in enumerate(self.layout):
            self._image[row : row + 2, column : column + 2, colour] = 255
        return self._image, {}

    def step(self, action: np.ndarray) -> Step:
        way = self.layout[1] - self.layout[0]
        cosine = way @ action / (np.linalg.norm(way) * np.linalg.norm(action) + 1e-8)
        return self._image, cosine, True, False, {}


def zero_rewards(env: gymnasium.Env) -> gymnasium.Env:
    return gymnasium.wrappers.TransformReward(env, lambda reward: 0.0)


def hide_velocity(pendulum: gymnasium.Env) -> gymnasium.Env:
    return gymnasium.wrappers.TransformObservation(pendulum, lambda seen: seen[:2], _PLANE)


for _env, _limit in ((Point, 50), (GoalPoint, 50), (Cliff, 10), (TwoPeaks, 1), (Dots, 1)):
    gymnasium.register(f"{_env.__name__}-v0", _env, max_episode_steps=_limit)
