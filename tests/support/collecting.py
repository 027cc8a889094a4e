"""Describes and steps environments as the probe and an actor do, with no run around them."""

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec, RewardRange
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.actor.collector import Collector
from replayforge.workers.envs.build import make_env
from replayforge.workers.envs.checked import CheckedEnv
from replayforge.workers.envs.masks import find_mask
from replayforge.workers.envs.spaces import describe_actions, describe_observations
from replayforge.workers.probe.env_check import EnvCheck


def check_env(agent=None, **env):
    """The probe's check of the `env` section of a DQN spec."""
    document = {"env": env, "agent": {"type": "dqn"} | (agent or {}), "stop": {"env_steps": 1000}}
    spec = ExperimentSpec.model_validate(document)
    with make_env(spec.env) as built:
        return EnvCheck(spec, built, seed=int, warn=print, is_timed=False)


def describe(env, frame_stack=1):
    return EnvironmentSpec(
        observations=describe_observations(env.observation_space),
        actions=describe_actions(env.action_space),
        frame_stack=frame_stack,
        rewards=dict.fromkeys(RewardRange.model_fields, 0),
    )


def describe_with_mask(env, seed=0):
    environment = describe(env)
    find_mask(env, environment, seed)
    return environment


def random_rows(env, steps, environment=None, seed=0, core_state_size=0):
    """The replay columns from `steps` random steps."""
    environment, rng = environment or describe(env), np.random.default_rng(seed)
    envs = [CheckedEnv(env, environment, 0)]
    collector = Collector(environment, envs, [seed], 0, core_state_size, rng)
    for _ in range(steps):
        collector.step(None, 1, lambda: False)
    return collector.take_chunk()[0].columns
