"""Holding an action gives what taking it several times by hand gives."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import given
from hypothesis import strategies as st

from replayforge.api_schema.sections import EnvSpec
from replayforge.workers.envs.build import make_env
from replayforge.workers.envs.checked import CheckedEnv
from replayforge.workers.envs.info import InfoTally
from replayforge.workers.runtime.errors import EnvironmentFault
from tests.support.collecting import check_env, describe_with_mask


class Tank(gymnasium.Env):
    """Pays the step's number. It reuses its info, spoils its action, and must not be overfilled."""

    observation_space = Box(0, np.inf, (1,))
    action_space = Dict(valve=Discrete(2, start=1), rate=Box(0, 1, (1,)))

    def __init__(self, length=20, capacity=1000):
        self.length, self.capacity = length, capacity
        self.info = {"costs": {"fuel": np.zeros(1)}}

    def action_masks(self):
        return [True, self.level < self.capacity]

    def reset(self, *, seed=None, options=None):
        self.steps = self.level = 0
        return [0], {}

    def step(self, action):
        assert self.steps < self.length
        assert self.action_masks()[action["valve"] - 1]
        self.steps, self.level = self.steps + 1, self.level + action["valve"] - 1
        self.info["costs"]["fuel"][:] = self.steps * action["rate"]
        action["rate"][:] = 0
        return [self.steps], self.steps, self.steps == self.length, False, self.info


TANK = {"import": f"{__name__}:Tank"}


def fill(is_open=True):
    return {"valve": 1 + is_open, "rate": np.ones(1, np.float32)}


@pytest.fixture(scope="module")
def tank():
    environment = describe_with_mask(Tank())

    def make(times=4, limit=None, **kwargs):
        env = make_env(EnvSpec(**TANK, kwargs=kwargs, max_episode_steps=limit))
        checked = CheckedEnv(env, environment.model_copy(update={"action_repeat": times}), 0)
        checked.reset()
        return checked

    return make


@given(times=st.integers(1, 7), length=st.integers(1, 20), limit=st.integers(1, 20))
def test_an_episode_keeps_its_return_its_end_and_its_info(tank, times, length, limit):
    env, steps = tank(times, limit, length=length), min(length, limit)
    tally, time_steps = InfoTally({"costs.fuel": "sum"}), []
    while not (time_steps and time_steps[-1].ended):
        time_steps.append(env.step(fill()))
        tally.add(time_steps[-1].info)
    total = steps * (steps + 1) / 2
    assert sum(x.reward for x in time_steps) == env.episode_return == total
    assert tally.numbers() == {"costs.fuel": total}
    assert env.episode_steps == -(-steps // times)
    assert (time_steps[-1].raw_observation, time_steps[-1].terminated) == ([steps], length <= limit)


def test_an_action_is_held_only_while_the_mask_allows_it(tank):
    env = tank(capacity=6)
    time_steps = [env.step(fill()), env.step(fill()), env.step(fill(False))]
    assert [x.raw_observation for x in time_steps] == [[4], [6], [10]]
    assert [x.mask.tolist() for x in time_steps] == [[True, True], [True, False], [True, False]]


def test_every_inner_step_is_checked():
    with pytest.raises(EnvironmentFault, match="reward is nan"):
        check_env(id="tests.toy_envs:Count-v0", kwargs={"nan_at": 2}, action_repeat=4)
