"""Keys of an observation that are left out by name."""

import gymnasium
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Text, Tuple

from replayforge.workers.runtime.errors import EnvironmentMismatch
from tests.support.collecting import check_env

TEXT = ["mission", "robot.serial", "log.0"]


class Chatty(gymnasium.Env):
    action_space = Discrete(2)
    observation_space = Dict(
        mission=Text(8),
        robot=Dict(speed=Box(0, 1, (2,)), serial=Text(8)),
        log=Tuple([Text(8), Discrete(3)]),
    )

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        robot = {"speed": [0.0, 1.0], "serial": "A1"}
        return {"mission": "go", "robot": robot, "log": ("ok", 2)}, 0.0, False, False, {}


def leaves(*ignored):
    check = check_env(**{"import": f"{__name__}:Chatty"}, ignore_observations=ignored)
    return sorted(leaf.name for leaf in check.environment.observations)


def test_the_other_keys_keep_their_places():
    assert leaves(*TEXT) == ["observation.log.1", "observation.robot.speed"]
    assert leaves("mission", "robot", "log.0") == ["observation.log.1"]


@pytest.mark.parametrize("key", TEXT)
def test_the_refusal_of_a_key_says_how_to_leave_it_out(key):
    with pytest.raises(EnvironmentMismatch, match=rf"env\.ignore_observations: \[{key}\]"):
        leaves(*(set(TEXT) - {key}))


@pytest.mark.parametrize(
    ("ignored", "cause"),
    [(["serial"], "names serial.*robot.serial"), (["mission", "robot", "log"], "holds no numbers")],
)
def test_an_unknown_key_or_an_empty_observation_is_refused(ignored, cause):
    with pytest.raises(EnvironmentMismatch, match=cause):
        leaves(*ignored)
