"""First priorities from actors' values, against values worked out by hand."""

import numpy as np
import pytest

from replayforge.workers.replay.actor_priorities import ActorPriorities
from replayforge.workers.replay.chunk import VALUES
from replayforge.workers.replay.store import RowStore, WindowShape
from replayforge.workers.replay.table import PRIORITY_FLOOR, PrioritizedTable
from tests.support.parts import SCHEMA, WHOLE, add, chunk_of
from tests.support.specs import resolve

WITH_VALUES = SCHEMA | {VALUES: ((2,), np.float32)}
LARGEST = 1000
# Of each step: its reward, and then the greedy and the taken action's values before it.
STEPS = [(1, 5, 3), (2, 4, 4), (4, 8, 1), (-8, 2, 2)]


def rows_of(steps, ending):
    rows = [{"position": 0, VALUES: np.nan}]
    rows += [{"position": i, "reward": x[0], VALUES: x[1:]} for i, x in enumerate(steps, 1)]
    rows[-1] |= {"last": ending is not None, "terminal": ending == "terminated"}
    return rows


def priorities(steps=STEPS, ending="terminated", unit=0.0, replay=None, rows_per_chunk=9, **agent):
    agent = {"type": "ape_x", "gamma": 0.5, "n_step": 2, "reward_scale": 1} | agent
    spec, rows = resolve(agent, replay=replay or {}), rows_of(steps, ending)
    first = ActorPriorities(spec, lambda: unit)
    table = PrioritizedTable(RowStore(WITH_VALUES, 100), WindowShape.of(spec), 0.5, WHOLE, first)
    table.largest_weight = LARGEST**0.5
    for start in range(0, len(rows), rows_per_chunk):
        add(table, chunk_of(rows[start : start + rows_per_chunk], WITH_VALUES))
    assert table.largest_weight == LARGEST**0.5
    return pytest.approx(table.weights(np.arange(len(steps))) ** 2, rel=1e-5)


@pytest.mark.parametrize("rows_per_chunk", [1, 2, 9])
def test_a_priority_is_the_n_step_error_however_chunks_cut_the_episode(rows_per_chunk):
    errors = [1 + 2 / 2 + 8 / 4 - 3, 2 + 4 / 2 + 2 / 4 - 4, 4 - 8 / 2 - 1, -8 - 2]
    assert priorities(rows_per_chunk=rows_per_chunk) == np.abs(errors)


def test_an_item_waits_for_the_value_that_it_bootstraps_from():
    assert priorities(ending=None) == [1, 0.5, 0, 0]


def test_an_item_that_lacks_a_value_gets_the_largest_priority():
    assert priorities(ending="truncated") == [1, 0.5, LARGEST, LARGEST]
    assert priorities([(1, np.nan, np.nan), *STEPS[1:]]) == [LARGEST, 0.5, 1, 10]
    assert priorities([(1, np.inf, np.inf)]) == [LARGEST]


def test_priorities_lie_between_the_floor_and_the_largest():
    assert priorities([(1e12, 0, 0)]) == [LARGEST]
    assert priorities([(3, 3, 3)]) == [PRIORITY_FLOOR]


def test_rewards_are_clipped_and_then_errors_are_scaled():
    assert priorities(reward_clip=2, reward_scale=10) == [10, 5, 0 + PRIORITY_FLOOR, 40]
    assert priorities(reward_scale="auto", unit=4.0) == [1 / 4, 0.5 / 4, 1 / 4, 10 / 4]
    assert priorities(reward_scale="auto") == [LARGEST] * 4


def test_a_sequence_mixes_its_rescaled_errors_without_its_padding():
    # 3, 8, 15 and 24 rescale to 1.003, 2.008, 3.015 and 4.024. The targets are 8, 24 and 3.
    steps, errors = [(4, 3, 3), (16.5, 8, 8), (3, 15, 15)], [1.005, 2.016, 2.012]
    found = priorities(steps, type="r2d2", n_step=1, replay={"sequence_length": 4})
    assert found == [0.9 * max(errors) + 0.1 * np.mean(errors), 0, errors[2]]
