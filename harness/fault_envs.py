"""Environments that keep their own books, or misbehave once they are in an actor."""

import ctypes
import itertools
import os
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

SERIAL_UNIT = 2.0**-44  # exact in float32, and too small for a network to notice
HOLD_FILE = "hold"
_HELD_SECONDS = 0.02
_IS_ACTOR = "actor" in sys.argv


class Numbered(gym.Env):
    """CartPole, whose observations end in the number of the instance and that of its step.

    An actor's instance adds a byte to its file in `ledger` for each step, and is slow while that
    folder has a hold file, so that a run lasts as long as its faults do.
    """

    def __init__(self, ledger):
        self._game = gym.make("CartPole-v1")
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (6,), np.float32)
        self.action_space = self._game.action_space
        self._hold = Path(ledger, HOLD_FILE)
        self._steps = self._instance = 0
        for self._instance in itertools.count(1) if _IS_ACTOR else ():
            try:
                self._file = Path(ledger, f"{self._instance}.steps").open("xb", 0)  # noqa: SIM115
                break
            except FileExistsError:
                continue

    def reset(self, *, seed=None, options=None):
        return self._numbered(self._game.reset(seed=seed)[0]), {}

    def step(self, action):
        if _IS_ACTOR:
            if self._hold.exists():
                time.sleep(_HELD_SECONDS)
            self._steps += 1
            self._file.write(b".")
        observation, *rest = self._game.step(action)
        return self._numbered(observation), *rest

    def _numbered(self, observation):
        serial = np.array([self._instance, self._steps]) * SERIAL_UNIT
        return np.r_[observation, serial].astype(np.float32)


class Faulty(gym.Env):
    """An actor's instance meets with `fault` at its 30th step."""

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
                ctypes.PyDLL(None).sleep(3600)  # it keeps the interpreter's lock
            case "flood":
                for number in itertools.count():
                    os.write(1, f"{number} {'x' * 1000}\n".encode())
                    time.sleep(0.001)
            case "tell":
                print({k: v for k, v in os.environ.items() if k.startswith("REPLAYFORGE_")})
        return np.ones(1, np.float32), reward, False, False, {}


class Pictures(gym.Env):
    """Noise, which does not compress. If it is `sly`, only actors see any."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, shape, sly=False):
        self.observation_space = gym.spaces.Box(0, 255, shape, np.uint8)
        self._top = 0 if sly and not _IS_ACTOR else 255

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
