"""Telling a glitch from a rare but real value."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replayforge.api_schema.environment import ObservationLeaf
from replayforge.workers.probe.env_check import EnvCheck
from replayforge.workers.replay.chunk import Chunk, allocate
from replayforge.workers.replay.outliers import OutlierFilter, typical_range
from replayforge.workers.replay.store import RowStore
from tests.support.parts import SCHEMA
from tests.support.specs import resolve


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    rows=st.integers(100, 4096),
    centre=st.floats(-1e4, 1e4),
    scale=st.floats(1e-2, 1e4),
    glitch=st.floats(50, 1e30) | st.floats(-1e30, -50),
)
def test_the_typical_range_keeps_all_but_the_glitch_in_any_units(rows, centre, scale, glitch):
    values = np.random.default_rng(rows).normal(size=(rows, 3))
    values[:, 1] = values[:, 1] > 0
    values[:, 2] = 0
    values[17] = glitch
    values = centre + scale * values
    low, high = typical_range(values)
    assert np.argwhere((values < low) | (values > high)).tolist() == [[17, 0], [17, 1], [17, 2]]


def test_a_rare_feature_is_no_glitch():
    values = np.zeros((4000, 1))
    values[::200, 0] = np.linspace(1, 5, 20)
    low, high = typical_range(values)
    assert low <= 0 and high >= 5


def clipped(rows, at, **replay):
    """What training gets of a reward of 100 and an observation of 500, in rows `at` of `rows`."""
    columns = allocate(SCHEMA, rows)
    columns["position"][:] = np.arange(rows)
    columns["reward"][:], columns["observation_0"][:] = -0.01, 1
    columns["reward"][at], columns["observation_0"][at] = 100, 500
    store = RowStore(SCHEMA, rows)
    store.append(0, Chunk.from_rows(columns))
    leaf = ObservationLeaf(path=[], kind="vector", shape=[1], dtype="float32")
    environment, warnings = SimpleNamespace(observations=[leaf]), []
    spec = resolve({"type": "dqn", "network": {"normalize_observations": False}}, replay=replay)
    batch = {name: column[at[:1]] for name, column in columns.items()}
    OutlierFilter(store, spec, environment, warnings.append).clip(batch)
    return pytest.approx([batch["reward"].item(), batch["observation_0"].item(), len(warnings)])


@pytest.mark.parametrize("at", [[5], [5, 200_000], list(range(120, 140))])
def test_a_glitch_or_two_are_clipped_even_if_one_lasts_some_steps(at):
    assert clipped(300_000, at) == [0.1, 1, 2]


@pytest.mark.parametrize("at", [[5, 100_000, 200_000], [299_000, 299_500, 299_999]])
def test_a_value_is_real_from_its_third_appearance_however_rare_or_recent(at):
    assert clipped(300_000, at) == [100, 500, 0]


def test_clipping_can_be_turned_off():
    assert clipped(1000, [5], clip_outliers=False) == [100, 500, 0]


class Paying(gymnasium.Env):
    """Costs 0.01 a step, but pays `prize` at the steps `at`."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, prize, at, terminates):
        self.prize, self.at, self.terminates, self.steps = prize, at, terminates, 0

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.steps += 1
        pays = self.steps in self.at
        return 0, self.prize if pays else -0.01, pays and self.terminates, False, {}


@pytest.mark.parametrize(
    ("prize", "at", "terminates", "highest"),
    [
        (1e6, [900], False, 0),
        (1e6, [900], True, 0),
        (100, [900, 1900], False, 100),
        (100, [900, 15_000], False, 100),  # it recurs only in a longer sample
        (100, [900], True, 100),  # a prize at the end may stand for a whole episode
    ],
)
def test_the_probe_tells_a_glitch_from_a_prize(prize, at, terminates, highest):
    env, warnings = Paying(prize, at, terminates), []
    spec = resolve({"type": "rainbow"})
    rewards = EnvCheck(spec, env, int, warnings.append, is_timed=False).environment.rewards
    assert max(rewards.highest, rewards.highest_terminal) == highest
    assert [warning.reason for warning in warnings] == ["glitch"] * (highest == 0)


@pytest.mark.parametrize("shift", [0, 1e4])
def test_the_sizes_of_a_very_rare_feature_count_in_the_statistics_but_not_its_glitch(shift):
    rows, at = 20_000, [100, 5000, 9000, 15_000, 17_000]
    columns = allocate(SCHEMA, rows)
    columns["position"][:] = np.arange(rows)
    columns["observation_0"][at] = np.reshape([100, 1000, 5000, 300, 1e9], (5, 1))
    columns["observation_0"] += shift
    store = RowStore(SCHEMA, rows)
    store.append(0, Chunk.from_rows(columns))
    leaf = ObservationLeaf(path=[], kind="vector", shape=[1], dtype="float32")
    outliers = OutlierFilter(
        store, resolve({"type": "dqn"}), SimpleNamespace(observations=[leaf]), print
    )
    found = outliers.find({"observation_0": columns["observation_0"][None, None, at]}, slice(None))
    assert found[0].ravel().tolist() == [False] * 4 + [True]
