"""Specs with no Python environment."""

import pytest

from replayforge.api_schema.parsing.problems import InvalidInput, validate
from replayforge.api_schema.references import read_spec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.sweeps import SweepSpec
from replayforge.policy.codec import encode_observation
from replayforge.workers.envs.declared import build_space, describe_declared
from replayforge.workers.probe.env_check import reward_range

BOX, CHOICE = {"type": "box", "low": [0, 0], "high": [1, 5]}, {"type": "discrete", "n": 3}
OUTSIDE = {"external": True, "observation_space": BOX, "action_space": CHOICE}
LOGS = {"data": {"offline": "logs"}, "stop": {"updates": 100}}


def outside(**changes):
    return {"env": OUTSIDE | changes, "stop": {"env_steps": 5000}}


@pytest.mark.parametrize(
    ("space", "built"),
    [
        (BOX, "Box(0.0, [1. 5.], (2,), float32)"),
        ({"type": "box", "low": -1, "high": 1}, "Box(-1.0, 1.0, (1,), float32)"),
        ({"type": "box", "shape": [8, 8], "dtype": "uint8"}, "Box(0, 255, (8, 8), uint8)"),
        ({"type": "discrete", "n": 3, "start": -1}, "Discrete(3, start=-1)"),
        ({"type": "discrete", "labels": ["on", "off"]}, "Discrete(2)"),
        ({"type": "multi_discrete", "nvec": [3, 4]}, "MultiDiscrete([3 4])"),
        ({"type": "multi_binary", "n": 2}, "MultiBinary(2)"),
        (
            {"type": "dict", "spaces": {"z": CHOICE, "a": CHOICE}},
            "Dict('z': Discrete(3), 'a': Discrete(3))",
        ),
    ],
)
def test_a_declared_space_is_gymnasiums_and_is_stored_as_written(space, built):
    spec = validate(ExperimentSpec, outside(observation_space=space))
    assert str(build_space(spec.env.observation_space)) == built
    assert spec.model_dump(mode="json")["env"]["observation_space"] == space


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"stop": {"updates": 5}}, "env: is required, unless data.offline"),
        (outside(external=False), "env.external: must be true with declared spaces"),
        (outside(action_space=None), "env.action_space: is required with env.external"),
        (outside(id="CartPole-v1"), "env.external: has no effect beside env.id"),
        (outside(action_repeat=2), "env.action_repeat: has no effect without a Python"),
        (outside(action_space={"type": "box", "shape": [2]}), "action_space: needs low and high"),
        (outside(action_space=BOX | {"high": [1]}), "action_space.high: has 1 items"),
        (outside(action_space=BOX | {"low": 2}), "action_space.low: 2 is above its high, 1"),
        (outside(action_space=BOX | {"low": [[0], [0]]}), "low: should be a number, or a flat"),
        (outside(action_space=BOX | {"low": 0.5, "dtype": "int64"}), "low: should hold whole"),
        (outside(action_space=BOX | {"n": 2}), "action_space.n: is not for a box"),
        (outside(action_space=CHOICE | {"labels": ["a", "b"]}), "labels: has 2 items"),
        (
            outside(observation_space={"type": "dict", "spaces": {"a": {"type": "discrete"}}}),
            "observation_space.spaces.a.n: a discrete needs n or labels",
        ),
        (outside(observation_space={"type": "box", "shape": [9999] * 3}), "should have 1 to"),
        (outside() | LOGS, "env.external: cannot be used with data.offline"),
        (outside() | {"replay": {"hindsight": {}}}, "replay.hindsight: needs a Python"),
        (outside() | {"evaluation": {"gamma": 0.9}}, "evaluation.gamma: has no effect"),
        (LOGS | {"stop": {"mean_return": 5}}, "stop.mean_return: needs an environment"),
        (LOGS | {"evaluation": {"metric": "success"}}, "evaluation.metric: has no effect"),
    ],
)
def test_a_mistake_is_named(document, cause):
    with pytest.raises(InvalidInput, match=cause):
        validate(ExperimentSpec, document)


def test_estimates_take_the_agents_discount_and_a_sweep_needs_one_for_all():
    for agent, gamma in [({"type": "iql", "gamma": 0.9}, 0.9), ({"type": "bc"}, 0.99)]:
        assert validate(ExperimentSpec, LOGS | {"agent": agent}).evaluation.gamma == gamma
    sweep = {"base": LOGS, "grid": {"agent.gamma": [0.9, 0.99]}}
    with pytest.raises(InvalidInput, match=r"base\.evaluation\.gamma: must be set"):
        validate(SweepSpec, sweep).variants()
    sweep["base"] = LOGS | {"evaluation": {"gamma": 0.95}}
    assert len(validate(SweepSpec, sweep).variants()) == 2


def test_going_on_with_an_outside_simulator_takes_the_sources_spaces():
    spaces = {"observation_space": BOX, "action_space": CHOICE}
    source = validate(ExperimentSpec, LOGS | {"env": spaces, "agent": {"type": "iql"}})
    for env in ({"external": True}, {"id": "CartPole-v1"}):
        document = {"env": env, "initial_weights": {"experiment": "a"}, "stop": {"env_steps": 5000}}
        spec, _ = read_spec(document, lambda _: source)
        assert spec.env.action_space == (source.env.action_space if "external" in env else None)


@pytest.mark.parametrize(
    ("labels", "given", "index"),
    [(["1.0", "2.0"], 1, 0), (["0", "50"], 50.0, 1), (["a", "b"], " b", 1), (["a", "b"], 1, 1)],
)
def test_a_number_is_a_labels_index_only_if_no_label_is_a_number(labels, given, index):
    spec = validate(
        ExperimentSpec, outside(observation_space={"type": "discrete", "labels": labels})
    )
    environment = describe_declared(spec.env, reward_range([], []))
    assert encode_observation(environment, given) == [index]
