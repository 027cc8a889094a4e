"""Goal relabelling."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from replayforge.api_schema.agents.base import Relabelling
from replayforge.workers.replay.goals import GoalKind, pick_goals
from tests.support.parts import (
    add,
    chunk_of,
    episode,
    items,
    new_table,
)


@settings(max_examples=30)
@given(
    st.sampled_from([1, 3, 10]),
    st.lists(st.tuples(st.integers(0, 1), st.integers(1, 3)), min_size=20, max_size=40),
)
def test_a_future_goal_is_later_in_the_same_episode_and_can_be_its_last_state(length, turns):
    """Two actors take turns on a ring of 15 steps. An observation names its episode."""
    table, rng, played = new_table(15), np.random.default_rng(0), [0, 0]
    for lane, steps in turns:
        rows = []
        for step in range(played[lane], played[lane] + steps):
            number, position = divmod(step, length)
            row = {"lane": lane, "observation_0": 2 * number + lane}
            rows += [row | {"position": 0}] * (position == 0)
            rows.append(row | {"position": position + 1, "last": position + 1 == length})
        played[lane] += steps
        add(table, chunk_of(rows))
    ring, steps = table.store, np.repeat(items(table), 400)
    assert ring.oldest > 0
    goals, kinds = pick_goals(ring, steps, Relabelling(0.4, 50, 0.99), rng)
    live = np.arange(ring.oldest, ring.end)
    assert np.isin(goals, live[ring.get("position", live) > 0]).all()
    for step in items(table):
        is_same = (ring.get("observation_0", live) == ring.get("observation_0", step))[:, 0]
        later = live[is_same & (live > step)]
        assert set(goals[(steps == step) & (kinds == GoalKind.FUTURE)]) == set(later)
        assert set(goals[(steps == step) & (kinds == GoalKind.NEXT)]) == {later[0]}


@pytest.mark.parametrize(("length", "reach"), [(4, 4), (20, 6)])
def test_goals_come_in_their_shares_and_the_future_is_discounted(length, reach):
    table = new_table(50)
    add(table, episode(length))
    steps, rng = np.zeros(40_000, np.int64), np.random.default_rng(0)
    goals, kinds = pick_goals(table.store, steps, Relabelling(0.2, 6, 0.7), rng)
    assert stats.chisquare(np.bincount(kinds), [20_000, 12_000, 8000]).pvalue > 0.001
    counts, chances = np.bincount(goals[kinds == GoalKind.FUTURE])[1:], 0.7 ** np.arange(reach)
    assert stats.chisquare(counts, chances / chances.sum() * counts.sum()).pvalue > 0.001
