"""Agents with several choices train with other features on, and act as they were trained."""

import gymnasium
import numpy as np
import pytest

from replayforge.policy.policy import act_with_values
from replayforge.workers.learner.agent_builder import AgentBuilder
from tests.support.agents import NO_XLA, act, windows_of
from tests.support.parts import trained_agent, window_from

STEPS = 4


def encoded_crane_action(action):
    return [action["direction"] + 1, action["hook"], action["distance"][0] - 1]


@pytest.mark.parametrize(
    ("env_id", "agent", "encode"),
    [
        ("Depots", {"type": "rainbow", "auxiliary": [{"type": "reward"}]}, list),
        ("Crane", {"type": "sac", "n_step": 2}, encoded_crane_action),
    ],
    ids=["rainbow", "sac"],
)
def test_a_recurrent_policy_remembers_its_actions_as_the_learner_does(
    new_run, env_id, agent, encode
):
    env_id = f"tests.support.choice_envs:{env_id}-v0"
    network = {"hidden": [8], "recurrent": {"cell": "gru", "units": 8, "sees_reward": False}}
    run = new_run(
        env_id,
        agent=agent | {"network": network, "batch_size": 4},
        replay={"sequence_length": STEPS, "warmup_steps": 60, "priority_exponent": 0.5},
        actors={"envs": 1},
        learner=NO_XLA,
        stop={"updates": 12},
    )
    run.start().finish()  # the environment fails the run at an illegal action
    assert "update_skipped" not in [note.reason for note in run.reports("noted")]

    env, policy = gymnasium.make(env_id), run.policy("latest")
    (observation, info), state, rows, values = env.reset(seed=0), None, [{}], []
    for position in range(STEPS):
        answer = act_with_values(policy, observation, state, info.get("action_mask"), None)
        rows[-1] |= {"observation_0": observation, **info}
        observation, _, _, _, info = env.step(answer.action)
        rows.append({"position": position + 1, "action": encode(answer.action)})
        state = answer.state
        values.append(answer.state_value)

    builder, trained = AgentBuilder(run.spec, run.environment), trained_agent(run)
    window = window_from(builder, windows_of(builder, rows, [0]))
    choice = act(trained, trained.torso.unroll(window)(0), mask=window.mask())
    assert choice.action.numpy() == pytest.approx(window.action.numpy(), abs=1e-4)
    expected = trained.reward_scale.unscaled(choice.state_value).numpy()
    assert np.array(values) == pytest.approx(expected, rel=1e-4)
