"""What a resume may change in a spec."""

import pytest

from replayforge.api_schema.parsing.problems import InvalidInput, validate
from replayforge.api_schema.resumption import Resumption
from replayforge.api_schema.spec import ExperimentSpec

FALLING = {"type": "dqn", "final_learning_rate": 1e-5, "learning_rate_over_updates": 7}
PLUGIN = {"type": "lab.sarsa", "options": {"epsilon": 0.5, "width": 3}}


def resumed(agent, changes):
    """The agent's options that changed."""
    document = {"env": {"id": "Any-v0"}, "agent": agent, "stop": {"updates": 100}}
    spec = validate(ExperimentSpec, document | {"replay": {"samples_per_insert": None}})
    changed = validate(ExperimentSpec, validate(Resumption, changes).applied_to(spec))
    before, after = (x.model_dump(mode="json")["agent"] for x in (spec, changed))
    return {name: value for name, value in after.items() if value != before.get(name)}


@pytest.mark.parametrize(
    ("agent", "given", "implied"),
    [
        ({"type": "td3"}, {"exploration_noise": 0.3, "policy_learning_rate": 1e-5}, {}),
        ({"type": "qt_opt"}, {"epsilon": 0.3}, {}),
        ({"type": "sac"}, {"choice_entropy_share": 0.5}, {}),
        ({"type": "sac", "learn_temperature": False}, {"temperature": 0.3}, {}),
        ({"type": "auto"}, {"learning_rate": 0.5}, {}),
        (PLUGIN, {"options": {"epsilon": 0.1}}, {"options": {"epsilon": 0.1, "width": 3}}),
        (
            {"type": "dqn", "epsilon": {"start": 0.9, "over_env_steps": 7}},
            {"epsilon": {"end": 0.2}},
            {"epsilon": {"start": 0.9, "end": 0.2, "over_env_steps": 7}},
        ),
        (
            {"type": "ape_x"},
            {"epsilon": {"start": 0.2, "end": 0.1, "over_env_steps": 9}},
            {"epsilon_ladder": None},
        ),
        ({"type": "dqn"}, {"epsilon_ladder": {"base": 0.2, "exponent": 1}}, {"epsilon": None}),
        (
            FALLING,
            {"learning_rate": 0.5},
            {"final_learning_rate": None, "learning_rate_over_updates": None},
        ),
        (FALLING, {"learning_rate": 0.5, "learning_rate_over_updates": 50}, {}),
        (
            FALLING,
            {"learning_rate": 0.5, "final_learning_rate": 0.1},
            {"learning_rate_over_updates": 100},
        ),
    ],
)
def test_a_change_takes_effect_and_leaves_the_rest(agent, given, implied):
    assert resumed(agent, {"agent": given}) == given | implied


@pytest.mark.parametrize(
    ("agent", "changes", "field"),
    [
        ({"type": "dqn"}, {"agent": {"gamma": 0.5}}, "agent.gamma"),
        ({"type": "dqn"}, {"agent": {"network": {"hidden": [4]}}}, "agent.network"),
        ({"type": "dqn"}, {"replay": {"capacity": 5000}}, "replay.capacity"),
        ({"type": "dqn"}, {"seed": 1}, "seed"),
        ({"type": "sac"}, {"agent": {"epsilon": 0.1}}, "agent.epsilon"),
        ({"type": "sac"}, {"agent": {"temperature": 0.1}}, "agent.temperature"),
        (PLUGIN, {"agent": {"options": {"width": 4}}}, "agent.options.width"),
    ],
)
def test_any_other_change_is_refused_by_name(agent, changes, field):
    with pytest.raises(InvalidInput, match=f"^{field}: cannot change"):
        resumed(agent, changes)


@pytest.mark.parametrize("name", ["learning_rate", "epsilon"])
@pytest.mark.parametrize("value", [-1, True, "fast", [1]])
def test_a_bad_value_is_refused(name, value):
    with pytest.raises(InvalidInput, match=f"^agent.{name}"):
        resumed({"type": "dqn"}, {"agent": {name: value}})


@pytest.mark.parametrize(
    ("span", "stop", "changed"),
    [
        (None, {"updates": 900}, {"learning_rate_over_updates": 900}),
        (None, {"seconds": 60}, {}),
        (7, {"updates": 900}, {}),
    ],
)
def test_a_rate_that_falls_over_the_whole_run_follows_a_new_limit(span, stop, changed):
    assert resumed(FALLING | {"learning_rate_over_updates": span}, {"stop": stop}) == changed
