"""The probe picks a vector environment only if it has seen it give the plain one's steps."""

from contextlib import closing

import gymnasium
import pytest
from pydantic import ValidationError

from replayforge.workers.probe.preflight import Preflight
from replayforge.workers.runtime.errors import EnvironmentMismatch
from tests.support import vector_envs
from tests.support.specs import resolve
from tests.toy_envs import Count

CARTPOLE, SHAPES = {"id": "CartPole-v1"}, {"id": "tests.support.vector_envs:VectorShapes-v0"}
MASKED = SHAPES | {"kwargs": {"masked": True}}

gymnasium.register(
    "VectorCount-v0",
    Count,
    vector_entry_point=lambda num_envs, lengths: vector_envs.Altered(
        lambda: Count(lengths), num_envs
    ),
)


@pytest.fixture(autouse=True)
def _few_steps(monkeypatch):
    monkeypatch.setattr("replayforge.workers.probe.env_check._SAMPLE_STEPS", 20)
    monkeypatch.setattr("replayforge.workers.probe.vector_check._STEPS", 100)
    monkeypatch.setattr("replayforge.workers.probe.vector_check._MAX_STEPS", 200)


def picked(env, **actors):
    spec = resolve({"type": "dqn"}, env=env, actors={"envs": 16} | actors)
    with closing(Preflight(spec, print)) as preflight:
        preflight.check_env(int)
        return preflight.spec.actors.vectorization


@pytest.mark.parametrize(
    "env",
    [
        CARTPOLE,
        CARTPOLE | {"max_episode_steps": 15, "kwargs": {"sutton_barto_reward": True}},
        CARTPOLE | {"kwargs": {"max_episode_steps": 15}},
        MASKED,
        {"id": "VectorCount-v0", "kwargs": {"lengths": [150]}},
    ],
)
def test_a_vector_environment_with_the_same_steps_is_the_default(env):
    assert picked(env) == "native"


def test_few_environments_are_plain_and_what_the_spec_says_wins():
    assert picked(CARTPOLE, envs=15) == "sync"
    assert picked(CARTPOLE, envs=2, vectorization="native") == "native"
    assert picked(CARTPOLE, vectorization="sync") == "sync"


def assert_refused(env, why):
    assert picked(env) == "sync"
    with pytest.raises(EnvironmentMismatch, match=f"vectorization cannot be native: .*{why}"):
        picked(env, envs=2, vectorization="native")


@pytest.mark.parametrize(
    ("env", "why"),
    [
        ({"id": "Acrobot-v1"}, "no vector_entry_point"),
        ({"import": "tests.toy_envs:Count"}, "env.import"),
        (CARTPOLE | {"action_repeat": 2}, "env.action_repeat"),
        (CARTPOLE | {"wrappers": [{"import": "gymnasium:Wrapper"}]}, "env.wrappers"),
        (SHAPES | {"kwargs": {"actions": "discrete"}}, "could not build .* argument 'actions'"),
        ({"id": "VectorCount-v0", "kwargs": {"lengths": [10**6]}}, "no episode ended"),
    ],
)
def test_without_a_usable_vector_environment_actors_step_plain_ones(env, why):
    assert_refused(env, why)


def altering(alter):
    return {"options": {"alter": lambda calls, *result: alter(*result) if calls > 30 else result}}


def allow_all(*result):
    return *result[:4], result[4] | {"action_mask": result[4]["action_mask"] | 1}


@pytest.mark.parametrize(
    ("flaws", "why"),
    [
        (altering(lambda x, r, *rest: (x, r.clip(-1, 1), *rest)), "differ in the reward"),
        (altering(lambda x, *rest: (x * 1.001, *rest)), "differ in the observation"),
        (altering(lambda x, r, t, u, i: (x, r, t | u, u, i)), "differ in terminated"),
        (altering(allow_all), "differ in the action mask"),
        ({"extra_steps": 1}, "differ in terminated or truncated, at step 5"),
        ({"options": {"autoreset_mode": "SameStep"}}, "must only reset"),
        ({"kwargs": {"observations": "image"}}, "single_observation_space is Box"),
        ({"count": 1}, "num_envs is 1, and not 2"),
    ],
)
def test_a_vector_environment_with_other_steps_is_not_used(monkeypatch, flaws, why):
    monkeypatch.setattr(vector_envs, "FLAWS", flaws)
    assert_refused(MASKED, why)


def test_a_run_with_no_python_environment_has_nothing_to_vectorize():
    space = {"type": "discrete", "n": 2}
    env = {"external": True, "observation_space": space, "action_space": space}
    with pytest.raises(ValidationError, match="no effect without a Python environment"):
        resolve(env=env, actors={"vectorization": "native"})
