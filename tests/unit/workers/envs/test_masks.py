"""The ways in which an environment gives its action mask. `Turns` fails on a forbidden action."""

import numpy as np
import pytest

from replayforge.policy import codec
from replayforge.policy.masks import MaskEncoder
from replayforge.workers.envs.build import make_env
from replayforge.workers.runtime.errors import EnvironmentMismatch
from tests.support.collecting import check_env, random_rows
from tests.support.odd_envs import TURNS_MASKS as MASKS

ODD = "tests.support.odd_envs"


def turns(*wrappers, env_id=f"{ODD}:Turns-v0", **kwargs):
    return check_env(id=env_id, kwargs=kwargs, wrappers=wrappers)


def rows_after(check):
    return random_rows(make_env(check.spec.env), 40, check.environment)


def wrapper(name, /, **kwargs):
    return {"import": name if ":" in name else f"{ODD}:{name}", "kwargs": kwargs}


@pytest.mark.parametrize(
    ("settings", "wrappers", "source"),
    [
        ({}, [], "method"),
        ({"via": "action_mask"}, [], "method"),
        ({"via": None, "env_id": f"{ODD}:TurnsWithProperty-v0"}, [], "method"),
        ({"via": "info"}, [], "info"),
        ({"via": "observation"}, [], "observation"),
        ({}, [wrapper("AsInt"), wrapper("gymnasium.wrappers:FlattenObservation")], "method"),
        ({"via": None}, [wrapper("Masker", name="legal"), wrapper("AsInt")], "method"),
    ],
)
def test_a_mask_is_found_obeyed_and_stored(settings, wrappers, source):
    check = turns(*wrappers, **settings)
    assert check.environment.mask_source == source
    assert rows_after(check)["action_mask"][:4].tolist() == MASKS


@pytest.mark.parametrize("via", ["action_masks", "info", "observation"])
def test_a_wrapper_that_changes_the_actions_needs_a_mask_of_its_own(via):
    with pytest.raises(EnvironmentMismatch, match="the wrapper Reversed changes the actions"):
        turns(wrapper("Reversed"), via=via)
    rows = rows_after(turns(wrapper("ReversedWithMask"), via=via))
    assert rows["action_mask"][:4, ::-1].tolist() == MASKS


def test_a_wrapper_may_not_hide_the_mask():
    with pytest.raises(EnvironmentMismatch, match="FlattenObservation takes action_masks out"):
        turns(wrapper("gymnasium.wrappers:FlattenObservation"), via="observation")


def test_a_truncated_episode_with_no_last_mask_bootstraps_with_the_one_before():
    rows = rows_after(turns(ending="truncated"))
    assert rows["action_mask"][:5].tolist() == [*MASKS, MASKS[-1]]
    assert (rows["last"][4], rows["terminal"][4]) == (True, False)


def test_a_mask_meant_for_logits_is_not_read_in_reverse():
    with pytest.raises(codec.InputError, match="holds -inf, but should be 1 where legal"):
        MaskEncoder(turns().environment).encode(0, [0, -np.inf, 0])
