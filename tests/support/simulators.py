"""An environment that misbehaves, or shows what its process does, for tests of subprocesses."""

import ctypes
import os
import signal
import time
from pathlib import Path

from tests.toy_envs import Count


class Simulator(Count):
    """Leaves files in `folder`. With the seed 1, its third step triggers `fault`."""

    def __init__(self, folder, fault=None):
        super().__init__([9])
        self.folder, self.fault = Path(folder), fault

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.seed = seed
            (self.folder / f"{seed}.pid").write_text(str(os.getpid()))
        self.lives = 3
        return super().reset(seed=seed)[0], {"lives": self.lives}

    def step(self, action):
        if self.fault == "meet":  # returns only if another process steps at the same time
            (self.folder / f"{self.seed}.stepping").touch()
            while not (self.folder / f"{1 - self.seed}.stepping").exists():
                time.sleep(0.01)
        observation, reward, *flags, _ = super().step(action)
        match self.fault if (self.seed, self.total) == (1, 3) else None:
            case "nan":
                reward = float("nan")
            case "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            case "exits_but_its_fork_lives":
                if os.fork():
                    os._exit(7)
                while not (self.folder / "0.closed").exists():
                    time.sleep(0.01)
                os._exit(0)
            case "hang":
                (self.folder / "hung").touch()
                ctypes.PyDLL(None).sleep(300)  # sleeps while holding the GIL
        self.lives -= self.steps == 4
        return observation, reward, *flags, {"lives": self.lives}

    def close(self):
        (self.folder / f"{getattr(self, 'seed', 'unused')}.closed").touch()
        if self.fault == "never_closes":
            time.sleep(300)
