from pathlib import Path

import pytest
from pydantic import ValidationError

from replayforge._api_schema.documents import parse_document
from replayforge._api_schema.spec import ExperimentSpec

EXAMPLES = Path(__file__).parents[2] / "examples"
RECURRENT = {"network": {"recurrent": {}}}


def resolve(agent=None, **sections):
    base = {"env": {"id": "CartPole-v1"}, "stop": {"env_steps": 50_000}}
    agent = {"type": "rainbow"} | (agent or {})
    return ExperimentSpec.model_validate(base | sections | {"agent": agent})


@pytest.mark.parametrize(
    ("sections", "field"),
    [
        ({"replay": {"warmup_steps": 1000, "capacity": 500}}, "replay.warmup_steps"),
        ({"replay": {"warmup_steps": 50_000}}, "replay.warmup_steps"),
        ({"replay": {"capacity": 500}, "actors": {"envs": 256}}, "replay.capacity"),
        ({"replay": {"burn_in": 4}}, "replay.burn_in"),
        ({"replay": {"sequence_length": 1}, "agent": RECURRENT}, "replay.sequence_length"),
        ({"agent": {"batch_size": 63}, "learner": {"replicas": 2}}, "agent.batch_size"),
        ({"agent": {"batch_size": 6}, "learner": {"replicas": 2, "gpus": 2}}, "agent.batch_size"),
        ({"agent": {"distribution": {"v_min": 5, "v_max": 5}}}, "v_max"),
        ({"agent": {"loss": "huber"}}, "loss"),
        (
            {"agent": {"type": "sac", "learn_temperature": False, "target_entropy": 0}},
            "target_entropy",
        ),
        ({"stop": {}}, ""),
    ],
)
def test_settings_that_would_hang_or_mean_nothing_are_refused(sections, field):
    with pytest.raises(ValidationError) as raised:
        resolve(**sections)
    assert [error["ctx"]["field"] for error in raised.value.errors()] == [field]


def test_defaults_follow_the_other_settings():
    plain, recurrent = resolve(), resolve(RECURRENT)
    assert (plain.steps_per_batch, plain.replay.samples_per_insert) == (64, 32)
    assert (recurrent.replay.sequence_length, recurrent.replay.burn_in) == (16, 4)
    assert recurrent.steps_per_batch / recurrent.replay.samples_per_insert == 8
    assert resolve(learner={"replicas": 3}).agent.batch_size == 66
    assert resolve(stop={"env_steps": 7}).replay.warmup_steps == 3
    assert resolve(replay={"warmup_steps": 200_000}, stop={"seconds": 1}).replay.capacity == 200_000
    assert resolve(replay={"samples_per_insert": None}).replay.samples_per_insert is None


@pytest.mark.parametrize(
    ("stop", "horizon"),
    [({"env_steps": 50_000}, 50_000), ({"updates": 2000}, 5000), ({"seconds": 60}, 100_000)],
)
def test_schedules_resolve_to_steps_and_a_new_budget_leaves_them_alone(stop, horizon):
    spec = resolve({"type": "dqn"}, stop=stop)
    longer = ExperimentSpec.model_validate(spec.model_dump() | {"stop": {"env_steps": 10**7}})
    for each in (spec, longer):
        assert each.replay.importance_exponent.over_env_steps == horizon
        points = (0, horizon / 10, horizon)
        assert [each.agent.epsilon.at(x) for x in points] == pytest.approx([1, 0.525, 0.05])


def test_rainbow_is_dqn_with_its_options_on():
    options = {"double": True, "dueling": True, "noisy": True, "n_step": 3, "distribution": {}}
    dqn = resolve({"type": "dqn"} | options, replay={"priority_exponent": 0.5})
    ignored = {"name": True, "agent": {"type"}}
    assert dqn.model_dump(exclude=ignored) == resolve().model_dump(exclude=ignored)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_example_is_a_valid_spec(path):
    assert ExperimentSpec.model_validate(parse_document(path.read_bytes())).name == path.stem
