"""An environment that is imported, with no registration."""

import gymnasium
import pytest

from replayforge.api_schema.parsing.problems import InvalidInput, validate
from replayforge.api_schema.sections import EnvSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.service.api.allowed_modules import check_modules
from replayforge.workers.envs.build import make_env, time_limit
from replayforge.workers.runtime.errors import EnvironmentUnavailable
from tests.support.specs import resolve
from tests.toy_envs import Count

COUNT = "tests.toy_envs:Count"


def short_count(length):
    return gymnasium.wrappers.TimeLimit(Count([100]), length)


def not_an_env():
    return {}


def episode_length(env):
    env.reset(seed=0)
    return next(steps for steps in range(1, 1000) if any(env.step(0)[2:4]))


@pytest.mark.parametrize(
    ("settings", "limit", "length"),
    [
        ({"import": COUNT, "kwargs": {"lengths": [9]}}, None, 9),
        ({"import": COUNT, "max_episode_steps": 3}, 3, 3),
        ({"import": f"{__name__}:short_count", "kwargs": {"length": 4}}, 4, 4),
        ({"id": "MountainCar-v0"}, 200, 200),
        ({"id": "MountainCar-v0", "max_episode_steps": 300}, 300, 300),
        ({"id": "MountainCar-v0", "kwargs": {"max_episode_steps": 7}}, 7, 7),
    ],
)
def test_the_time_limit_is_known_and_holds(settings, limit, length):
    env = make_env(validate(EnvSpec, settings))
    assert (time_limit(env), episode_length(env)) == (limit, length)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"import": f"{__name__}:not_an_env"}, "returned a dict, not a gymnasium.Env"),
        ({"import": f"{__name__}:validate"}, "neither a subclass of gymnasium.Env nor defined in"),
        ({"import": "tests.toy_envs:Absent"}, "env.import tests.toy_envs:Absent.*no attribute"),
        ({"import": COUNT, "kwargs": {"size": 1}}, "unexpected keyword argument 'size'"),
    ],
)
def test_what_gives_no_environment_fails_with_the_cause(settings, cause):
    with pytest.raises(EnvironmentUnavailable, match=cause):
        make_env(validate(EnvSpec, settings))


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({}, "id: is required, unless env.import"),
        ({"id": "A-v0", "import": COUNT}, "import: cannot be set together with id"),
        ({"import": "battery.py"}, "import: should be a path like"),
        ({"id": "A-v0", "max_episode_steps": 1, "kwargs": {"max_episode_steps": 2}}, "keep one"),
    ],
)
def test_a_spec_names_one_environment_and_one_limit(settings, fault):
    with pytest.raises(InvalidInput, match=fault):
        validate(ExperimentSpec, {"env": settings, "stop": {"updates": 1}})


def test_an_import_is_subject_to_the_allow_list():
    modules = resolve(env={"import": COUNT}).imported_modules()
    check_modules(modules, ["tests"])
    with pytest.raises(
        InvalidInput, match=r"env\.import: the module tests\.toy_envs is not allowed"
    ):
        check_modules(modules, ["tests.support"])
