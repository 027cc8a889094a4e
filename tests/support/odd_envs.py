"""Environments with the quirks and mistakes that users' code has."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Habit(gymnasium.Env):
    """Counts to 3, and then terminates. `on_reset` and `on_step` rewrite the results."""

    action_space = spaces.Discrete(2)

    def __init__(self, on_reset=None, on_step=None, space=None):
        self.on_reset, self.on_step = on_reset, on_step
        self.observation_space = space or spaces.Box(0, 3, (1,))

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        result = np.zeros(1, np.float32), {}
        return self.on_reset(*result) if self.on_reset else result

    def step(self, action):
        self.steps += 1
        result = np.float32([self.steps]), 1.0, self.steps == 3, False, {}
        return self.on_step(*result) if self.on_step else result


class NoOptions(Habit):
    def reset(self, seed=None):
        return super().reset(seed=seed)


class NoSeed(Habit):
    def reset(self):
        return super().reset()


class NoSpace(gymnasium.Env):
    action_space = spaces.Discrete(2)


class Buggy(Habit):
    def __init__(self, where):
        super().__init__()
        self.where = where
        self.fail_in("init")

    def reset(self, **arguments):
        self.fail_in("reset")
        return super().reset(**arguments)

    def step(self, action):
        self.fail_in("step")
        return super().step(action)

    def action_masks(self):
        self.fail_in("mask")
        return [True, True]

    def fail_in(self, where):
        if where == self.where:
            np.random.default_rng().integers("many")  # the user's bug


class Turns(gymnasium.Env):
    """Four steps, each with one forbidden action that raises. `via` is the mask's source."""

    action_space = spaces.Discrete(3)

    def __init__(self, via="action_masks", ending="terminated"):
        self.via, self.ending = via, ending
        self.observation_space = spaces.Discrete(5)
        if via == "observation":
            self.observation_space = spaces.Dict(
                turn=spaces.Discrete(5), action_masks=spaces.MultiBinary(3)
            )

    def legal(self):
        assert self.steps < 4 or self.via in ("info", "observation"), "the game is over"
        return np.arange(3) != self.steps % 3

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        if self.via in ("action_masks", "action_mask"):  # no method until the first reset
            setattr(self, self.via, self.legal)
        return self.observe()

    def step(self, action):
        assert self.legal()[action], f"forbidden action {action}"
        self.steps += 1
        (observation, info), over = self.observe(), self.steps == 4
        ends = [over and self.ending == ending for ending in ("terminated", "truncated")]
        return observation, float(action), *ends, info

    def observe(self):
        if self.via == "observation":
            return {"turn": self.steps, "action_masks": self.legal()}, {}
        return self.steps, {"action_masks": self.legal()} if self.via == "info" else {}


TURNS_MASKS = [[False, True, True], [True, False, True], [True, True, False], [False, True, True]]


class TurnsWithProperty(Turns):
    @property
    def action_masks(self):
        return self.legal().tolist()


class Masker(gymnasium.Wrapper):
    """Works as sb3-contrib's ActionMasker does, given a method's name."""

    def __init__(self, env, name):
        super().__init__(env)
        self.action_masks = env.get_wrapper_attr(name)


class AllLegal(gymnasium.Wrapper):
    def action_masks(self):
        return np.ones(self.action_space.n, bool)


class Reversed(gymnasium.ActionWrapper):
    def action(self, action):
        return 2 - action


class ReversedWithMask(Reversed):
    def action_masks(self):
        return self.env.unwrapped.legal()[::-1]


class AsInt(gymnasium.ActionWrapper):
    def action(self, action):
        return int(action)


for _env in (Habit, NoOptions, NoSeed, NoSpace, Buggy, Turns, TurnsWithProperty):
    gymnasium.register(f"{_env.__name__}-v0", _env)
