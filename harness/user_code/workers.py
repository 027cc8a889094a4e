"""A user's environment. The module is named like `replayforge.workers`, which must not clash."""

import os
import sys
import time

import gymnasium as gym
import numpy as np


class Switch(gym.Env):
    """Five steps. Each pays 1 if the action equals the observation."""

    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(
        self, actor_pause=0.0, actor_error=None, hang=False, says=None, quits=False, dies=False
    ):
        if says:
            if "probe" in sys.argv:  # as some libraries do when they load
                sys.stdout.reconfigure(encoding="utf-8")
            print(says)
            os.write(1, says.encode())  # as a C library would
        if quits:
            sys.exit(0)
        if dies:
            os._exit(0)  # with no exception, as a C library would
        is_actor = "actor" in sys.argv  # only actors misbehave, so the probe passes
        self._pause, self._error = (actor_pause, actor_error) if is_actor else (0, None)
        if hang:
            time.sleep(3600)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show(), {}

    def step(self, action):
        if self._error:
            raise RuntimeError(self._error)
        if self._pause:
            time.sleep(self._pause)
        reward = float(action == self._shown)
        return self._show(), reward, False, False, {}

    def _show(self):
        self._shown = self.np_random.integers(2)
        return np.array([self._shown], np.float32)


gym.register("Switch-v0", Switch, max_episode_steps=5)
