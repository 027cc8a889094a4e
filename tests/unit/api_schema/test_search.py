"""A sweep's `search`: its ranges, its errors, and each agent's own space."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.api_schema.parsing.documents import parse_document, with_lines
from replayforge.api_schema.parsing.problems import InvalidInput, validate
from replayforge.api_schema.search_space import Dimension
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.sweeps import SweepSpec

FILE = """\
base:
  env: {id: CartPole-v1, kwargs: {price: 2.5}}
  agent: {type: dqn}
  stop: {env_steps: 1000}
search:
  space:
    agent.tau: {choices: [1, 0.5]}
    %s
"""
SPACES = {key: {"type": "discrete", "n": 2} for key in ("observation_space", "action_space")}
OUTSIDE = {"env": {"external": True, **SPACES}, "stop": {"env_steps": 1000}}


def space_of(base):
    return validate(SweepSpec, {"base": base, "search": {}}).resolved_space()


@pytest.mark.parametrize(
    ("line", "is_whole"),
    [
        ("agent.n_step: {low: 1, high: 2}", True),
        ("agent.target_every_updates: {low: 1e1, high: 1e3, log: true}", True),
        ("agent.max_gradient_norm: {low: 1, high: 10}", False),
        ("agent.epsilon.end: {low: 0, high: 1}", False),
        ("env.kwargs.size: {low: 4, high: 10}", True),
        ("env.kwargs.size: {low: 4, high: 10, integer: false}", False),
        ("env.kwargs.size: {low: 4.0, high: 10}", False),
        ("env.kwargs.share: {low: 0, high: 1}", False),
        ("env.kwargs.price: {low: 1, high: 5}", False),
    ],
)
def test_a_range_is_whole_where_its_setting_is(line, is_whole):
    sweep, path = validate(SweepSpec, parse_document(FILE % line)), line.partition(":")[0]
    assert sweep.resolved_space()[path].integer == is_whole
    assert {type(x.values[path]) for x in sweep.variants()} == {int if is_whole else float}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("agent.gamma: {low: 0.5, high: 2}", "less than or equal to 1"),
        ("agent.gama: {low: 0.5, high: 1}", "did you mean gamma"),
        ("agent.gamma: {low: 0.5, hihg: 1}", "did you mean high"),
        ("agent.gamma: {low: 0.9, high: 0.5}", "should be above low"),
        ("agent.gamma: {low: 0, high: 1, log: true}", "above 0 on a logarithmic scale"),
        ("agent.gamma: {low: no, high: 1}", "should be a number"),
        ("agent.gamma: [0.9, 0.99]", "should look like"),
        ("agent.gamma: {low: 0.9}", "should look like"),
        ("agent.gamma: {low: 0, high: 1, choices: [1]}", "should look like"),
        ("agent.gamma: {choices: []}", "at least 1"),
        ("agent.gamma: {choices: [0.9, 0.9]}", "twice"),
        ("agent.n_step: {low: 1, high: 2.5}", "integer"),
        ("agent.n_step: {choices: [1, 0]}", "n_step=0"),
        ("agent.loss: {low: 1, high: 3}", "huber"),
        ("seed: {low: 1, high: 3}", "list seeds in `seeds`"),
    ],
)
def test_a_bad_space_is_refused_at_its_line(line, words):
    text = (FILE % line).encode()
    with pytest.raises(InvalidInput) as refusal:
        validate(SweepSpec, parse_document(text)).variants()
    fault = with_lines(refusal.value.faults, text)[0]
    assert fault.line == 8 and words in fault.message


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"grid": {"agent.gamma": [1]}}, "together with grid"),
        ({"base": OUTSIDE}, "base.env.external: gives no final scores"),
        ({"base": {"env": {"id": "A-v0"}, "stop": {"mean_return": 9}}}, "every trial ends"),
        ({"search": None}, "write `search: {}`"),
        ({"search": {"trials": 995}}, "more than 1000 experiments"),
        (
            {"search": {"space": {"evaluation.metric": {"choices": ["return", "success"]}}}},
            "metric",
        ),
        ({"search": {"space": {"agent.type": {"choices": ["dqn", "sac"]}}}}, "type=sac"),
    ],
)
def test_a_search_that_cannot_work_is_refused(changes, words):
    base = {"env": {"id": "A-v0"}, "agent": {"type": "dqn", "double": True}, "stop": {"updates": 9}}
    with pytest.raises(InvalidInput, match=words):
        validate(SweepSpec, {"base": base, "search": {}} | changes).variants()


def test_a_space_with_too_many_corners_still_has_each_extreme_checked():
    space = {f"env.kwargs.{key}": {"low": 0, "high": 9} for key in range(31)}
    space["agent.n_step"] = {"choices": list(range(158, 258))}
    sweep = {"base": parse_document(FILE % "")["base"], "search": {"space": space}}
    with pytest.raises(InvalidInput, match="n_step=257"):
        validate(SweepSpec, sweep).variants()


@pytest.mark.parametrize("agent", [*AGENT_TYPES, "my.plugin"])
def test_each_agent_offers_a_valid_space(agent):
    data = dict.fromkeys(AGENT_TYPES[agent].needs_data[:1], "any") if agent in AGENT_TYPES else {}
    base = {
        "env": {"id": "A-v0"},
        "agent": {"type": agent},
        "data": data,
        "stop": {"updates": 9999},
    }
    offered, kept = ExperimentSpec.model_validate(base).agent.search_space(), space_of(base)
    assert offered.keys() - kept.keys() <= {"agent.n_step", "agent.gamma"}  # if unsupported
    assert "agent.learning_rate" in kept and len(kept) > 1


def test_the_default_space_leaves_alone_what_the_base_sets_and_the_discount_of_estimates():
    online = {"env": {"id": "A-v0"}, "stop": {"env_steps": 1000}}
    agent = {"type": "dqn", "learning_rate": 0.1, "epsilon": 0.1, "n_step": 1}
    assert list(space_of(online | {"agent": agent})) == [
        "agent.gamma",
        "agent.target_every_updates",
    ]
    with pytest.raises(InvalidInput, match="base sets all that dqn would search"):
        space_of(online | {"agent": agent | {"gamma": 1, "target_every_updates": 1}})
    logs = {"data": {"offline": "log"}, "agent": {"type": "iql"}, "stop": {"updates": 1000}}
    assert "agent.gamma" not in space_of(logs)
    assert "agent.gamma" in space_of(logs | {"evaluation": {"gamma": 0.9}})


def test_the_default_space_has_no_exploration_offline_and_keeps_what_copied_weights_mean():
    base = {"env": {"id": "A-v0"}, "agent": {"type": "dqn"}, "stop": {"updates": 1000}}
    offline = space_of(base | {"data": {"offline": "log"}})
    assert space_of(base).keys() - offline.keys() == {"agent.epsilon.end"}
    base |= {"agent": {"type": "bootstrapped_dqn"}}
    tuned = space_of(base | {"initial_weights": {"experiment": "source"}})
    assert space_of(base).keys() - tuned.keys() == {"agent.prior_scale"}


@given(st.floats(1e-9, 1e6), st.floats(1.0001, 1e5), st.floats(0, 1), st.booleans())
def test_rounding_keeps_a_value_in_its_range_and_near_where_it_was(low, factor, share, log):
    high = low * factor
    value = min(low + share * (high - low), high)
    rounded = Dimension(low=low, high=high, log=log).rounded(value)
    assert low <= rounded <= high
    assert abs(rounded - value) <= 0.0051 * min(high - low, value if log else high)
