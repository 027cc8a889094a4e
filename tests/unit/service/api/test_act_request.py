"""What `/act` refuses before it has cost much, and what it must still take."""

import json
import tracemalloc

import numpy as np
import pytest

from replayforge.api_schema.acting import ActRequest
from replayforge.api_schema.actions import DiscreteActions
from replayforge.api_schema.environment import EnvironmentSpec, ObservationLeaf
from replayforge.api_schema.parsing.problems import InvalidInput
from replayforge.service.api import act_request


def observing(**shapes):
    leaves = [
        ObservationLeaf(path=[key], kind="vector", shape=shape, dtype="uint8")
        for key, shape in shapes.items()
    ]
    return EnvironmentSpec.model_construct(observations=leaves, actions=DiscreteActions(count=50))


@pytest.mark.parametrize("item", ["[],", "{},", "0,", "[", '{"a":'])
def test_more_values_than_an_observation_has_are_refused_unparsed(item):
    body, environment = f'{{"observation": [{item * 10**6}'.encode(), observing(a=[84, 84])
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInput, match=r"too many for an observation of shape \(84, 84\)"):
            act_request.parse_steps(ActRequest, body, environment)
        assert tracemalloc.get_traced_memory()[1] < len(body) / 10
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("indent", [None, 2])
def test_a_whole_step_of_any_size_needs_few_spare_values(monkeypatch, indent):
    monkeypatch.setattr(act_request, "SPARE_VALUES", 8)
    shapes = {"camera": [210, 160, 3], "thin": [500, 1, 1, 1], "one": []}
    observation = {key: np.zeros(shape, int).tolist() for key, shape in shapes.items()}
    observation["action_mask"] = mask = [True] * 50
    step = {"observation": observation, "action_mask": mask, "reward": 1.0, "state": "A" * 10**5}
    body = json.dumps(step, indent=indent).encode()
    assert act_request.parse_steps(ActRequest, body, observing(**shapes)).model_dump() == step


@pytest.mark.parametrize(
    "step",
    [
        {"observation": {"a": [0, "text"]}},
        {"observation": {"a": [[0], [{"b": ["text"]}]]}},
        {"observation": 0, "action_mask": [1, "text"]},
    ],
)
def test_text_among_numbers_never_reaches_numpy(step):
    with pytest.raises(InvalidInput, match=f"{list(step)[-1]}: should hold numbers, not text"):
        act_request.parse_steps(ActRequest, json.dumps(step).encode(), observing(a=[2]))


def test_keys_that_the_policy_leaves_out_may_hold_text_and_large_arrays():
    observation = {"a": [0, 1], "words": ["go", "left"], "camera": [0] * 10**5}
    body = json.dumps([{"observation": observation}] * 2).encode()
    assert len(act_request.parse_steps(ActRequest, body, observing(a=[2]), ignores_keys=True)) == 2
