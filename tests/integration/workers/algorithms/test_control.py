"""What the continuous, offline and reward-free agents do over many updates."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from harness.datasets import pendulum_mixed, store
from harness.lockstep import RunFailed
from replayforge.policy.policy import answer_for
from tests.support.parts import (
    fixed_batches,
    new_trainer,
    trained_algorithm,
    two_devices,
    values_of,
    warm_up,
)
from tests.toy_envs import Ring

CONTINUOUS = {"actions": "continuous"}
UNSCORED = {"every_env_steps": None, "episodes": 1}


def history(trainer, batches, updates):
    """Each network's weights as one vector, at the start and after each update."""

    def flat():
        values = values_of(trainer)
        return {
            network: np.hstack(
                [x.ravel() for name, x in values.items() if name.startswith(f"{network}/")] or [0]
            )
            for network in trainer.agent.networks
        }

    return [flat(), *(trainer.train(batches, update, 1) and flat() for update in range(updates))]


def test_td3_moves_its_policy_and_targets_every_second_update_on_two_devices(new_run):
    run = warm_up(
        new_run("Shapes", CONTINUOUS, agent={"type": "td3", "tau": 0.25, "batch_size": 8})
    )
    trainer = new_trainer(run, two_devices())
    seen = history(trainer, fixed_batches(run, trainer), 4)
    for update, (before, after) in enumerate(itertools.pairwise(seen), start=1):
        moved = {name for name in before if (before[name] != after[name]).any()}
        assert moved == ({"critics"} if update % 2 else set(before))
    for name in ("policy", "critics"):
        expected = 0.75 * seen[1][f"target_{name}"] + 0.25 * seen[2][name]
        assert seen[2][f"target_{name}"] == pytest.approx(expected, abs=1e-6)


def test_qt_opts_older_copies_trail_its_target_by_one_period_and_two(new_run):
    agent = {
        "type": "qt_opt",
        "tau": 0.5,
        "lag_updates": 2,
        "batch_size": 4,
        "search": {"rounds": 1},
    }
    run = warm_up(new_run("Shapes", CONTINUOUS, agent=agent))
    trainer = new_trainer(run)
    seen = history(trainer, fixed_batches(run, trainer), 5)
    assert len({weights["target_q"].tobytes() for weights in seen}) == 6
    for update, weights in enumerate(seen):
        copied = update - update % 2
        assert (weights["lagged_q"] == seen[copied]["target_q"]).all()
        assert (weights["twice_lagged_q"] == seen[max(0, copied - 2)]["target_q"]).all()


@pytest.mark.exhaustive
def test_entropy_free_critics_value_an_endless_reward_without_the_bonus(new_run):
    agent = {"type": "sac", "gamma": 0.9, "learn_temperature": False, "tau": 0.2, "batch_size": 64}
    agent |= {"entropy_free_critics": {"samples": 4}, "learning_rate": 3e-3}
    run = new_run(
        "Endless", {"continuous": True}, agent=agent, evaluation=UNSCORED, stop={"updates": 2500}
    )
    run.start().finish()
    assert answer_for(run.policy("latest"), [1], None, None, None).state_value == pytest.approx(
        10, abs=0.1
    )
    soft = trained_algorithm(run).critics(tf.ones([1, 1]), tf.zeros([1, 1]))
    assert np.ravel(soft) == pytest.approx(10 + 9 * np.log(2), abs=0.3)  # nearly uniform actions


@pytest.mark.exhaustive
def test_c_learning_finds_the_exact_density_of_future_states(new_run):
    gamma = 0.7
    agent = {
        "type": "c_learning",
        "gamma": gamma,
        "max_odds": 1e6,
        "future_share": 0.0,
        "tau": 0.05,
    }
    agent |= {"network": {"hidden": [64]}, "batch_size": 1024, "learning_rate": 1e-3}
    replay = {"warmup_steps": 30_000, "samples_per_insert": 1024}
    run = new_run("Ring", agent=agent, replay=replay, evaluation=UNSCORED, stop={"updates": 2500})
    algorithm = trained_algorithm(run.start().finish())
    state, goal = np.eye(5, dtype=np.float32)[np.indices((5, 5)).reshape(2, -1)]
    # The targets average out the last updates' noise.
    logits = algorithm.target_critics(tf.concat([state, goal], -1), tf.zeros([25, 1]))
    density = np.exp(np.mean(logits, axis=0)).reshape(5, 5) / 5  # all states are equally common
    exact = (1 - gamma) * Ring.CHANCES @ np.linalg.inv(np.eye(5) - gamma * Ring.CHANCES)
    assert np.ptp(exact) > 0.25
    assert density == pytest.approx(exact, abs=0.03)


@pytest.mark.parametrize(
    "agent",
    [
        {"type": "bc", "loss": "likelihood"},
        pytest.param(
            {
                "type": "cql",
                "cloning_updates": 30,
                "gap_budget": 1e9,
                "conservatism_learning_rate": 20,
            },
            marks=pytest.mark.exhaustive,
        ),
    ],
)
def test_an_offline_run_has_no_actors_and_takes_actions_on_and_past_the_bounds(
    new_run, tmp_path, agent
):
    arrays = {name: x[-400:] for name, x in pendulum_mixed(np.random.default_rng(0)).items()}
    assert {-2, 2} <= set(arrays["actions"].ravel())
    arrays["actions"][0] = 2.5
    store(arrays, str(tmp_path), "swings")
    evaluation = {"every_updates": 25, "episodes": 1}
    run = new_run(
        "Pendulum-v1",
        agent=agent,
        data={"offline": "swings"},
        evaluation=evaluation,
        stop={"updates": 60},
    )
    state = run.start().finish().state
    assert (state.updates, state.env_steps, state.replay_size) == (60, 0, 400)
    assert state.finished == {"probe-0", "learner-0", "evaluator-0"}
    assert [report.position.updates for report in run.reports("scored")] == [25, 50, 60]
    (warning,) = run.reports("noted")
    assert "1 " in warning.message and "clipped" in warning.message
    assert np.isfinite(list(run.reports("measured")[-1].point.values.values())).all()
    if "gap_budget" in agent:  # its weight has fallen as far as it may
        assert np.exp(trained_algorithm(run).log_conservatism.numpy()) == pytest.approx(
            1e-6, rel=1e-4
        )


@pytest.mark.parametrize(
    ("env", "agent", "cause"),
    [
        ("Pendulum-v1", "drq", "the observation has none"),
        ("Pendulum-v1", "c_learning", "achieved_goal and desired_goal"),
    ],
)
def test_an_environment_that_lacks_what_the_agent_needs_is_refused(new_run, env, agent, cause):
    with pytest.raises(RunFailed, match=cause):
        new_run(env, agent={"type": agent}).probe()
