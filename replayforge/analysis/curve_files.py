"""Learning curves as CSV, and as a TensorBoard event file."""

import csv
import io
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from replayforge.api_schema.status import CurvePoint, Experiment

EVENT_FILE = "events.out.tfevents.replayforge"
_CLOCKS = ("env_steps", "updates", "seconds")
# Where a spreadsheet would start a formula. In some locales a semicolon also starts a new cell.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


class Curves(NamedTuple):
    experiment: Experiment
    points: Sequence[CurvePoint]


def as_csv(runs: Sequence[Curves]) -> bytes:
    """A CSV file with a row for each point and a column for each curve."""
    names = sorted({name for run in runs for point in run.points for name in point.values})
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["experiment", "name", "seed", *_CLOCKS, *map(_escape_formulas, names)])
    for experiment, points in runs:
        labels = [experiment.id, _escape_formulas(experiment.name), experiment.spec.seed]
        for point in points:
            clocks = [getattr(point, clock) for clock in _CLOCKS]
            writer.writerow([*labels, *clocks, *map(point.values.get, names)])
    return text.getvalue().encode()


def as_events(run: Curves) -> bytes:
    """A TensorBoard event file, by environment steps (updates if offline) and running time."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter

    spec, origin = run.experiment.spec, run.experiment.created_at.timestamp()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, EVENT_FILE)
        writer = RecordWriter(str(path))
        writer.write(Event(wall_time=origin, file_version="brain.Event:2").SerializeToString())
        for point in run.points:
            values = [{"tag": name, "simple_value": value} for name, value in point.values.items()]
            step = spec.schedule_steps(point.env_steps, point.updates)
            event = Event(wall_time=origin + point.seconds, step=step, summary={"value": values})
            writer.write(event.SerializeToString())
        writer.close()
        return path.read_bytes()


def _escape_formulas(text: str) -> str:
    return _FORMULA.sub(r"\1'", text)
