"""Environments that log every step, or misbehave when an actor runs them."""

import ctypes
import itertools
import os
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

SERIAL_UNIT = 2.0**-44  # exact in float32, and too small for a network to notice
SLOW_FILE = "slow"
_SLOW_STEP_SECONDS = 0.02
_IS_ACTOR = "actor" in sys.argv


class Numbered(gym.Env):
    """CartPole, with an instance number and a step number appended to each observation.

    In an actor, each step appends a byte to the instance's file in the folder `step_logs`. Steps
    are slow while that folder holds `SLOW_FILE`, so that a run cannot end during a fault.
    """

    def __init__(self, step_logs):
        self._game = gym.make("CartPole-v1")
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (6,), np.float32)
        self.action_space = self._game.action_space
        self._slow_file = Path(step_logs, SLOW_FILE)
        self._steps = self._instance = 0
        for self._instance in itertools.count(1) if _IS_ACTOR else ():
            try:
                self._file = Path(step_logs, f"{self._instance}.steps").open("xb", 0)  # noqa: SIM115
                break
            except FileExistsError:
                continue

    def reset(self, *, seed=None, options=None):
        return self._numbered(self._game.reset(seed=seed)[0]), {}

    def step(self, action):
        if _IS_ACTOR:
            if self._slow_file.exists():
                time.sleep(_SLOW_STEP_SECONDS)
            self._steps += 1
            self._file.write(b".")
        observation, *rest = self._game.step(action)
        return self._numbered(observation), *rest

    def _numbered(self, observation):
        serial = np.array([self._instance, self._steps]) * SERIAL_UNIT
        return np.r_[observation, serial].astype(np.float32)


class Faulty(gym.Env):
    """In an actor, the 30th step triggers `fault`."""

    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, fault):
        self._fault, self._steps = fault, 0

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        self._steps += 1
        reward = 1.0
        match self._fault if _IS_ACTOR and self._steps == 30 else None:
            case "nan":
                reward = np.nan
            case "slow":
                time.sleep(11)  # longer than a read from Redis may take
            case "hang":
                time.sleep(3600)
            case "native_hang":
                ctypes.PyDLL(None).sleep(3600)  # sleeps while holding the GIL
            case "flood":
                for number in itertools.count():
                    os.write(1, f"{number} {'x' * 1000}\n".encode())
                    time.sleep(0.001)
            case "print_settings":
                print({k: v for k, v in os.environ.items() if k.startswith("REPLAYFORGE_")})
        return np.ones(1, np.float32), reward, False, False, {}


class Pictures(gym.Env):
    """Random images, which do not compress. `blank_in_probe` fools the memory estimate."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, shape, blank_in_probe=False):
        self.observation_space = gym.spaces.Box(0, 255, shape, np.uint8)
        self._top = 0 if blank_in_probe and not _IS_ACTOR else 255

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._picture(), {}

    def step(self, action):
        return self._picture(), 0.0, False, False, {}

    def _picture(self):
        shape = self.observation_space.shape
        return self.np_random.integers(0, self._top, shape, np.uint8, endpoint=True)


gym.register("Numbered-v0", Numbered, max_episode_steps=500)
gym.register("Faulty-v0", Faulty, max_episode_steps=5)
gym.register("Pictures-v0", Pictures, max_episode_steps=50)
