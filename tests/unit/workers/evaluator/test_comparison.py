"""Policies with known worth play real episodes beside the baselines, and get their verdicts."""

from itertools import count
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from replayforge.api_schema.environment import EnvironmentSpec, RewardRange
from replayforge.api_schema.sections import EvaluationSpec
from replayforge.api_schema.status import Position
from replayforge.service.lifecycle.verdict import judge
from replayforge.workers.envs.checked import CheckedEnv
from replayforge.workers.envs.masks import find_mask
from replayforge.workers.envs.spaces import describe_actions, describe_observations
from replayforge.workers.evaluator import constants
from replayforge.workers.evaluator.comparison import Comparer, SavedPolicy
from replayforge.workers.evaluator.episodes import EpisodeRunner
from tests.support.measured_envs import Shop
from tests.toy_envs import MemoryChain


def meets_demand(observation):
    return int(observation[0])


def misses_demand(observation):
    return int(observation[0] + 1) % 3


def compare(env, best, last=None, clock=lambda: 0.0, first_seed=0, **evaluation):
    """`best` and `last` map an observation to an encoded action."""
    environment = EnvironmentSpec(
        observations=describe_observations(env.observation_space),
        actions=describe_actions(env.action_space),
        rewards=RewardRange(**dict.fromkeys(RewardRange.model_fields, 0)),
    )
    find_mask(env, environment, 0)

    def saved(function, updates):
        def behaviour(select):
            select = select or (lambda output, _: environment.actions.decode(output.action)[0])
            return lambda _: (
                lambda step: select(
                    SimpleNamespace(action=np.array([function(step.raw_observation)])), step
                )
            )

        return SavedPolicy(Position(updates=updates), behaviour)

    spec = EvaluationSpec.model_validate(evaluation)
    runner = EpisodeRunner(CheckedEnv(env, environment, 0), spec)
    comparer = Comparer(runner, lambda episode: first_seed + episode, clock)
    report = comparer.compare(saved(best, 1), saved(last, 2) if last else saved(best, 1))
    assert report.score.episodes == spec.episodes
    return report.comparison, judge(report.comparison, spec.metric, spec.sign)


@pytest.mark.parametrize(
    ("env", "best", "last", "verdict"),
    [
        ({}, meets_demand, None, "learned"),
        ({}, meets_demand, misses_demand, "collapsed"),
        ({}, misses_demand, None, "no_better_than_random"),
        ({"always_pays": 2}, lambda _: 2, None, "constant_suffices"),
        ({"always_pays": 2}, lambda _: 2, lambda _: 0, "collapsed"),
        ({"always_pays": 2}, lambda seen: 2 * (seen[0] > 0), None, "no_better_than_constant"),
    ],
)
def test_verdicts(env, best, last, verdict):
    assert compare(Shop(days=20, **env), best, last)[1] == verdict


def test_a_constant_that_only_avoids_costs_is_not_taken_for_optimal():
    costly = gymnasium.wrappers.TransformReward(Shop(days=20), lambda paid: 1.5 * paid - 1)

    class IdleIsFree(gymnasium.Wrapper):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, reward * (action != 0), *rest

    comparison, verdict = compare(IdleIsFree(costly), lambda _: 0)
    assert max(comparison.random.values) < 0 == comparison.constant.score.mean_return
    assert verdict == "no_better_than_constant"


def test_all_play_the_same_episodes_on_the_metric_and_in_its_direction():
    comparison, verdict = compare(
        Shop(days=20), meets_demand, info={"cost": "sum"}, metric="info_cost", direction="min"
    )
    demands = [np.random.default_rng(seed) for seed in range(comparison.best.score.episodes)]
    assert comparison.best.values == [sum(x.integers(3) for _ in range(20)) for x in demands]
    assert (comparison.constant.action, set(comparison.constant.values)) == (0, {0})
    assert len(comparison.random.values) == len(comparison.constant.values) == len(demands)
    assert verdict == "no_better_than_random"  # both order 1 a day, on average


def test_luck_seldom_passes_for_learning_and_few_episodes_seldom_hide_it():
    def verdicts(policy):
        runs = range(0, 4000, 100)
        return [compare(Shop(), policy, first_seed=x, episodes=2)[1] == "learned" for x in runs]

    rng = np.random.default_rng(0)
    assert sum(verdicts(lambda _: rng.integers(3))) <= 2
    assert all(verdicts(meets_demand))


def test_baselines_keep_to_the_masks():
    def legal(seen):
        return seen["action_mask"].argmax()

    comparison, _ = compare(MemoryChain(3), legal)  # an illegal action would end a baseline
    assert comparison.random.score.episodes == comparison.constant.score.episodes >= 10


def test_a_baseline_that_breaks_the_environment_is_left_out():
    comparison, verdict = compare(Shop(days=50, options=4, breaks_on=3), meets_demand)
    assert (comparison.random, verdict) == (None, "unknown")
    assert comparison.best.score.mean_return == 50


def test_a_slow_simulator_pays_a_bounded_price():
    seconds = count()  # one for each step
    comparison, verdict = compare(Shop(days=20, options=20), meets_demand, clock=seconds.__next__)
    assert verdict == "learned" and comparison.constant.score.episodes == 10
    assert next(seconds) < 6 * 10 * 20  # trying all 20 actions twice would pass this


def test_a_few_constants_stand_for_a_huge_space_and_one_does_nothing():
    space = spaces.Dict(valves=spaces.MultiDiscrete([10] * 6), power=spaces.Box(-1, 7, (2,)))
    actions = describe_actions(space)
    tried = [constants.env_action(actions, action) for action in constants.candidates(actions)]
    assert len(tried) == 6 and all(map(space.contains, tried))
    assert actions.to_json(tried[0]) == {"power": [0, 0], "valves": [0] * 6}
