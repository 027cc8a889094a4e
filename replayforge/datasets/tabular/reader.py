"""Reads a table twice: to learn how its cells are written, and to sort its rows into episodes."""

import math
from collections.abc import Iterator
from pathlib import Path

from replayforge.api_schema.datasets import TableOptions, TableSummary
from replayforge.datasets.limits import BadDataset, ByteBudget, require_entries
from replayforge.datasets.source import ReadReport
from replayforge.datasets.stored import Arrays
from replayforge.datasets.tabular.cells import TableFile
from replayforge.datasets.tabular.columns import Batch, Columns
from replayforge.datasets.tabular.episodes import GAP_STEPS, EpisodeCutter, median_interval
from replayforge.datasets.tabular.header import Header
from replayforge.datasets.tabular.sorting import step_sorter


def read_steps(
    file: TableFile, options: TableOptions, scratch: Path, max_bytes: int, report: ReadReport
) -> Iterator[Arrays]:
    """Yields tables of whole episodes, and then describes the columns in `report`."""
    columns = Columns(Header(file.header), options)
    count = _scan(file, columns, ByteBudget(max_bytes))
    with step_sorter(scratch, columns.step) as sorter:
        for batch in _batches(file, columns):
            episodes, times = columns.episodes(batch), columns.times(batch)
            sorter.add(episodes, times, columns.rows(batch), columns.steps(batch))
        time_step = None
        if options.time:
            name, has_ids = file.header[columns.places["time"]].strip(), bool(options.episode)
            time_step = median_interval(sorter.batches(with_steps=False), name, has_ids)
        cutter = EpisodeCutter(options.max_gap or GAP_STEPS * (time_step or math.inf), report)
        yield from cutter.tables(sorter.batches())
    if not options.terminated:
        cutter.require_rewards_kept()
    unused = (name.strip() for place, name in enumerate(file.header) if place not in columns.used)
    report.unused_arrays.update(filter(None, unused))
    report.ambiguities.unmarked_time_limits = not (options.episode or options.time)
    report.table = TableSummary(
        rows=count,
        observation=[column.summary() for column in columns.observation.values()],
        action=[column.summary() for column in columns.action.values()],
        reward=columns.reward.summary(),
        episode=options.episode,
        time=options.time,
        terminated=options.terminated,
        time_step=time_step,
        gaps=cutter.gaps,
    )


def _scan(file: TableFile, columns: Columns, budget: ByteBudget) -> int:
    """Returns the number of rows."""
    count = 0
    for batch in _batches(file, columns):
        rows = columns.rows(batch)
        require_entries("the table", count := count + len(rows))
        ids = batch[columns.places["episode"]].text.nbytes if "episode" in columns.places else 0
        budget.charge(f"row {rows[-1]}", len(rows) * columns.step.itemsize + ids)
        columns.scan(batch)
    if not count:
        raise BadDataset("the table has no rows")
    columns.settle(file.separator)
    return count


def _batches(file: TableFile, columns: Columns) -> Iterator[Batch]:
    for batch in file.batches(columns.used):
        yield {place: cells.checked() for place, cells in batch.items()}
