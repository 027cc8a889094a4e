from typing import get_origin

import pytest
from pydantic import ValidationError

from harness import CHECKOUT
from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.api_schema.parsing.documents import parse_document
from replayforge.api_schema.parsing.problems import models_in, validate
from replayforge.api_schema.references import read_spec, with_references
from replayforge.api_schema.resumption import Resumption
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.sweeps import SweepSpec
from tests.support.specs import resolve

EXAMPLES = CHECKOUT / "examples"


def fields_below(model):
    for name, field in model.model_fields.items():
        yield model, name, field
        for inner in models_in(field.annotation):
            if inner is not model:  # a space may hold spaces
                yield from fields_below(inner)


def test_every_part_of_a_spec_is_frozen():
    for model, name, field in fields_below(ExperimentSpec):
        assert model.model_config["frozen"], model
        assert get_origin(field.annotation) is not list, (model, name)
    with pytest.raises(ValidationError, match="frozen"):
        resolve().agent.network.hidden = (8,)


def test_replacing_a_field_leaves_the_original_alone():
    spec = resolve()
    assert spec.replace_at("agent.network.hidden", (8,)).agent.network.hidden == (8,)
    assert spec == resolve()
    with pytest.raises(KeyError, match="hiden"):
        spec.replace(seed=1, hiden=(8,))


def test_filling_in_references_gives_a_new_spec():
    document = resolve().model_dump() | {"data": {"demonstrations": "My data"}}
    spec, references = read_spec(document)
    assert references == {"data.demonstrations": "My data"}
    assert with_references(spec, {"data.demonstrations": "abc"}).data.demonstrations == "abc"
    assert spec == read_spec(document)[0]


def test_a_sweep_without_a_name_takes_its_first_variants():
    base = {"env": {"id": "CartPole-v1"}, "stop": {"env_steps": 5000}}
    sweep = SweepSpec(base=base, grid={"agent.type": ["dqn", "c51"]}, seeds=[3])
    assert sweep.resolved_name() == "dqn-CartPole-v1-sweep"
    assert sweep.variants()[1].specs[0].name == "dqn-CartPole-v1-sweep type=c51 seed=3"


def test_every_field_is_described():
    for model, name, field in fields_below(ExperimentSpec):
        is_section = model is ExperimentSpec and models_in(field.annotation)
        assert field.description or is_section or name == "type", (model, name)


def test_every_agent_has_an_example():
    specs = (parse_document(path.read_bytes()) for path in EXAMPLES.glob("agents/*.yaml"))
    assert {spec["agent"]["type"] for spec in specs} == set(AGENT_TYPES)


def test_an_imported_auxiliary_loss_is_subject_to_the_allow_list():
    spec = resolve({"auxiliary": [{"type": "reward"}, {"import": "lab.losses:Smooth"}]})
    assert spec.imported_modules() == {"agent.auxiliary.1.import": "lab.losses"}


def test_a_resume_replaces_the_limits_and_keeps_the_schedules():
    spec = resolve(
        {"type": "c51"}, stop={"env_steps": 5000, "mean_return": 475}, actors={"envs": 8}
    )
    changes = validate(Resumption, {"stop": {"env_steps": 1e6}, "actors": {"count": 2}})
    resumed = validate(ExperimentSpec, changes.applied_to(spec))
    assert (resumed.stop.env_steps, resumed.stop.mean_return) == (1_000_000, None)
    assert (resumed.actors.count, resumed.actors.envs) == (2, 8)
    assert resumed.agent.epsilon.over_env_steps == 1000
    assert resumed.replay.importance_exponent.over_env_steps == 5000
