"""Whole runs with the compiled trainer, on environments whose true values are known."""

import pytest

from replayforge.policy.policy import act_with_values

QUICK = {"learning_rate": 0.01, "target_every_updates": 10}


def values_at(run, observation, mask=None):
    return act_with_values(run.policy("latest"), observation, None, mask, None).values


def test_an_endless_reward_past_the_support_brings_a_warning(new_run):
    distribution = {"v_min": 0, "v_max": 4}
    agent = QUICK | {"type": "c51", "gamma": 0.9, "distribution": distribution}
    run = new_run("Endless", agent=agent).start().finish()
    assert [note.reason for note in run.reports("noted")] == ["support_clipped"]
    assert "[0, 4]" in run.reports("noted")[0].message


@pytest.mark.parametrize(
    ("agent", "scale"),
    [("rainbow", "auto"), pytest.param("c51", 0.1, marks=pytest.mark.exhaustive)],
)
def test_an_endless_reward_under_a_time_limit_is_valued_at_ten(new_run, agent, scale):
    agent = QUICK | {"type": agent, "gamma": 0.9, "epsilon": 0.5, "reward_scale": scale}
    run = new_run("Endless", agent=agent, stop={"env_steps": 4000}).start().finish()
    assert values_at(run, [1]) == pytest.approx([10, 10], abs=0.3)
    assert run.reports("noted") == []


def test_the_target_uses_the_next_states_mask(new_run):
    agent = QUICK | {"gamma": 0.9, "dueling": True, "double": True, "epsilon": 1, "loss": "squared"}
    run = new_run("Trap", agent=agent, stop={"env_steps": 3000}).start().finish()
    assert values_at(run, 1, [1, 1]) == pytest.approx([0, 100], abs=1)
    assert values_at(run, 0, [1, 0]) == [pytest.approx(0, abs=1), None]


def test_sac_values_a_reward_and_its_entropy_bonus_exactly(new_run):
    agent = {"type": "sac", "gamma": 0.5, "learn_temperature": False, "tau": 0.1, "batch_size": 64}
    agent |= {"learning_rate": 0.01}
    run = new_run("Endless", {"continuous": True}, agent=agent, stop={"env_steps": 2500})
    run.start().finish()
    # No action is better, so the policy nears uniform on [-1, 1], whose entropy is log 2.
    value = act_with_values(run.policy("latest"), [1], None, None, None).state_value
    assert value == pytest.approx(2 + 0.69, abs=0.1)
