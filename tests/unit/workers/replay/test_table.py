"""Priorities, eviction and importance weights."""

import numpy as np
import pytest

from replayforge.workers.replay.table import PRIORITY_FLOOR, ReplicaShard, importance_weights
from tests.support.parts import add, episode, items, new_table


def test_a_late_priority_does_not_land_on_the_item_that_took_its_slot():
    table = new_table(capacity=8)
    add(table, episode(8))
    late = table.sample(np.random.default_rng(0), 1, 4).ids[0]
    add(table, episode(8))
    assert set(late % table.store.size) & set(items(table) % table.store.size)
    table.update(late, np.full(4, 1000.0))
    assert table.dropped_priorities == 4
    assert items(table).tolist() == list(range(9, 17))
    assert table.weights(items(table)).tolist() == [1.0] * 8


def test_invalid_priorities_are_dropped_and_zero_is_raised_to_the_floor():
    table = new_table(capacity=100)
    add(table, episode(5))
    table.update(np.arange(5), np.array([np.nan, np.inf, -1, 0, 3]))
    assert table.weights(np.arange(5)).tolist() == [1, 1, 1, np.float32(PRIORITY_FLOOR), 3]
    assert table.dropped_priorities == 3


def test_the_exponent_is_applied_once_and_new_items_get_the_largest_priority():
    table = new_table(capacity=100, exponent=0.5)
    add(table, episode(2))
    table.update(np.arange(2), np.array([9.0, 0.25]))
    add(table, episode(1))
    assert table.weights(items(table)).tolist() == [3, 0.5, 3]


@pytest.mark.parametrize(("exponent", "expected"), [(1.0, [1, 0.5]), (0.0, [1, 1])])
def test_importance_weights_are_normalised_within_the_batch(exponent, expected):
    table = new_table(capacity=100)
    add(table, episode(4))
    table.update(np.arange(4), np.array([1.0, 2, 4, 8]))
    sample = table.sample(np.random.default_rng(0), 50, 2)
    batch = sample.ids.tolist().index([2, 3])
    assert sample.probabilities[batch] == pytest.approx([4 / 15, 8 / 15])
    weights = importance_weights(sample.probabilities, sample.probabilities.min(axis=1), exponent)
    assert weights[batch].tolist() == expected


def test_capacity_counts_steps_even_when_episodes_are_one_step_long():
    table = new_table(capacity=50)
    for number in range(1, 121):
        add(table, episode(1))
        table.update(items(table)[-1:], np.array([float(number)]))
    assert table.store.steps == 50
    assert table.weights(items(table)).tolist() == list(range(71, 121))


def test_growing_the_ring_keeps_priorities():
    table = new_table(capacity=50)
    size = table.store.size
    for number in range(1, 41):
        add(table, episode(1))
        table.update(items(table)[-1:], np.array([float(number)]))
    assert table.store.size > size
    assert table.weights(items(table)).tolist() == list(range(1, 41))


def test_replicas_share_items_evenly_even_if_all_have_even_ids():
    tables = [new_table(capacity=1000, share=ReplicaShard(rank, 2)) for rank in range(2)]
    for table in tables:
        for _ in range(300):
            add(table, episode(1))
    first, second = (set(items(table)) for table in tables)
    assert first | second == set(range(0, 600, 2))
    assert not first & second
    assert abs(len(first) - len(second)) < 30
    probabilities = tables[0].sample(np.random.default_rng(0), 1, 8).probabilities
    assert probabilities == pytest.approx(0.5 / len(first))
