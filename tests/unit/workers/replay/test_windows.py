"""Replay and `Window` together, against a reference that keeps whole episodes in lists."""

import json
from dataclasses import dataclass, field

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import CHECKOUT
from replayforge.api_schema.agents.q_learning import DqnOptions
from replayforge.workers.ops.window import Window
from replayforge.workers.replay.store import WindowShape
from tests.support.parts import SCHEMA, TRANSITION, add, chunk_of, items, new_table

GAMMA = 0.5
WITH_STATE = SCHEMA | {"state": ((1,), np.float32)}


@dataclass
class Episode:
    rows: list = field(default_factory=list)  # a row's observation is a number that names it
    ended: bool = False


def window_of(table, ids, shape, gamma=GAMMA):
    rows = tf.nest.map_structure(tf.constant, table.store.windows(ids, shape))
    return Window(rows, shape, DqnOptions(type="dqn", gamma=gamma))


def play(events, table, capacity):
    """Feeds the table. Returns the episodes, and the names of the rows that it should hold."""
    episodes, open_episodes, pending, sent = [], {}, [], []

    def write(lane, episode, **row):
        name = sum(len(e.rows) for e in episodes)
        row |= {"lane": lane, "position": len(episode.rows), "observation_0": name, "state": -name}
        episode.rows.append({"reward": 0, "terminal": False, "action": 0} | row)
        pending.append(row)

    def flush():
        if pending:
            add(table, chunk_of(pending, WITH_STATE))
            sent.append(list(pending))
            pending.clear()

    for number, (kind, lane) in enumerate(events):
        if kind in ("flush", "kill"):
            flush()
            if kind == "kill" and lane in open_episodes:  # its next attempt starts an episode
                open_episodes.pop(lane).ended = True
                episodes.append(open_episodes.setdefault(lane, Episode()))
                write(lane, open_episodes[lane])
            continue
        if lane not in open_episodes:
            episodes.append(open_episodes.setdefault(lane, Episode()))
            write(lane, open_episodes[lane])
        ends = {"last": kind != "step", "terminal": kind == "terminate"}
        write(lane, open_episodes[lane], reward=number % 5 - 2, action=number % 3, **ends)
        if kind != "step":
            open_episodes.pop(lane).ended = True
    flush()
    while len(sent) > 1 and sum(row["position"] > 0 for rows in sent for row in rows) > capacity:
        sent.pop(0)
    return episodes, {row["observation_0"] for rows in sent for row in rows}


def expected_step(episode, step, shape):
    rows, last = episode.rows, len(episode.rows) - 1
    later = min(step + shape.lookahead, last)

    def stack(at):
        return [rows[max(0, at - age)]["observation_0"] for age in range(shape.frame_stack)][::-1]

    return {
        "now": stack(step),
        "later": stack(later),
        "action": rows[step + 1]["action"],
        "reward": sum(GAMMA**k * row["reward"] for k, row in enumerate(rows[step + 1 : later + 1])),
        "discount": 0 if rows[later]["terminal"] else GAMMA ** (later - step),
    }


EVENTS = ["step"] * 12 + ["flush"] * 4 + ["terminate", "truncate", "kill"]
SMALL = st.integers(1, 4)


@settings(max_examples=150)
@given(
    events=st.lists(
        st.tuples(st.sampled_from(EVENTS), st.integers(0, 2)), min_size=20, max_size=150
    ),
    shape=st.builds(WindowShape, st.integers(0, 3), SMALL, SMALL, SMALL),
    capacity=st.sampled_from([12, 30, 1000]),
    run_ends=st.booleans(),
)
def test_windows_match_whole_episodes(events, shape, capacity, run_ends):
    table = new_table(capacity, shape, schema=WITH_STATE)
    episodes, held = play(events, table, capacity)
    if run_ends:
        table.truncate_open_episodes()

    expected = {}
    for episode in episodes:
        names, last = [row["observation_0"] for row in episode.rows], len(episode.rows) - 1
        for start in range(0, last, shape.stride):
            is_intact = episode.ended or run_ends or start + shape.rows_after <= last
            if is_intact and names[max(0, start - shape.rows_before)] in held:
                expected[names[start]] = (episode, start)
    ids = items(table)
    found = table.store.get("observation_0", ids)[:, 0].tolist()
    assert sorted(found) == sorted(expected)
    if not found:
        return

    window = window_of(table, ids, shape)
    columns = {
        "now": window.frames(shape.burn_in, shape.length)[0][..., 0],
        "later": window.frames(shape.burn_in + shape.lookahead, shape.length)[0][..., 0],
        "action": window.action,
        "reward": window.reward,
        "discount": window.discount,
    }
    columns = {name: column.numpy().tolist() for name, column in columns.items()}
    valid = window.valid().numpy().tolist()
    for index, name in enumerate(found):
        episode, start = expected[name]
        warming_from = episode.rows[max(0, start - shape.burn_in)]
        assert window.rows["state"][index, 0] == warming_from["state"]
        for offset in range(shape.length):
            at = index * shape.length + offset
            assert valid[at] == (start + offset < len(episode.rows) - 1)
            if valid[at]:
                actual = {name: column[at] for name, column in columns.items()}
                assert actual == expected_step(episode, start + offset, shape)


@pytest.mark.parametrize("ending", ["truncated", "terminated"])
def test_n_step_targets_agree_with_rlax(ending):
    golden = json.loads((CHECKOUT / "tests/golden/rlax.json").read_text())
    rewards, values = golden["episode"]["rewards"], golden["episode"]["values"]
    rows = [{}] + [
        {"position": index + 1, "reward": reward, "observation_0": value}
        for index, (reward, value) in enumerate(zip(rewards, values, strict=True))
    ]
    rows[-1] |= {"last": True, "terminal": ending == "terminated"}
    shape = WindowShape(burn_in=0, length=1, lookahead=4, frame_stack=1)
    table = new_table(100, shape)
    add(table, chunk_of(rows))
    window = window_of(table, items(table), shape, gamma=0.9)
    targets = window.reward + window.discount * window.frames(4, 1)[0][:, 0, 0]
    assert targets.numpy() == pytest.approx(golden["episode"][ending], abs=1e-5)


def test_bootstrap_masks_are_fair_independent_and_fixed_for_each_step():
    table = new_table(20_000)
    add(table, chunk_of([{"position": index} for index in range(20_001)]))
    flips = window_of(table, items(table), TRANSITION).bootstrap_mask(10, 0.3).numpy()
    assert flips.mean(axis=0) == pytest.approx([0.3] * 10, abs=0.015)
    neighbours = np.hstack([flips[:-1], flips[1:]])
    assert np.corrcoef(neighbours.T) == pytest.approx(np.eye(20), abs=0.035)
    again = window_of(table, np.array([7, 3]), TRANSITION).bootstrap_mask(10, 0.3).numpy()
    assert again.tolist() == flips[[7, 3]].tolist()
