"""Masks for several choices, from an environment. `Plant` fails on a forbidden action."""

import gymnasium
import numpy as np
import pytest

from replayforge.workers.envs.switches import SwitchWatch
from replayforge.workers.runtime.errors import EnvironmentFault, EnvironmentMismatch
from tests.support.collecting import describe, describe_with_mask, random_rows
from tests.support.plant import Plant


class WithMethod(Plant):
    def _observe(self):
        observation, self.info = super()._observe()
        return observation, {}

    def action_masks(self):
        return self.info["action_mask"]


class Changing(gymnasium.ActionWrapper):
    def __init__(self, env, key, change):
        super().__init__(env)
        self.key, self.change = key, change

    def action(self, action):
        return action | {self.key: self.change(action[self.key])}


def rows_of(env):
    return random_rows(env, 60, describe_with_mask(env))


def test_every_form_and_source_of_a_mask_gives_the_same_rows():
    flat = rows_of(Plant(masks="flat"))
    assert not flat["action_mask"].all(axis=1).any()
    for env in (
        Plant(masks="nested"),
        Plant(masks="nested", via="observation"),
        WithMethod(masks="nested"),
    ):
        rows = rows_of(env)
        assert all((rows[name] == flat[name]).all() for name in ("action", "action_mask"))


def test_a_choice_with_no_legal_option_is_named():
    class Stuck(Plant):
        def _observe(self):
            return super()._observe()[0], {"action_mask": {"valves": [[[1, 1], [0, 0, 0]]]}}

    with pytest.raises(EnvironmentFault, match=r"allows no action.valves.0\[1\], yet"):
        rows_of(Stuck())


def test_a_wrapper_may_change_amounts_below_a_mask_but_not_choices():
    assert describe_with_mask(Changing(Plant(masks="flat"), "power", np.negative)).mask_source
    with pytest.raises(EnvironmentMismatch, match="the wrapper Changing changes the actions"):
        describe_with_mask(Changing(Plant(masks="flat"), "pumps", np.flip))


def test_switches_that_are_never_free_are_taken_for_a_misread_mask():
    env = Plant(masks="nested")
    actions, masks = describe(env).actions, rows_of(env)["action_mask"]
    real, misread = SwitchWatch(actions), SwitchWatch(actions)
    for mask in masks:
        real.add(mask)
        mask[6:10:2] = ~mask[7:10:2]
        misread.add(mask)
    real.check()
    with pytest.raises(EnvironmentMismatch, match=r"never left action\.pumps a choice"):
        misread.check()
