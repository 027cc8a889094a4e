"""The defaults that a spec with `initial_weights` takes from its source."""

import pytest

from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.api_schema.references import read_spec
from replayforge.api_schema.spec import ExperimentSpec

BASE = {"env": {"id": "Any-v0"}, "stop": {"env_steps": 5000}}
OFFLINE = {"data": {"offline": "logs"}, "stop": {"updates": 10}}
NETWORK = {"hidden": [7], "normalize_observations": False}
SUPPORT = {"type": "categorical", "atoms": 5, "v_min": -1, "v_max": 9}
SOURCE = {"type": "dqn", "gamma": 0.5, "reward_scale": 0.01, "dueling": True, "network": NETWORK}


def tuned(source_agent, source_sections=None, **sections):
    source, _ = read_spec(BASE | {"agent": source_agent} | (source_sections or {}))
    document = BASE | {"initial_weights": {"experiment": "first"}} | sections
    return read_spec(document, {"first": source}.get)[0]


def test_what_shapes_the_weights_follows_the_source_unless_it_is_given():
    stacked = {"env": {"id": "Other-v0", "frame_stack": 3, "kwargs": {"g": 1}}}
    spec = tuned(SOURCE | {"distribution": SUPPORT}, stacked, agent={"type": "dqn"})
    agent = spec.agent
    assert (spec.env.id, spec.env.frame_stack, spec.env.kwargs) == ("Any-v0", 3, {})
    assert (agent.reward_scale, agent.dueling, agent.gamma) == (0.01, True, 0.99)
    assert agent.network.model_dump(mode="json").items() >= NETWORK.items()
    assert agent.distribution.model_dump().items() >= SUPPORT.items()

    given = {"reward_scale": 2, "network": {"hidden": [9]}, "distribution": {"type": "quantile"}}
    agent = tuned(SOURCE | {"distribution": SUPPORT}, agent={"type": "dqn"} | given).agent
    assert (agent.reward_scale, agent.distribution.type) == (2, "quantile")
    assert (agent.network.hidden, agent.network.normalize_observations) == ((9,), False)


def test_another_type_keeps_what_sets_it_apart():
    agent = tuned(SOURCE, agent={"type": "rainbow"}).agent
    assert (agent.noisy, agent.distribution.type, agent.network.hidden) == (
        True,
        "categorical",
        (7,),
    )
    assert tuned(SOURCE, agent={"type": "r2d2"}).agent.network.recurrent


@pytest.mark.parametrize("sections", [{}, {"agent": {"type": "auto"}}])
def test_with_no_agent_named_the_source_gives_its_own(sections):
    agent = tuned(SOURCE, stop={"env_steps": 50_000}, **sections).agent
    assert (agent.type, agent.gamma, agent.dueling) == ("dqn", 0.5, True)
    assert agent.epsilon.over_env_steps == 10_000  # a fifth of this run, not of the source


def test_the_probe_still_chooses_if_the_source_has_no_agent_that_can_go_on():
    assert tuned({"type": "auto"}).awaits_agent
    spec = tuned({"type": "rce", "network": NETWORK}, {"data": {"examples": "goals"}})
    assert spec.awaits_agent and spec.agent.network.hidden == (7,)


@pytest.mark.parametrize("sections", [{}, {"agent": {"type": "auto"}}])
def test_a_cloned_policy_goes_on_with_an_agent_that_can_take_it(sections):
    cloning = {"type": "bc", "network": NETWORK}
    agent = tuned(cloning, OFFLINE, **sections).agent
    assert (agent.type, agent.network.hidden, agent.gamma) == ("iql", (7,), 0.99)
    assert tuned(cloning, OFFLINE, data={"examples": "goals"}, **sections).awaits_agent


@pytest.mark.parametrize(
    ("source", "given", "temperature"),
    [("iql", {}, 0.05), ("iql", {"temperature": 0.3}, 0.3), ("cql", {}, 1)],
)
def test_sac_starts_cool_from_a_policy_that_had_no_temperature(source, given, temperature):
    spec = tuned({"type": source}, OFFLINE, agent={"type": "sac"} | given)
    assert spec.agent.temperature == temperature


@pytest.mark.parametrize("kind", AGENT_TYPES)
@pytest.mark.parametrize("is_named", [True, False])
def test_every_agent_can_follow_one_of_its_type(kind, is_named):
    source = ExperimentSpec.defaults_for(kind)
    document = source.model_dump(mode="json", include={"data", "stop"}) | {"env": BASE["env"]}
    document |= {
        "initial_weights": {"experiment": "first"},
        "agent": {"type": kind} if is_named else {},
    }
    spec, _ = read_spec(document, lambda _: source)
    assert spec.agent.model_dump(exclude={"epsilon"}) == source.agent.model_dump(
        exclude={"epsilon"}
    )


@pytest.mark.parametrize(
    ("agent", "start"),
    [
        ({}, 0.1),
        ({"epsilon": {"end": 0.3}}, 0.3),
        ({"epsilon": {"start": 1}}, 1),
        ({"noisy": True}, 0),
    ],
)
def test_exploration_starts_low_unless_it_is_given(agent, start):
    assert tuned(SOURCE, agent={"type": "dqn"} | agent).agent.epsilon.start == start
    assert read_spec(BASE | {"agent": {"type": "dqn"}})[0].agent.epsilon.start == 1


@pytest.mark.parametrize(
    ("sections", "final"),
    [
        ({}, 2e-5),
        ({"learner": {"replicas": 3}}, 2e-5),
        ({"agent": {"learning_rate": 1e-5}}, None),
        ({"replay": {"samples_per_insert": None}}, None),
        ({"stop": {"env_steps": None, "seconds": 60}}, None),
    ],
)
def test_no_setting_of_the_source_works_against_the_users_own(sections, final):
    spec = tuned(SOURCE | {"final_learning_rate": 2e-5}, **sections)
    assert spec.agent.final_learning_rate == final


@pytest.mark.parametrize(("theirs", "ours"), [("auto", 2), (0.01, "auto")])
def test_values_do_not_move_between_a_measured_and_a_fixed_reward_scale(theirs, ours):
    with pytest.raises(ValueError, match=f"reward_scale: .* their values with {theirs}"):
        tuned({"type": "dqn", "reward_scale": theirs}, agent={"type": "dqn", "reward_scale": ours})


def test_a_source_without_rewards_suits_any_reward_scale():
    cloned = {"data": {"offline": "logs"}, "stop": {"updates": 9}}
    assert tuned({"type": "bc"}, cloned, agent={"type": "sac", "reward_scale": 2})
