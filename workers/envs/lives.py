"""Episodes that end on a lost life, for training."""

from dataclasses import replace
from typing import Any

import gymnasium

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.workers.envs.checked import CheckedEnv, TimeStep
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.errors import EnvironmentMismatch


class EpisodicLifeEnv(CheckedEnv):
    """A lost life terminates the episode. The next episode continues the same game, from the same
    observation. `episode_return` counts the whole game."""

    _lives = 0
    _next_start: TimeStep | None = None

    @property
    def game_goes_on(self) -> bool:
        return self._next_start is not None

    def reset(self, seed: int | None = None) -> TimeStep:
        start, self._next_start = self._next_start, None
        if start is None or seed is not None:
            start = super().reset(seed)
            self._lives = start.info.get("lives", 0)
        self.episode_steps = 0
        return start

    def step(self, action: Any) -> TimeStep:
        time_step = super().step(action)
        if "lives" not in time_step.info:
            raise EnvironmentMismatch('env.end_on_life_loss needs info["lives"], as Atari gives it')
        before, self._lives = self._lives, time_step.info["lives"]
        # The last life is left to the game, since some report 0 lives a few frames before the end.
        if not 0 < self._lives < before:
            return time_step
        if not time_step.ended:
            self._next_start = replace(time_step, reward=0.0)
        return replace(time_step, terminated=True, ended=True)


def training_env(
    env: gymnasium.Env,
    environment: EnvironmentSpec,
    index: int,
    ends_on_life_loss: bool,
    activity: ActivityTracker | None = None,
) -> CheckedEnv:
    return (EpisodicLifeEnv if ends_on_life_loss else CheckedEnv)(env, environment, index, activity)
