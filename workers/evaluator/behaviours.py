"""Ways to choose an episode's actions: by a policy, at random, or by a function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from replayforge.api_schema.actions import ActionSpace
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.policy.acting_state import ActingState
from replayforge.policy.graph import ActingGraph, PolicyOutput
from replayforge.policy.policy import require_finite
from replayforge.workers.envs.checked import TimeStep

Act = Callable[[TimeStep], Any]  # returns an argument for `env.step`
Behaviour = Callable[[int], Act]  # called with each episode's seed, before its first step
ActionSelector = Callable[[PolicyOutput, TimeStep], Any]  # returns an argument for `env.step`


def by_policy(
    environment: EnvironmentSpec, graph: ActingGraph, select_action: ActionSelector | None = None
) -> Behaviour:
    def begin(_: int) -> Act:
        acting, is_first = ActingState(environment, 1, graph.state_size), True

        def act(time_step: TimeStep) -> Any:
            nonlocal is_first
            if is_first:
                acting.reset(0, time_step.observation, time_step.mask)
            else:
                acting.observe(0, time_step.observation, time_step.mask, time_step.reward)
            output, is_first = acting.run(graph), False
            acting.state = output.state
            if select_action:
                return select_action(output, time_step)
            return environment.actions.decode(output.action)[0]

        return act

    return begin


def finite_greedy(actions: ActionSpace) -> ActionSelector:
    """The policy's own action. Raises if its output is not finite."""

    def select(output: PolicyOutput, _: TimeStep) -> Any:
        require_finite(output)
        return actions.decode(output.action)[0]

    return select


def at_random(actions: ActionSpace) -> Behaviour:
    """Uniform over the legal actions."""

    def begin(seed: int) -> Act:
        rng = episode_rng(seed)
        return lambda time_step: actions.sample_env_action(rng, time_step.mask)

    return begin


def episode_rng(seed: int, stream: int = 0) -> np.random.Generator:
    """The seed alone would give the very numbers that the environment draws."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream,)))
