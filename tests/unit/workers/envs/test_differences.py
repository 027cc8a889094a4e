import gymnasium
import pytest

from replayforge.api_schema.environment import RewardRange
from replayforge.api_schema.sections import EnvSpec
from replayforge.workers.envs.declared import describe_declared
from replayforge.workers.envs.differences import fitted_to
from replayforge.workers.runtime.errors import EnvironmentMismatch


def declared(actions):
    spec = EnvSpec(
        external=True, observation_space={"type": "box", "shape": [3]}, action_space=actions
    )
    return describe_declared(spec, RewardRange(**dict.fromkeys(RewardRange.model_fields, 0)))


@pytest.mark.parametrize(
    ("id_", "actions"),
    [
        ("Pendulum-v1", {"type": "box", "low": -1.5, "high": 2}),
        ("MountainCar-v0", {"type": "discrete", "n": 2}),
        ("MountainCar-v0", {"type": "discrete", "labels": ["left", "idle", "right"]}),
    ],
)
def test_a_policy_keeps_its_actions_where_the_environment_has_them_all(id_, actions):
    assert fitted_to(gymnasium.make(id_), declared(actions)) == declared(actions)


@pytest.mark.parametrize(
    ("id_", "actions"),
    [
        ("Pendulum-v1", {"type": "box", "low": -2, "high": 2.5}),
        ("MountainCar-v0", {"type": "discrete", "n": 4}),
        ("MountainCar-v0", {"type": "discrete", "labels": ["left", "right"]}),
    ],
)
def test_an_action_out_of_range_or_a_missing_label_is_refused(id_, actions):
    with pytest.raises(EnvironmentMismatch, match="does not fit the action space"):
        fitted_to(gymnasium.make(id_), declared(actions))


def test_a_policy_with_the_same_choices_takes_the_environments_mask():
    class Masked(gymnasium.Wrapper):
        def action_masks(self):
            return [True, False, True]

    env = Masked(gymnasium.make("MountainCar-v0"))
    assert fitted_to(env, declared({"type": "discrete", "n": 3})).mask_source
    assert fitted_to(env, declared({"type": "discrete", "n": 2})).mask_source is None
