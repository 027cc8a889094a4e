"""A spec that leaves the agent to the probe, and what any pick must meet."""

import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st

from replayforge.api_schema.agents.auto import Task, pick
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.parsing.problems import InvalidInput, validate
from replayforge.api_schema.sections import DataSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.envs.spaces import describe_actions, describe_observations
from replayforge.workers.probe.env_check import reward_range

TWO_LINES = {"env": {"import": "battery:Battery"}, "stop": {"env_steps": 5000}}
AMOUNT = Box(-1, 1, (2,))
ACTIONS = [Discrete(3), AMOUNT, Dict(a=Discrete(2), b=AMOUNT)]
ACTIONS += [MultiDiscrete([3] * choices) for choices in (2, 16, 17)]


@pytest.mark.parametrize("agent", [{}, {"agent": None}, {"agent": {}}, {"agent": {"type": "auto"}}])
def test_storing_a_spec_leaves_the_agents_defaults_open(agent):
    spec = validate(ExperimentSpec, TWO_LINES | agent)
    stored = ExperimentSpec.model_validate_json(spec.model_dump_json())
    assert (stored.name, stored.awaits_agent) == ("auto-Battery", True)
    named = {"agent": {"type": "drq"}}
    expected = validate(ExperimentSpec, TWO_LINES | named | {"name": "auto-Battery"}).model_dump()
    assert validate(ExperimentSpec, stored.model_dump(mode="json") | named).model_dump() == expected


@pytest.mark.parametrize(
    ("sections", "fault"),
    [
        ({"agent": {"dueling": True}}, "agent.dueling: .*name an agent.type, such as dqn"),
        ({"agent": {"gama": 0.9}}, "agent.gama: unknown key; did you mean gamma"),
        ({"evaluation": {"direction": "min"}}, "evaluation.direction: min would keep"),
        ({"replay": {"warmup_steps": 5000}}, "replay.warmup_steps: 5000 uses up stop.env_steps"),
    ],
)
def test_what_no_agent_could_mend_is_refused_at_once(sections, fault):
    with pytest.raises(InvalidInput, match=fault):
        validate(ExperimentSpec, TWO_LINES | sections)


@given(
    observations=st.sampled_from([AMOUNT, Discrete(5), Box(0, 255, (48, 48, 3), "uint8")]),
    actions=st.sampled_from(ACTIONS),
    episode_steps=st.none() | st.integers(1, 10**6),
    has_time_limit=st.booleans(),
    budget=st.integers(1, 10**9),
    data=st.sampled_from([{}, {"offline": "logged"}, {"demonstrations": "expert"}]),
)
def test_every_pick_is_a_valid_spec_whose_agent_takes_the_actions(
    observations, actions, episode_steps, has_time_limit, budget, data
):
    environment = EnvironmentSpec(
        observations=describe_observations(observations),
        actions=describe_actions(actions),
        rewards=reward_range([], []),
    )
    is_limited = has_time_limit and episode_steps is not None
    settings = pick(Task(environment, episode_steps, is_limited, budget, DataSpec(**data))).settings
    stop = {"updates" if "offline" in data else "env_steps": budget}
    env = TWO_LINES["env"] | settings.get("env", {})
    agent = validate(ExperimentSpec, settings | {"env": env, "stop": stop, "data": data}).agent
    assert environment.actions.kind in agent.action_kinds
    agent.check_environment(environment)


@pytest.mark.parametrize(
    ("observed", "actions", "budget", "picked"),
    [
        (10, AMOUNT, 200_000, ("sac", (128, 128), 4)),
        (11, AMOUNT, 200_000, ("simba_v2", (64,), 1)),
        (10, AMOUNT, 200_001, ("simba_v2", (128,), 4)),
        (63, AMOUNT, 50_000, ("simba_v2", (128,), 4)),
        (13, ACTIONS[2], 50_000, ("sac", (256, 256), 4)),
    ],
)
def test_the_pick_for_amounts_grows_with_the_task(observed, actions, budget, picked):
    environment = EnvironmentSpec(
        observations=describe_observations(Box(-1, 1, (observed,))),
        actions=describe_actions(actions),
        rewards=reward_range([], []),
    )
    settings = pick(Task(environment, 1000, True, budget, DataSpec())).settings
    spec = validate(ExperimentSpec, TWO_LINES | settings)
    assert (spec.agent.type, spec.agent.network.hidden, spec.actors.envs) == picked


@pytest.mark.parametrize(
    ("actions", "facts", "picked"),
    [
        *((actions, {}, ("iql", (128, 128), 4e-3)) for actions in ACTIONS[:4]),
        (ACTIONS[4], {}, ("iql", (256, 256), 2e-3)),
        (AMOUNT, {"has_own_layers": True}, ("iql", (256, 256), 2e-3)),
        *((actions, {"has_rewards": False}, ("bc", (256, 256), 1e-3)) for actions in ACTIONS[:2]),
    ],
)
def test_a_dataset_is_only_copied_if_it_has_no_rewards(actions, facts, picked):
    environment = EnvironmentSpec(
        observations=describe_observations(AMOUNT),
        actions=describe_actions(actions),
        rewards=reward_range([], []),
    )
    offline = {"data": {"offline": "logged"}, "stop": {"updates": 5000}}
    task = Task(environment, 100, True, 5000, DataSpec(**offline["data"]), **facts)
    agent = validate(ExperimentSpec, TWO_LINES | offline | pick(task).settings).agent
    assert (agent.type, agent.network.hidden, agent.learning_rate) == picked
