"""What a run's numbers say about it, and how that reaches the record and the terminal."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from replayforge.api_schema.environment import RewardRange
from replayforge.api_schema.status import CurvePoint, Position
from replayforge.cli import display
from replayforge.protocol.messages import Comparison, FinalScoreReport, Played, Score, ScoreReport
from replayforge.service.lifecycle.causes import Evidence
from replayforge.service.lifecycle.records import RequestedAction
from replayforge.service.lifecycle.verdict import judge, summarise_run
from tests.support.specs import resolve
from tests.unit.service.lifecycle.world import World

LUCK = np.random.default_rng(0).normal(0, 300, 10)  # of the episodes, and so shared by all
REWARDS = RewardRange(**dict.fromkeys(RewardRange.model_fields, 0) | {"highest": 100})
VARIED = [-400, -600, -450, -550] * 3


def played(values, mean_return=None, **fields):
    values = np.broadcast_to(values, 10) + LUCK - LUCK.mean()
    score = Score(
        mean_return=values.mean() if mean_return is None else mean_return,
        std_return=1,
        mean_length=72,
        episodes=10,
        info={"cost": values.mean()},
    )
    return Played(score=score, values=values.tolist(), **fields)


def comparison(best, last=None, random=-500, constant=0, **fields):
    return Comparison(
        best=played(best, position=Position(env_steps=12_000)),
        last=played(best if last is None else last, position=Position(env_steps=20_000)),
        random=played(random),
        constant=played(constant, action=[0.123456]),
        **fields,
    )


def summary(compared, updates=10_000, evaluation=None, **curves):
    curves = {"train_return": VARIED, "eval_return": VARIED, "value": [9000]} | curves
    points = [CurvePoint(values={name: x}) for name, values in curves.items() for x in values]
    spec = resolve(evaluation=evaluation or {})
    return summarise_run(Evidence(spec, compared, points, REWARDS, updates))


@pytest.mark.parametrize(
    ("compared", "verdict"),
    [
        (comparison(2900, 2700), "learned"),
        (comparison(20), "learned"),  # a lead far smaller than the episodes' own spread
        (comparison(2900, random=-1e9), "learned"),
        (comparison(1000, 970, constant=980), "learned"),  # a small slip is no collapse
        (comparison(1100, -545), "collapsed"),
        (comparison(2900, -545, random=-1e9), "collapsed"),
        (comparison(0), "no_better_than_constant"),
        (comparison([300, -250] * 5), "no_better_than_constant"),
        (comparison(-1, constant_is_unbeaten=True), "constant_suffices"),
        (comparison(-200, constant_is_unbeaten=True), "no_better_than_constant"),
        (comparison(-500), "no_better_than_random"),
        (Comparison(best=played(5)), "unknown"),
    ],
)
def test_verdicts(compared, verdict):
    assert summary(compared).verdict == verdict


@given(st.lists(st.integers(-9, 9), min_size=4, max_size=4), st.integers(-20, 20), st.booleans())
def test_neither_units_nor_direction_change_a_verdict(means, power, is_cost):
    plain, factor = comparison(*(107 * mean for mean in means)), (-1) ** is_cost * 2.0**power
    other = plain.model_copy(deep=True)
    for each in (other.best, other.last, other.random, other.constant):
        each.values = [factor * value for value in each.values]
        each.score.mean_return *= factor
    assert judge(other, "return", (-1) ** is_cost) == judge(plain, "return", 1)


@pytest.mark.parametrize(
    ("compared", "run", "cause", "words"),
    [
        (comparison(-500), {"train_return": [-200] * 9}, "no_reward", "returned -200"),
        (comparison(-500), {"value": [10, -3e6]}, "values_diverged", "-3,000,000"),
        (comparison(-500), {"updates": 150}, "too_few_updates", "only 150"),
        (comparison(-500), {"eval_return": range(-20, 0)}, "still_improving", "from -8 to -3"),
        (comparison(-500), {"eval_return": range(20, 0, -1)}, "unknown", "no one cause"),
        (comparison(0), {}, "settled_on_one_action", "exactly"),
        (comparison([300, -250] * 5), {}, "noise", "lead of 25 "),
        (
            comparison(-500),
            {"train_return": range(20), "evaluation": {"env_kwargs": {"year": 2027}}},
            "held_out_differs",
            "from 2 to 17",
        ),
        (
            Comparison(best=played(80, mean_return=900), random=played(50, mean_return=10)),
            {"evaluation": {"info": {"cost": "sum"}, "metric": "info_cost", "direction": "min"}},
            "metric_not_rewarded",
            "(info_cost 80 against 50). It did raise the return, to 900",
        ),
        (comparison(1100, -545), {}, "unstable", "-545, against 1,100 for the best"),
        (comparison(1100, -545), {"value": [1e8]}, "values_diverged", "10,000 at most"),
        (
            comparison(1100, -545),
            {"train_return": range(20), "evaluation": {"env_kwargs": {"year": 2027}}},
            "held_out_differs",
            "collapsed",
        ),
        (comparison(2900), {"updates": 5}, None, "2,900 against -500"),
    ],
)
def test_causes(compared, run, cause, words):
    result = summary(compared, **run)
    assert result.cause == cause and words in result.message


@pytest.mark.parametrize("random", [[0.9], [-500, -1400]])
def test_a_baseline_that_was_cut_short_decides_nothing(random):
    cut = played(0).model_copy(update={"values": random})
    assert summary(Comparison(best=played(2950), random=cut)).verdict == "unknown"


def test_a_last_policy_that_beats_the_best_is_pointed_out():
    assert "--checkpoint latest" in summary(comparison(-500, 100)).message
    assert "--checkpoint latest" not in summary(comparison(100)).message


def printed(record):
    console = Console(file=io.StringIO(), width=200)
    display.print_summary(record.public().model_dump(mode="json"), console)
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def test_a_run_that_collapsed_succeeds_and_says_so_once_until_it_goes_on():
    world, compared = World().start(), comparison(915, -564)
    score = compared.best.score
    world.reports.append(ScoreReport(position=Position(), score=score, is_best=True))
    world.reports += [FinalScoreReport(position=Position(), score=score, comparison=compared)] * 2
    world.run.stop = "env_steps"
    for name in list(world.alive):
        world.finish(name)
    record = world.settle()
    assert record.state == "succeeded"
    assert [e.reason for e in world.events if e.level == "warning"] == ["policy_collapsed"]
    assert record.progress.final_info == record.progress.best_eval_info == score.info
    *table, constant, warning = printed(record)
    assert table == [
        "Final return: 915.0 (the best policy, on 4 fresh episodes)",
        "ON THE SAME 10 EPISODES RETURN info_cost",
        "best policy, step 12,000 915.0 915.0",
        "last policy, step 20,000 -564.0 -564.0",
        "random play -500.0 -500.0",
    ]
    assert constant.startswith("always [0.1235] ")
    assert warning.startswith("Warning: The last policy has collapsed")

    old = record.model_copy(update={"summary": None})
    assert printed(old) == ["Final return: 915.0 (the best policy, on 4 fresh episodes)"]

    world.ask(RequestedAction.RESUME)
    world.tick()
    world.tick()
    assert (world.record.summary, world.record.progress.final_info) == (None, {})
