"""The panel that `watch` and `run` show."""

import io

import pytest
from rich.console import Console

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role, State
from replayforge.cli import progress
from replayforge.service.lifecycle.records import Record, WorkerRecord

SPEC = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 4000}}


def record(name="run", **fields):
    return Record(spec=ExperimentSpec.model_validate(SPEC | {"name": name}), **fields)


def test_the_panel_shows_progress_time_left_returns_and_the_wait():
    learner = WorkerRecord(role=Role.LEARNER, rank=0, waiting_for="the actors")
    running = record(state=State.RUNNING, workers=[learner])
    running.progress.env_steps, running.progress.updates, running.progress.seconds = 1000, 9, 30
    console = Console(file=io.StringIO(), width=100)
    scores = [{"eval_return": value} for value in (0, 1, 7)]
    console.print(progress._panel(running.public().model_dump(mode="json"), scores))
    for words in ("about 0:01:30 left", "▁▂█", "the learner waits for the actors"):
        assert words in console.file.getvalue()


@pytest.mark.parametrize(
    ("values", "bars"), [([], ""), ([3, 3], "▁▁"), ([0, 2, 7, 7, 1, 3, 0, 0], "▂█▃▁")]
)
def test_a_sparkline_fits_its_width(values, bars):
    assert progress.sparkline(values, 4) == bars
