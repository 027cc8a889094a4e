"""What a search proposes, prunes and ranks."""

import math
from statistics import median

import pytest

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.references import read_spec
from replayforge.api_schema.search_space import Dimension
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import CurvePoint, State
from replayforge.service.lifecycle.records import Record
from replayforge.service.lifecycle.search_records import TrialRecord
from replayforge.service.search.failures import FAILURES_IN_A_ROW
from replayforge.service.search.study import is_hopeless, propose
from tests.support.searches import BASE, RATE, SOUND_ESTIMATE, Failure, PlayedSearch

COST = {"info": {"cost": "sum"}, "metric": "info_cost", "direction": "min"}
LOGS = {"data": {"offline": "log"}, "agent": {"type": "iql"}, "stop": {"updates": 1000}}


def decades_off(rate):
    return abs(math.log10(rate) + 4)


def peaked(spec, share):
    """Rises to 4 for a learning rate of 1e-4, and to less for any other."""
    return share * (4 - decades_off(spec.agent.learning_rate))


def values_of(search):
    return [trial.values for trial in search.trials]


@pytest.mark.parametrize(
    ("base", "sign"), [(BASE, 1), (BASE | {"evaluation": COST}, -1), (LOGS, 1)]
)
def test_proposals_close_in_on_the_best_value_and_hopeless_trials_stop_early(base, sign):
    played = PlayedSearch(lambda *at: sign * peaked(*at), base, trials=25, space=RATE)
    sweep = played.finish()
    offs = [decades_off(x["agent.learning_rate"]) for x in values_of(sweep.search)]
    assert median(offs[-10:]) < 0.5  # a uniform draw is 1 decade off
    assert decades_off(sweep.best_spec["agent"]["learning_rate"]) == min(offs) < 0.2
    assert sweep.best == pytest.approx(sign * (4 - min(offs)))
    assert sweep.state == "succeeded" and set(sweep.states) == {"succeeded", "pruned"}
    assert sweep.planned == sum(sweep.states.values()) == 25 + 3 * 3
    pruned = [trial for trial in sweep.search.trials if trial.state == "pruned"]
    assert all(trial.message.startswith("Pruned at ") for trial in pruned)
    assert len(pruned) > 8 and {played.search.trials[x.number].progress for x in pruned} == {30}


def test_a_seed_gives_the_same_trials_and_prune_false_finishes_them_all():
    def search(seed):
        return PlayedSearch(peaked, BASE | {"seed": seed}, trials=8, prune=False, space=RATE)

    first, again, other = (search(seed).finish() for seed in (0, 0, 1))
    assert first.search == again.search and values_of(first.search) != values_of(other.search)
    assert first.states == {"succeeded": 17}


def test_the_ranking_rests_on_fresh_seeds_alone():
    def score(spec, _):
        is_lucky = (spec.agent.n_step, spec.seed) == (1, 3)
        return 100 if is_lucky else spec.agent.n_step

    space = {"agent.n_step": {"low": 1, "high": 4}}
    played = PlayedSearch(score, seeds=[0, 1, 2], finalists=2, prune=False, space=space)
    sweep = played.finish()
    assert sorted(x["agent.n_step"] for x in values_of(sweep.search)) == [1, 2, 3, 4]
    assert [run.spec.seed for run in played.runs.values()] == [3] * 4 + [0, 0, 1, 1, 2, 2]
    assert [(x.values["agent.n_step"], x.scores) for x in sweep.summary] == [
        (4, [4, 4, 4]),
        (1, [1, 1, 1]),
    ]
    assert (sweep.best, sweep.best_spec["agent"]["n_step"]) == (4, 4)


def test_a_finalist_that_fails_on_some_fresh_seeds_ranks_behind_one_that_never_does():
    def score(spec, _):
        if spec.agent.n_step == 2 and spec.seed > 1:
            raise Failure(Reason.DIVERGED, "The loss is not finite.")
        return 100 + spec.agent.n_step

    sweep = PlayedSearch(score, space={"agent.n_step": {"choices": [1, 2]}}).finish()
    assert [(x.scores, x.failed) for x in sweep.summary] == [([101] * 3, 0), ([102], 2)]
    assert (sweep.best, sweep.best_spec["agent"]["n_step"]) == (101, 1)


def test_a_finalist_with_no_score_on_some_fresh_seeds_ranks_behind_too():
    def score(spec, _):
        return None if spec.agent.n_step == 2 and spec.seed > 1 else 100 + spec.agent.n_step

    sweep = PlayedSearch(score, space={"agent.n_step": {"choices": [1, 2]}}).finish()
    assert [(x.scores, x.failed) for x in sweep.summary] == [([101] * 3, 0), ([102], 2)]
    assert (sweep.best, sweep.best_spec["agent"]["n_step"]) == (101, 1)


def test_training_finalists_further_leaves_the_ranking_as_it_was():
    space = {"agent.n_step": {"choices": [1, 2]}}
    played = PlayedSearch(lambda spec, _: spec.agent.n_step, space=space)
    before = played.finish()
    winner, runner_up = (played.runs[x.experiments[0]] for x in before.summary)
    runner_up.progress.final_return, runner_up.progress.final_info = 99, {"cost": 99}
    played.end(winner, State.FAILED, Reason.DIVERGED)
    after = played.sweep.public(before.state, played.runs)
    assert (after.summary, after.best, after.best_spec) == (before.summary, 2, before.best_spec)


def test_an_estimate_outside_the_data_is_no_trials_best():
    def point(updates, score, **doubt):
        values = SOUND_ESTIMATE | doubt | {"estimated_return": score}
        return CurvePoint(updates=updates, values=values)

    spec, _ = read_spec(LOGS)
    points = [point(100, 1), point(200, 90, outside_share=0.9), point(300, 2)]
    points.append(point(400, 80, effective_steps=1))
    trial = TrialRecord(number=0, values={}, experiment=None).with_evaluations(spec, points)
    assert (trial.curve, trial.progress) == (((10, 1), (30, 2)), 40)


def test_the_base_is_a_finalist_even_if_its_own_trial_was_cancelled():
    played = PlayedSearch(lambda *_: 0, trials=3, finalists=1)
    played.decide()
    played.end(*played.runs.values(), State.CANCELLED)
    assert {} in [setting.values for setting in played.finish().summary]


def test_the_base_is_a_finalist_even_if_its_own_trial_was_unlucky():
    def score(spec, _):
        is_base = spec.agent.learning_rate == 2e-3
        return (-1 if spec.seed == 0 else 1) if is_base else 0

    sweep = PlayedSearch(score, trials=5, finalists=2).finish()
    assert [x.scores for x in sweep.summary] == [[1] * 3, [0] * 3, [0] * 3]
    assert sweep.best_spec["agent"] == BASE["agent"] and sweep.planned == 5 + 3 * 3


@pytest.mark.parametrize(("given", "share"), [({}, 1 / 50), ({"final_learning_rate": None}, 0)])
def test_a_default_searchs_rates_fall_as_the_bases_does(given, share):
    played = PlayedSearch(peaked, BASE | {"agent": BASE["agent"] | given}, trials=4)
    winner = ExperimentSpec.model_validate(played.finish().best_spec)
    agents = [winner.agent, *(run.spec.agent for run in played.runs.values())]
    assert len({agent.learning_rate for agent in agents}) == 4
    for agent in agents:
        assert (agent.final_learning_rate or 0) == pytest.approx(share * agent.learning_rate, 0.01)


def test_proposals_are_not_drawn_to_failed_trials():
    [path] = RATE
    space = {path: Dimension(**RATE[path])}
    failed = [
        TrialRecord(number=n, values={path: (1 + n) * 1e-5}, experiment="", state="failed")
        for n in range(6)
    ]
    rates = [propose(space, failed, 1, seed)[path] for seed in range(40)]
    assert 3e-4 < median(rates) < 3e-3  # the middle of the range


def finished(*curve):
    return TrialRecord(number=0, values={}, experiment="", state="succeeded", score=0, curve=curve)


@pytest.mark.parametrize(
    ("progress", "score", "is_pruned"),
    [
        (50, 3.9, True),
        (50, 6, False),
        (60, 6, True),
        (25, -9, False),
        (95, 0, False),
        (102, 0, False),
    ],
)
def test_a_trial_is_compared_with_the_finished_ones_at_the_same_point(progress, score, is_pruned):
    others = [finished((5, 0), (40, x), (60, 10 + x)) for x in (4, 5, 6)]
    trial = TrialRecord(number=3, values={}, experiment="", score=score, progress=progress)
    assert is_hopeless(trial, others, 1) == is_pruned
    assert not is_hopeless(trial, [], 1)


@pytest.mark.parametrize(
    ("stop", "progress"),
    [
        ({"env_steps": 4000}, 50),
        ({"env_steps": 10**6, "seconds": 40}, 25),
        ({"updates": 500}, 20),
    ],
)
def test_a_trials_progress_is_towards_its_nearest_limit(stop, progress):
    spec = ExperimentSpec.model_validate(BASE | {"stop": stop})
    best = CurvePoint(values={"eval_return": 7})
    later = CurvePoint(env_steps=2000, updates=100, seconds=10, values={"eval_return": 3})
    trial = finished().with_evaluations(spec, [best, later])
    assert (trial.progress, trial.score) == (progress, 7)


def test_at_most_max_concurrent_trials_run_and_only_one_waits_in_the_queue():
    played = PlayedSearch(peaked, max_concurrent=3, space=RATE)
    for _ in range(3):
        played.decide()
    assert len(played.runs) == 1
    for _ in range(6):
        played.train()
        played.decide()
    assert len(played.runs) == 3


def test_a_suspended_trial_holds_up_only_the_finalists_and_a_deleted_one_nothing():
    played = PlayedSearch(peaked, max_concurrent=2, trials=4, prune=False, space=RATE)
    for _ in range(2):
        played.decide()
        played.train()
    suspended, deleted = played.runs.values()
    played.end(suspended, State.SUSPENDED)
    del played.runs[deleted.id]
    sweep = played.finish()
    states = [trial.state for trial in sweep.search.trials]
    assert states == ["suspended", "cancelled", "succeeded", "succeeded"]
    assert sweep.state == "suspended" and "Resume or cancel" in sweep.search.message
    played.end(suspended, State.QUEUED)
    sweep = played.finish()
    assert (sweep.state, len(sweep.summary)) == ("succeeded", 3)


def test_values_that_give_no_valid_spec_cost_one_trial():
    base = BASE | {"learner": {"replicas": 2}}  # which cannot share an odd batch
    space = {"agent.batch_size": {"low": 2, "high": 20}}
    sweep = PlayedSearch(peaked, base, prune=False, space=space).finish()
    invalid = [trial for trial in sweep.search.trials if trial.state == "failed"]
    assert sorted(x.values["agent.batch_size"] for x in invalid) == list(range(3, 20, 2))
    assert all(x.experiment is None and "batch_size" in x.message for x in invalid)
    assert sweep.state == "succeeded"


def test_trials_that_fail_for_one_cause_end_the_search_with_it():
    def score(*_):
        raise Failure(Reason.ENVIRONMENT_UNAVAILABLE, "No module named shop")

    sweep = PlayedSearch(score, trials=100).finish()
    assert sweep.state == "failed" and sweep.search.message.endswith("No module named shop")
    assert FAILURES_IN_A_ROW <= len(sweep.search.trials) <= 10


def test_a_cause_that_sets_in_later_ends_the_trials_but_keeps_their_winner():
    def score(spec, share):
        if len(played.runs) > 8 and spec.seed == 0:
            raise Failure(Reason.DISK_FULL, "The disk is full.")
        return peaked(spec, share)

    sweep = (played := PlayedSearch(score, trials=100, space=RATE)).finish()
    assert sweep.state == "succeeded" and sweep.search.message.endswith("The disk is full.")
    assert len(sweep.search.trials) < 20


@pytest.mark.parametrize("seed", range(8))
def test_a_value_that_always_fails_does_not_end_the_search(seed):
    def score(spec, share):
        if spec.agent.type == "td3":
            raise Failure(Reason.ENVIRONMENT_MISMATCH, "td3 needs continuous actions")
        return peaked(spec, share)

    space = RATE | {"agent.type": {"choices": ["dqn", "td3"]}}
    sweep = PlayedSearch(score, BASE | {"seed": seed}, trials=14, finalists=1, space=space).finish()
    assert (sweep.state, len(sweep.search.trials)) == ("succeeded", 14)


def test_with_no_agent_the_first_trial_is_the_base_and_its_probe_settles_the_space():
    played = PlayedSearch(peaked, BASE | {"agent": {"gamma": 0.9}}, max_concurrent=4, trials=4)
    for _ in range(3):
        played.decide()
        played.train()
    [first] = played.runs.values()
    assert (values_of(played.search), played.search.space) == ([{}], {})
    picked = {"type": "munchausen_dqn", "learning_rate": 0.01}  # which takes no n-step returns
    first.spec = ExperimentSpec.model_validate(BASE | {"agent": picked})
    sweep = played.finish()
    assert sweep.search.model_dump()["space"] == {
        "agent.learning_rate": {"low": 0.002, "high": 0.05, "log": True, "integer": False}
    }
    assert sweep.state == "succeeded" and len(sweep.search.trials) == 4


def test_the_winning_spec_names_the_very_weights_that_the_trials_started_from():
    given = BASE | {"initial_weights": {"experiment": "source"}}
    pinned = {"experiment": "0123456789ab", "checkpoint": "best", "updates": 7, "sha256": "a" * 64}
    spec = ExperimentSpec.model_validate(given | {"initial_weights": pinned})
    record = Record(spec=spec, submitted_spec=given)
    assert record.resubmission() == BASE | {"initial_weights": pinned}


def test_with_no_agent_a_base_that_fails_its_probe_ends_the_search_at_once():
    def score(*_):
        raise Failure(Reason.ENVIRONMENT_FAULT, "reset raised")

    sweep = PlayedSearch(score, BASE | {"agent": {}}).finish()
    assert (sweep.state, sweep.states) == ("failed", {"failed": 1})
    assert sweep.search.message.endswith("reset raised")
