"""The quick start's battery, with any power in kilowatts."""

import numpy as np
from gymnasium import spaces

from benchmarks.first_try.task import NamedAgent, Task
from examples.battery.battery import POWER, Battery, rule


class ContinuousBattery(Battery):
    def __init__(self) -> None:
        super().__init__()
        self.action_space = spaces.Box(-POWER, POWER, (1,))

    def step(self, action: np.ndarray) -> tuple:
        return self.trade(float(action[0]))


TASK = Task(
    env={"import": f"{__name__}:ContinuousBattery"},
    env_steps=30_000,
    reference=lambda observation: np.float32([(rule(observation) - 2) * POWER / 2]),
    must_beat_reference=True,
    named_agents=(NamedAgent("sac", 20_000, 2800),),
)
