"""Curves as CSV, as TensorBoard events, and in a plot."""

import csv
import io

import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from replayforge.analysis import figure
from replayforge.analysis.curve_files import Curves, as_csv, as_events
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import CurvePoint, State
from replayforge.cli.curves import differing_in_seeds
from replayforge.service.lifecycle.records import Record

SPEC = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 4000}}


def record(name="run", **fields):
    return Record(spec=ExperimentSpec.model_validate(SPEC | {"name": name}), **fields)


def curves(returns, **fields):
    points = [
        CurvePoint(env_steps=steps, updates=steps // 2, seconds=1, values={"eval_return": value})
        for steps, value in returns.items()
    ]
    return Curves(record(**fields).public(), points)


@given(st.text('=+-@ ;,"a\uff1d', min_size=1).filter(str.strip), st.sampled_from(",;"))
def test_no_name_starts_a_formula_whatever_the_list_separator(name, separator):
    text = as_csv([curves({100: 1.5}, name=name)]).decode()
    cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
    assert not any(cell.lstrip().startswith(tuple("=+-@\uff1d")) for cell in cells)
    [row] = csv.DictReader(io.StringIO(text))
    assert row["name"].replace("'", "") == name


def test_negative_numbers_stay_numbers_in_csv():
    [row] = csv.DictReader(io.StringIO(as_csv([curves({100: -1.5}, name="Zoë")]).decode()))
    assert (row["name"], row["env_steps"], row["eval_return"]) == ("Zoë", "100", "-1.5")


def test_tensorflow_reads_the_event_file(tmp_path):
    (path := tmp_path / "events").write_bytes(as_events(curves({100: -1.5, 300: 2})))
    events = tf.compat.v1.train.summary_iterator(str(path))
    scalars = [(e.step, x.tag, x.simple_value) for e in events for x in e.summary.value]
    assert scalars == [(100, "eval_return", -1.5), (300, "eval_return", 2)]


def test_a_run_that_met_its_target_stays_in_the_band_and_one_under_way_does_not():
    runs = [
        curves({100: 0, 300: 4}),
        curves({100: 9}, state=State.SUCCEEDED),
        curves({100: 1, 200: 3}, state=State.RUNNING),
    ]
    places, columns = figure.aligned(runs, "eval_return", "env_steps")
    assert (places.tolist(), columns) == ([100, 200, 300], [[0, 9, 1], [2, 9, 3], [4, 9]])


def test_seeds_share_a_line_though_their_supports_were_estimated_apart():
    def run(seed, v_max, gamma=0.9):
        return {"spec": {"seed": seed, "agent": {"gamma": gamma, "distribution": {"v_max": v_max}}}}

    estimated = [run(0, 713), run(1, 1076)]
    assert differing_in_seeds([*estimated, run(0, 713, 0.5)]) == [estimated, [run(0, 713, 0.5)]]
    given = [[run(0, v_max), run(1, v_max)] for v_max in (10, 20)]
    assert differing_in_seeds([*given[0], *given[1]]) == given
