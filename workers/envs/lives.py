"""Episodes that end on a lost life, for training."""

from dataclasses import replace
from typing import Any

import gymnasium

from replayforge.api_schema.environment import Environment
from replayforge.workers.envs.checked import Arrival, CheckedEnv
from replayforge.workers.runtime.errors import EnvironmentMismatch


class EpisodicLifeEnv(CheckedEnv):
    """A lost life terminates the episode, and the next goes on with the same game from the same
    observation. `episode_return` is that of the whole game."""

    _lives = 0
    _next_start: Arrival | None = None

    @property
    def game_goes_on(self) -> bool:
        return self._next_start is not None

    def reset(self, seed: int | None = None) -> Arrival:
        start, self._next_start = self._next_start, None
        if start is None or seed is not None:
            start = super().reset(seed)
            self._lives = start.info.get("lives", 0)
        self.episode_steps = 0
        return start

    def step(self, action: Any) -> Arrival:
        arrival = super().step(action)
        if "lives" not in arrival.info:
            raise EnvironmentMismatch('env.end_on_life_loss needs info["lives"], as Atari gives it')
        before, self._lives = self._lives, arrival.info["lives"]
        # Some games show no lives for a few frames before they end.
        if not 0 < self._lives < before:
            return arrival
        if not arrival.ended:
            self._next_start = replace(arrival, reward=0.0)
        return replace(arrival, terminated=True, ended=True)


def training_env(
    env: gymnasium.Env, environment: Environment, index: int, ends_on_life_loss: bool
) -> CheckedEnv:
    return (EpisodicLifeEnv if ends_on_life_loss else CheckedEnv)(env, environment, index)
