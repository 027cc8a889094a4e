import pytest

from replayforge.api_schema.parsing.problems import InvalidInput, validate
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.cli.specs import apply_overrides

NORMALIZE = "unknown key; it belongs at agent.network.normalize_observations"


def resolve(*overrides):
    spec = {"env": {"id": "CartPole-v1"}, "agent": {"type": "c51"}, "stop": {"env_steps": 5000}}
    return validate(ExperimentSpec, apply_overrides(spec, overrides))


@pytest.mark.parametrize(
    ("override", "field", "cause"),
    [
        ("agent.gama=0.9", "agent.gama", "did you mean gamma?"),
        ("agent.network.recurrent.unit=8", "agent.network.recurrent.unit", "did you mean units?"),
        ("env.wrappers=[{imprt: a:b}]", "env.wrappers.0.imprt", "did you mean import?"),
        ("actors.zzz=1", "actors.zzz", "memory, count, envs"),
        ("agent.normalize_observations=true", "agent.normalize_observations", NORMALIZE),
        ("env.normalize_observation=true", "env.normalize_observation", NORMALIZE),
        ("gamma=0.9", "gamma", "it belongs at agent.gamma"),
        ("agent.network.capacity=9", "agent.network.capacity", "it belongs at replay.capacity"),
        ("agent.seed=1", "agent.seed", "it belongs at seed"),
        ("cpus=1", "cpus", "it belongs at actors.cpus or learner.cpus"),
        ("actors.env=2", "actors.env", "did you mean envs, or env?"),
        ("replay.target_entropy=1", "replay.target_entropy", "choose from"),  # c51 has none
        ("agent.c51=1", "agent.c51", "unknown key"),
        ("agent.type=Rainbo", "agent.type", "did you mean rainbow?"),
        ("agent={noisy: true}", "agent.noisy", "name an agent.type"),
        ("agent=dqn", "agent", "should be a mapping"),
        ("agent.gamma=1.5", "agent.gamma", "less than or equal to 1 (got 1.5)"),
        ("agent.network.hidden=[8, 0]", "agent.network.hidden.1", "(got 0)"),
        ("agent.distribution={v_min: 1, v_max: 1}", "agent.distribution.v_max", "above v_min"),
        ("replay={capacity: 500, warmup_steps: 1000}", "replay.warmup_steps", "do not fit"),
        ("agent.network.hidden=8", "agent.network.hidden", "should be a list, not 8"),
        (f"agent.network.hidden={[8] * 17}", "agent.network.hidden", "at most 16 items"),
        ("stop={}", "stop", "needs a limit"),
        ("name=1e5", "name", "put it in quotes"),
    ],
)
def test_the_first_fault_names_the_field_and_the_cause(override, field, cause):
    with pytest.raises(InvalidInput) as refusal:
        resolve(override)
    assert refusal.value.faults[0].field == field
    assert cause in refusal.value.faults[0].message


def test_any_key_that_is_put_in_another_section_is_pointed_back():
    def keys(section, path):
        for key, value in section.items():
            yield path, key
            if isinstance(value, dict):
                yield from keys(value, f"{path}{key}.")

    spec = resolve("agent.network.recurrent={}").model_dump(mode="json")
    misplaced = [(path, key) for path, key in keys(spec, "") if key not in spec["checkpoint"]]
    assert len(misplaced) > 50
    for path, key in misplaced:
        with pytest.raises(InvalidInput) as refusal:
            resolve(f"checkpoint.{key}=1")
        assert f" {path}{key}" in refusal.value.faults[0].message
