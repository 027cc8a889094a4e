from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from replayforge.workers.offline.held_out import split
from replayforge.workers.replay.chunk import Chunk


def numbered(lengths, first_row=0):
    position = np.concatenate([np.arange(length + 1) for length in lengths])
    last, rows = np.append(position[1:] == 0, True), first_row + np.arange(len(position))
    paid = rows * (position > 0)
    columns = {"position": position, "last": last, "terminal": last & (rows % 2 == 0)}
    return Chunk(columns | {"observation_0": rows, "action": paid, "reward": paid.copy()})


def steps_of(chunks):
    found = Counter()
    for rows in (chunk.columns for chunk in chunks):
        assert (rows["last"] == np.append(rows["position"][1:] == 0, True)).all()
        for row in np.flatnonzero(rows["position"]):
            assert rows["position"][row] == rows["position"][row - 1] + 1
            names = ("observation_0", "action", "reward", "terminal")
            found[rows["observation_0"][row - 1], *(rows[name][row] for name in names)] += 1
    return found


@given(st.lists(st.lists(st.integers(1, 200), min_size=1, max_size=8), min_size=1, max_size=4))
def test_each_step_is_either_trained_on_or_held_out(parts):
    chunks = [numbered([*lengths, 10], 10_000 * index) for index, lengths in enumerate(parts)]
    steps = sum(chunk.steps for chunk in chunks)
    trained, held = (steps_of(split(chunks, steps, steps // 5, x)) for x in (False, True))
    assert trained and held
    assert trained + held == steps_of(chunks)


def test_one_long_episode_is_held_out_in_pieces_from_all_along_it():
    [held] = split([numbered([10_000])], 10_000, 2000, held=True)
    firsts = held.columns["observation_0"][held.columns["position"] == 0]
    assert (held.steps, (firsts // 1000).tolist()) == (2000, list(range(10)))


def test_machines_that_take_turns_in_the_log_are_all_held_out():
    [held] = split([numbered([9] * 500)], 4500, 900, held=True)
    episodes = held.columns["observation_0"][held.columns["position"] == 0] // 10
    assert len(episodes) == 100 and min(np.bincount(episodes % 5, minlength=5)) >= 10
