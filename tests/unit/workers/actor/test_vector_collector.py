"""The vector collector's rows, against the plain collector's from the same environments."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from replayforge.policy.graph import PolicyOutput
from replayforge.workers.actor.vector_collector import VectorCollector
from replayforge.workers.envs.checked import CheckedEnv
from replayforge.workers.envs.native import NativeEnvs
from replayforge.workers.runtime.errors import EnvironmentFault
from tests.support.collecting import describe, describe_with_mask
from tests.support.vector_envs import ENVS, Altered, assert_same_rows, collect
from tests.toy_envs import Count, MemoryChain, Shapes, Trap


class NoLastMask(Shapes):
    def step(self, action):
        *result, info = super().step(action)
        return *result, {} if result[2] or result[3] else info


class MaskMethod(Shapes):
    def _info(self):
        super()._info()
        return {}

    def action_masks(self):
        return self.mask


class WalksOff(Count):
    """Its terminal observation is just outside its space."""

    observation_space = spaces.Discrete(3)

    def reset(self, **arguments):
        return int(super().reset(**arguments)[0][1]), {}

    def step(self, action):
        observation, *rest = super().step(action)
        return int(observation[1]), *rest


class Dials(Count):
    """Pays for each part of a nested action."""

    action_space = spaces.Dict(gear=spaces.Discrete(3, start=1), pedal=spaces.Box(2, 4, (2,)))

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(10 * int(action["gear"]) + action["pedal"][1]), *rest


CASES = {
    "episodes of one step": partial(Count, [1], "terminated"),
    "both flags": partial(Count, [2, 5], "both"),
    "nested observations": partial(Shapes, "nested", "multi"),
    "images": partial(Shapes, "image"),
    "amounts": partial(gymnasium.make, "Pendulum-v1", max_episode_steps=7),
    "nested actions": Dials,
    "a mask in the observation": partial(MemoryChain, 4),
    "a last mask that allows nothing": Trap,
    "no last mask": partial(NoLastMask, masked=True),
    "a mask from a method": partial(MaskMethod, masked=True),
    "a terminal observation outside the space": partial(WalksOff, [3], "terminated"),
}


@pytest.mark.parametrize(("case", "frame_stack"), [*((case, 3) for case in CASES), ("amounts", 1)])
def test_the_rows_are_those_of_the_plain_collector(case, frame_stack):
    make = CASES[case]
    environment = describe_with_mask(make())
    environment.frame_stack = frame_stack
    assert bool(environment.mask_source) == ("mask" in case)
    plain = [CheckedEnv(make(), environment, index) for index in range(ENVS)]
    native = NativeEnvs(Altered(make, ENVS), environment, 0)
    rows, returns = assert_same_rows(environment, native, plain)
    expected = []
    for lane in set(rows["lane"]):
        own = rows["lane"] == lane
        ends = np.flatnonzero(rows["last"][own]) + 1
        expected += [episode.sum() for episode in np.split(rows["reward"][own], ends)[:-1]]
    assert sorted(returns) == pytest.approx(sorted(expected), abs=1e-4)


def new_collector(make, alter=None, **options):
    environment = describe_with_mask(make())
    native = NativeEnvs(Altered(make, ENVS, alter, **options), environment, 0)
    return VectorCollector(environment, native, 0, 0, np.random.default_rng(0)), environment


def test_random_actions_are_legal_and_a_draw_lasts_for_one_episode():
    collector, _ = new_collector(partial(Shapes, masked=True))  # which refuses an illegal action
    draws = [collector.episode_draws[0]]
    for _ in range(100):
        collector.step(None, ENVS, bool)
        draws.append(collector.episode_draws[0])
    rows = collector.take_chunk()[0].columns
    assert set(rows["action"][rows["position"] > 0].tolist()) == {0, 1, 2}
    is_first = rows["position"][rows["lane"] == 0] == 0
    assert (np.diff(draws, prepend=0) != 0).tolist() == is_first.tolist()


def with_row(array, value):
    changed = np.array(array, float)
    changed[1] = value
    return changed


ONE = "environment 1 failed at step 2 of its episode: "
ALL = "the vector environment failed: "


@pytest.mark.parametrize(
    ("message", "spoil"),
    [
        (ONE + "observation holds NaN", lambda x, *rest: (with_row(x, np.nan), *rest)),
        (ONE + "reward is nan", lambda x, r, *rest: (x, with_row(r, np.nan), *rest)),
        (ONE + "reward is -1e.39", lambda x, r, *rest: (x, with_row(r, -1e39), *rest)),
        (ONE + "terminated is 0.5", lambda x, r, t, *rest: (x, r, with_row(t, 0.5), *rest)),
        (ALL + r"observation has shape \(2, 2\)", lambda x, *rest: (x[:2], *rest)),
        (ALL + r"reward has shape \(\)", lambda x, r, *rest: (x, 1.0, *rest)),
        (ALL + "step gave 4 values", lambda *result: result[:4]),
        (ALL + "ZeroDivisionError.*test_vector_collector.py, line", lambda *_: 1 / 0),
    ],
)
def test_a_fault_names_the_environment_and_the_step(message, spoil):
    def alter(calls, *result):  # five steps, a reset, and two more steps
        return spoil(*result) if calls == 8 else result

    with pytest.raises(EnvironmentFault, match=f"^{message}"):
        collect(*new_collector(Count, alter), [100])


@pytest.mark.parametrize(
    ("problem", "change"),
    [
        ("allows no action", lambda x: {"action_mask": with_row(x["action_mask"], 0)}),
        ("is missing from info", lambda x: x | {"_action_mask": np.array([True, False, True])}),
    ],
)
def test_an_episode_that_goes_on_needs_a_mask_with_an_option(problem, change):
    def alter(calls, observation, reward, terminated, truncated, info):
        return observation, reward, terminated & False, truncated & False, change(info)

    with pytest.raises(EnvironmentFault, match=f"^environment 1 .* step 1 .*_mask {problem}"):
        collect(*new_collector(partial(Shapes, masked=True), alter), [100])


def test_a_truncated_observation_must_be_in_its_space():
    with pytest.raises(EnvironmentFault, match=r"^environment 0 .* step 3 .* widen the space"):
        collect(*new_collector(partial(WalksOff, [3])), [100])


def test_an_environment_that_resets_within_the_last_step_is_refused():
    with pytest.raises(EnvironmentFault, match=r"^environment 0 failed on reset: .* only reset"):
        collect(*new_collector(Count, autoreset_mode="SameStep"), [100])


@pytest.mark.parametrize(("action", "state"), [(np.nan, 0), (0, np.inf)])
def test_a_policy_that_overflows_is_stopped_before_it_acts(action, state):
    def policy(*_):
        return PolicyOutput(np.float32([[action]]), np.float32([[state]]), None, None)

    policy.state_size = 1
    make = partial(gymnasium.make, "Pendulum-v1")
    native = NativeEnvs(Altered(make, 1), environment := describe(make()), 0)
    with pytest.raises(FloatingPointError, match="the policy gave NaN or infinity"):
        VectorCollector(environment, native, 0, 0, np.random.default_rng(0)).step(policy, 1, bool)
