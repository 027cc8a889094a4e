"""An environment with every kind of action, which fails on one that its space or mask forbids."""

import gymnasium
import numpy as np
from gymnasium import spaces

PLANT = "tests.support.plant:Plant-v0"
ACTIONS = {
    "everything": lambda: spaces.Dict(
        mode=spaces.Discrete(3, start=1),
        order=spaces.Box(np.array([0, -1]), np.array([500, 1]), dtype=np.int32),
        power=spaces.Box(-2000, 2000, (2,)),
        pumps=spaces.MultiBinary(2),
        valves=spaces.Tuple([spaces.MultiDiscrete([2, 3], start=[5, -1])]),
    ),
    "pair": lambda: spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3, start=4)]),
}
_MASK_SPACE = spaces.Dict(
    mode=spaces.MultiBinary(3),
    pumps=spaces.Box(0, 2, (2,), np.int8),
    valves=spaces.Tuple([spaces.Tuple([spaces.MultiBinary(2), spaces.MultiBinary(3)])]),
)


class Plant(gymnasium.Env):
    """`masks` is None, `flat` or `nested`. With `note`, the observation has text too."""

    def __init__(self, actions="everything", masks=None, via="info", note=False):
        self.action_space, self.masks, self.via, self.note = ACTIONS[actions](), masks, via, note
        self.observation_space = spaces.Dict(
            {"level": spaces.Box(0, 1, (2,))}
            | ({"note": spaces.Text(5)} if note else {})
            | ({"action_mask": _MASK_SPACE} if via == "observation" else {})
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._observe()

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is outside the action space"
        if self.masks:
            first, second = action["valves"][0] - [5, -1]
            assert (
                self.mode[action["mode"] - 1] and self.valves[0][first] and self.valves[1][second]
            )
            assert ((self.pumps == 2) | (self.pumps == action["pumps"])).all()
        self.steps += 1
        observation, info = self._observe()
        return observation, self.np_random.normal(), False, self.steps == 7, info

    def _observe(self):
        rng = self.np_random
        self.mode, *self.valves = (np.int8(rng.permutation(n) > 0) for n in (3, 2, 3))
        self.pumps = rng.integers(3, size=2, dtype=np.int8)
        mask = {"mode": self.mode, "pumps": self.pumps, "valves": (tuple(self.valves),)}
        if self.masks == "flat":
            pairs = np.column_stack([self.pumps != 1, self.pumps != 0]).ravel()
            mask = np.concatenate([self.mode, [1, 1, 1], pairs, *self.valves]).astype(bool)
        observation = {"level": rng.random(2, np.float32)} | ({"note": "go"} if self.note else {})
        given = {"action_mask": mask} if self.masks else {}
        return (observation | given, {}) if self.via == "observation" else (observation, given)


gymnasium.register("Plant-v0", Plant)
