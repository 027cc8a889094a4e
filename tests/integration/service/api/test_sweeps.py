"""Sweeps: what is stored, and how settings are ranked."""

import pytest
import sqlalchemy as sa

from replayforge import ApiError, Client
from replayforge.api_schema.status import State
from replayforge.service.api.server import serving
from replayforge.service.controller import idle_context
from replayforge.service.settings import Settings

BASE = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 5000}}
SWEEP = {"base": BASE, "grid": {"agent.gamma": [0.5, 0.9, 0.99]}, "seeds": [4, 5, 6, 7]}


@pytest.fixture
def context(tmp_path):
    with idle_context(Settings(data_dir=tmp_path)) as context:
        yield context


@pytest.fixture
def client(context):
    with serving(context, "token") as url, Client(url, "token") as client:
        yield client


def test_a_sweep_is_its_grid_times_its_seeds_and_is_stored_once(client):
    sweep = client.submit_sweep(SWEEP, idempotency_key="once")
    assert client.submit_sweep(SWEEP, idempotency_key="once")["id"] == sweep["id"]
    queue = client.experiments()[::-1]
    pairs = [(x["spec"]["seed"], x["spec"]["agent"]["gamma"]) for x in queue]
    assert pairs == [(seed, gamma) for seed in (4, 5, 6, 7) for gamma in (0.5, 0.9, 0.99)]
    assert queue[1]["name"] == "dqn-CartPole-v1-sweep gamma=0.9 seed=4"
    assert {x["sweep"] for x in queue} == {sweep["id"]} and sweep["states"] == {"queued": 12}
    assert queue[1]["submitted_spec"] == BASE | {"agent": {"type": "dqn", "gamma": 0.9}, "seed": 4}
    client.delete_sweep(sweep["name"])
    assert client.experiments() == client.sweeps() == []


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"grid": {"agent.gamma": [0.9, 2]}}, "grid.agent.gamma", "with gamma=2"),
        ({"grid": {"agent.gama": [0.9]}}, "grid.agent.gama", "did you mean gamma"),
        ({"grid": {"env.id": ["CartPole-v1", "os:A-v0"]}}, "grid.env.id", "os is not allowed"),
        ({"base": BASE | {"stop": {}}}, "base.stop", "gamma=0.5"),
        ({"grid": {"seed": [1, 2]}}, "grid.seed", "list seeds in `seeds`"),
        ({"seeds": [1, 1]}, "seeds", "twice"),
        ({"grid": {f"env.kwargs.{k}": [0, 1] for k in range(60)}}, "grid", "more than 1000"),
    ],
)
def test_one_bad_setting_refuses_the_whole_sweep(client, changes, field, words):
    with pytest.raises(ApiError, match=words) as refusal:
        client.submit_sweep(SWEEP | changes)
    assert refusal.value.errors[0]["field"] == field
    assert client.experiments() == client.sweeps() == []


def test_one_lucky_seed_does_not_win_and_failures_are_counted(client, context):
    scores = {0.5: [1, 2, 4, 1000], 0.9: [9, 10, 12, -50], 0.99: [5, None, None, None]}

    def conclude(record):
        score = scores[record.spec.agent.gamma][record.spec.seed - 4]
        record.state = State.FAILED if score is None else State.SUCCEEDED
        record.progress.final_return = score

    sweep = client.submit_sweep(SWEEP)
    for id_ in sweep["experiments"]:
        context.store.change(id_, conclude)
    sweep = client.get_sweep(sweep["id"])
    ranking = [(x["values"]["agent.gamma"], x["iqm"], x["failed"]) for x in sweep["summary"]]
    assert ranking == [(0.9, 9.5, 0), (0.99, 5, 3), (0.5, 3, 0)]
    best, lone, _ = sweep["summary"]
    assert -50 <= best["low"] < 9.5 < best["high"] <= 12 and lone["low"] is None
    assert sweep["state"] == "failed"


@pytest.mark.parametrize(
    ("directions", "metric", "gammas"),
    [
        (["min"], "info_cost", [0.9, 0.5]),
        (["max"], "info_cost", [0.5, 0.9]),
        (["min", "max"], "return", [0.9, 0.9, 0.5, 0.5]),
    ],
)
def test_a_number_from_info_ranks_a_sweep_if_all_agree(client, context, directions, metric, gammas):
    def conclude(record):
        record.state, gamma = State.SUCCEEDED, record.spec.agent.gamma
        record.progress.final_return = gamma
        record.progress.final_info = {"cost": 1 / gamma, "stock": 3}

    base = BASE | {"evaluation": {"info": {"cost": "sum", "stock": "last"}, "metric": "info_cost"}}
    grid = {"agent.gamma": [0.5, 0.9], "evaluation.direction": directions}
    sweep = client.submit_sweep({"base": base, "grid": grid})
    for id_ in sweep["experiments"]:
        context.store.change(id_, conclude)
    sweep = client.get_sweep(sweep["id"])
    assert sweep["metric"] == metric
    assert [setting["values"]["agent.gamma"] for setting in sweep["summary"]] == gammas
    assert sweep["summary"][0]["info"] == {"cost": 1 / gammas[0], "stock": 3}


def test_cancelling_or_deleting_takes_as_many_statements_whatever_the_size(client, context):
    statements = []
    engine = context.store._engine
    sa.event.listen(engine, "before_cursor_execute", lambda *call: statements.append(call[2]))

    def count(seeds):
        sweep = client.submit_sweep(SWEEP | {"seeds": list(range(seeds))})
        ended, *others = sweep["experiments"]
        context.store.change(ended, lambda record: setattr(record, "state", State.FAILED))
        statements.clear()
        client.cancel_sweep(sweep["id"])
        cancelling = len(statements)
        assert context.store.get(ended).requested_action is None
        assert {context.store.get(id_).requested_action for id_ in others} == {"cancel"}
        statements.clear()
        client.delete_sweep(sweep["id"])
        return cancelling, len(statements)

    assert count(1) == count(20)
    assert client.experiments() == []


def test_a_sweep_that_another_run_starts_from_is_not_deleted_in_part(client):
    sweep = client.submit_sweep(SWEEP)
    needed = sweep["experiments"][5]
    user = client.submit(BASE | {"initial_weights": {"experiment": needed}})["id"]
    with pytest.raises(ApiError, match=f"experiment {needed} is needed by .*{user}"):
        client.delete_sweep(sweep["id"])
    assert client.get_sweep(sweep["id"])["experiments"] == sweep["experiments"]
