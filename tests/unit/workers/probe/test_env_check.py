import pytest
from gymnasium.spaces import Dict, Discrete

from harness.lockstep import RunFailed
from replayforge.api_schema.agents.distributions import CategoricalSpec, estimate_support
from replayforge.api_schema.sections import EnvSpec
from replayforge.policy.codec import encode_observation
from replayforge.workers.envs.build import make_env
from replayforge.workers.envs.spaces import describe_observations
from replayforge.workers.probe.env_check import reward_range
from replayforge.workers.runtime.errors import EnvironmentUnavailable


@pytest.mark.parametrize(
    ("env_id", "kwargs", "agent", "cause"),
    [
        ("CartPole-v1", {}, "sac", "sac needs continuous actions.*agents that fit: dqn"),
        ("Pendulum-v1", {}, "rainbow", "rainbow needs discrete actions.*agents that fit: sac"),
        ("CartPol-v1", {}, "dqn", "Did you mean: `CartPole`"),
        ("CartPole-v1", {"gravity": 1}, "dqn", "unexpected keyword argument 'gravity'"),
        ("Shapes", {"observations": "text"}, "dqn", "observation.note is a Text"),
        ("Shapes", {"actions": "multi"}, "dqn", "must be Discrete or Box, not MultiDiscrete"),
        ("Shapes", {"actions": "unbounded"}, "sac", "need finite bounds"),
        ("LateMask", {}, "dqn", "step's info has an action_mask, but reset's has none"),
        ("Count", {"nan_at": 3}, "dqn", "at step 3 of its episode: reward is nan"),
    ],
)
def test_an_environment_that_does_not_fit_fails_with_the_cause(
    new_run, env_id, kwargs, agent, cause
):
    with pytest.raises(RunFailed, match=cause):
        new_run(env_id, kwargs, agent={"type": agent}).probe()


@pytest.mark.parametrize(
    ("env_id", "use_masks", "source"),
    [("Taxi-v4", True, "info"), ("MemoryChain", True, "observation"), ("Taxi-v4", False, None)],
)
def test_masks_are_found_unless_switched_off(new_run, env_id, use_masks, source):
    run = new_run(env_id, agent={"action_masks": use_masks}).probe()
    assert run.environment.mask_source == source


def test_ranking_by_success_needs_an_environment_that_reports_it(new_run):
    new_run("MemoryChain", evaluation={"metric": "success"}).probe()
    with pytest.raises(RunFailed, match=r"probe-0: evaluation\.metric is success"):
        new_run("Count", evaluation={"metric": "success"}).probe()


def test_a_wrapper_whose_statistics_no_export_would_hold_brings_a_warning(new_run):
    run = new_run("Count")
    wrappers = [{"import": "gymnasium.wrappers:NormalizeObservation"}]
    run.spec = run.spec.replace(env=EnvSpec(id="CartPole-v1", wrappers=wrappers))
    assert [note.reason for note in run.probe().reports("noted")] == ["stateful_wrapper"]


def test_a_dict_with_integer_keys_can_come_as_json(new_run):
    leaves = describe_observations(Dict({3: Discrete(2)}))
    environment = new_run("Count").probe().environment.model_copy(update={"observations": leaves})
    assert (
        encode_observation(environment, {3: 1}) == encode_observation(environment, {"3": 1}) == [1]
    )


def test_wrappers_apply_in_order_with_their_arguments():
    wrappers = [
        {"import": "gymnasium.wrappers:ClipReward", "kwargs": {"max_reward": 0.5}},
        {"import": "gymnasium.wrappers:TimeLimit", "kwargs": {"max_episode_steps": 1}},
    ]
    env = make_env(EnvSpec(id="CartPole-v1", wrappers=wrappers))
    env.reset()
    assert env.step(0)[1:4] == (0.5, False, True)


def test_an_allowed_module_does_not_lend_out_what_it_imports():
    wrappers = [{"import": "gymnasium.wrappers.common:deepcopy"}]
    with pytest.raises(EnvironmentUnavailable, match=r"neither a subclass of gymnasium\.Env nor"):
        make_env(EnvSpec(id="CartPole-v1", wrappers=wrappers))


@pytest.mark.parametrize(
    ("env_id", "gamma", "low", "high"),
    [("CartPole-v1", 0.99, 0, 100), ("Endless", 0.9, 0, 10), ("Acrobot-v1", 0.99, -100, 0)],
)
def test_the_default_support_holds_the_returns_without_much_waste(
    new_run, env_id, gamma, low, high
):
    run = new_run(env_id, agent={"type": "c51", "gamma": gamma}).probe()
    support = run.spec.agent.distribution
    assert support.v_min < low < high < support.v_max
    assert support.v_max - support.v_min < 1.2 * (high - low)


def test_sparse_rewards_get_a_narrow_support():
    pong = reward_range([-1.0] * 24 + [1.0] + [0.0] * 975, [])
    assert estimate_support(pong, 0.99) == (-11, 11)
    assert estimate_support(reward_range([0.0], [-1.0, 1.0]), 0.99) == (-1.1, 1.1)
    assert estimate_support(reward_range([0.0], []), 1.0) == (-0.05, 1.05)


@pytest.mark.parametrize("bound", [{"v_min": 500}, {"v_max": -500}, {"v_max": 3}])
def test_a_given_bound_is_kept_and_the_other_fits_around_it(bound):
    support = CategoricalSpec(**bound).with_support(reward_range([1.0], []), 0.99)
    assert support.v_min < support.v_max
    assert support.model_dump(include=set(bound)) == bound


def test_an_atari_time_limit_counts_actions_and_not_frames():
    spec = EnvSpec(id="PongNoFrameskip-v4", preprocessing="atari", kwargs={"max_episode_steps": 9})
    with make_env(spec) as env:
        env.reset(seed=0)
        assert [env.step(0)[3] for _ in range(9)] == [False] * 8 + [True]
