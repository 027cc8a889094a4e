"""Splits a dataset into the episodes to train on, and those to estimate returns on."""

from collections.abc import Iterable, Iterator

import numpy as np

from replayforge.workers.replay.chunk import Chunk

_PIECES = 10  # held out of a dataset that is one long episode


def split(chunks: Iterable[Chunk], steps: int, held_out_steps: int, held: bool) -> Iterator[Chunk]:
    """The held-out episodes if `held`, and else the others. `steps` is the dataset's total.

    One episode in each run of consecutive ones is held out, so they cover the whole dataset. The
    choice has no seed, so that all runs on a dataset are scored on the same episodes.
    """
    group, seen = max(2, round(steps / held_out_steps)), 0
    for chunk in chunks:
        columns = _cut(
            chunk, max(1, held_out_steps // 2), max(1, held_out_steps // _PIECES)
        ).columns
        episode = seen + np.cumsum(columns["position"] == 0) - 1
        seen = int(episode[-1]) + 1
        # A hash picks the place in each group, since every nth episode may be of one machine.
        place = ((episode // group + 1) * 2654435761 >> 15) % group
        if (kept := (episode % group == place) == held).any():
            yield Chunk({name: column[kept] for name, column in columns.items()})


def _cut(chunk: Chunk, longest: int, piece: int) -> Chunk:
    """Cuts each episode of over `longest` steps into episodes of `piece`. No step is lost."""
    position, last = chunk.columns["position"], chunk.columns["last"]
    length = position[last][np.cumsum(position == 0) - 1]
    is_cut = (length > longest) & (position > 0) & (position % piece == 0) & ~last
    if not is_cut.any():
        return chunk
    # The row at a cut ends one episode, and its copy begins the next.
    rows = np.repeat(np.arange(len(position)), 1 + is_cut)
    is_copy = np.append(False, rows[1:] == rows[:-1])
    columns = {name: column[rows] for name, column in chunk.columns.items()}
    is_first, index = is_copy | (columns["position"] == 0), np.arange(len(rows))
    columns["position"] = index - np.maximum.accumulate(index * is_first)
    columns["last"] = np.append(is_first[1:], True)
    columns["action"][is_copy] = columns["reward"][is_copy] = 0
    return Chunk(columns)
