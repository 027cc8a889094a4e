"""Searches in the store. A test ends each trial by hand, and every pass is a new controller's."""

import os
import shutil
import subprocess

import pytest
import sqlalchemy as sa

from replayforge import ApiError, Client
from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.references import read_spec
from replayforge.api_schema.status import CurvePoint, State
from replayforge.api_schema.tokens import TokenEntry
from replayforge.protocol import initial_weights
from replayforge.protocol.artifacts import BEST_CHECKPOINT, VARIABLES, Artifacts
from replayforge.service.api.server import serving
from replayforge.service.backends.worker_files import WorkerFiles
from replayforge.service.controller import idle_context
from replayforge.service.host.processes import ProcessRef
from replayforge.service.lifecycle.records import History, RequestedAction, now
from replayforge.service.reconciler.artifacts_status import ArtifactsStatus
from replayforge.service.reconciler.searches import Searches
from replayforge.service.settings import Settings
from tests.stored.make import HERE
from tests.support.postgres import database_url, postgres  # noqa: F401
from tests.support.records import new_dataset
from tests.support.searches import BASE, RATE

PRUNED = {"state": State.CANCELLED, "reason": Reason.PRUNED, "requested_action": None}
SEARCH = {"base": BASE, "search": {"trials": 3, "finalists": 1, "space": RATE}, "seeds": [7, 8]}


@pytest.fixture
def context(tmp_path, database_url):  # noqa: F811
    with idle_context(Settings(data_dir=tmp_path, database_url=database_url)) as context:
        yield context


@pytest.fixture
def url(context):
    with serving(context, "token") as url:
        yield url


@pytest.fixture
def client(url):
    with Client(url, "token") as client:
        yield client


def searches(context, command=None, admits_since=None):
    artifacts = ArtifactsStatus(context.settings.artifacts_location)
    files = WorkerFiles(context.settings.data_dir)
    return Searches(context.store, artifacts, files, command, admits_since)


def report(context, id_, state, score):
    """Stores an evaluation half-way through the run, and perhaps the run's end."""
    run = context.store.get(id_)
    run.state, run.progress.final_return = state, score
    point = CurvePoint(env_steps=500, values={"eval_return": score})
    assert context.store.save(run, History(scores=[point]))


def newest_run(client):
    return client.experiments()[0]["id"]


def test_a_search_goes_from_its_submission_to_its_winner(context, url, client):
    entry = TokenEntry(name="team-a", role="member", created_at=0, created_by="admin")
    dataset = new_dataset(context.store, "shown")
    request = SEARCH | {"base": BASE | {"data": {"demonstrations": "shown"}}}
    with Client(url, context.store.tokens.add(entry).token) as member:
        sweep = member.submit_sweep(request, idempotency_key="once")
        assert (sweep["state"], sweep["planned"], sweep["best_spec"]) == ("queued", 5, None)
        new_dataset(context.store, "shown")  # the name is now ambiguous
        assert member.submit_sweep(request, idempotency_key="once")["id"] == sweep["id"]
    for score in (10, 20):
        with pytest.raises(ApiError, match=f"needed by the search .*{sweep['id']}"):
            client.delete_dataset(dataset)
        searches(context).run_pass()
        searches(context).run_pass()
        report(context, newest_run(client), State.SUCCEEDED, score)
        [listed] = client.sweeps()
        assert (listed["state"], listed["best"]) == ("running", score)

    (loop := searches(context)).run_pass()
    report(context, hopeless := newest_run(client), State.RUNNING, 1)
    loop.run_pass()
    assert "Pruned at 50%" in context.store.get(hopeless).why_pruned
    context.store.change(hopeless, lambda run: run.model_copy(update=PRUNED))
    loop.run_pass()
    for id_, score in zip(client.get_sweep(sweep["id"])["experiments"][3:], (14, 16), strict=True):
        report(context, id_, State.SUCCEEDED, score)
    loop.run_pass()

    sweep, [listed] = client.get_sweep(sweep["id"]), client.sweeps()
    assert listed.items() <= sweep.items()
    assert (sweep["state"], sweep["best"]) == ("succeeded", 15)
    assert sweep["states"] == {"succeeded": 4, "pruned": 1}
    assert {run["owner"] for run in client.experiments()} == {"team-a"}
    winner = client.submit(sweep["best_spec"], dry_run=True)["spec"]
    finalist = client.get(sweep["experiments"][3])["spec"]
    assert winner | {"name": ""} == finalist | {"name": ""}
    assert [*sweep["search"]["trials"][1]["values"].values()] == [winner["agent"]["learning_rate"]]
    client.delete_dataset(dataset)


@pytest.mark.parametrize("action", ["cancel_sweep", "delete_sweep"])
def test_a_trial_that_was_decided_on_before_a_cancel_or_a_delete_is_not_stored(
    context, client, action
):
    id_, engine = client.submit_sweep(SEARCH)["id"], context.store._engine

    def interrupt(_connection, _cursor, statement, *_):
        if statement.startswith("UPDATE locks") and not done:
            done.append(True)
            getattr(client, action)(id_)

    done = []
    sa.event.listen(engine, "before_cursor_execute", interrupt)
    for _ in range(2):
        searches(context).run_pass()
    assert done and client.experiments() == []
    assert [x["state"] for x in client.sweeps()] == ["cancelled"] * (action == "cancel_sweep")


def test_a_search_that_cannot_go_on_fails_alone(context, client):
    broken, sound = (client.submit_sweep(SEARCH)["id"] for _ in range(2))
    sweep = context.store.sweeps.get(broken)
    sweep.search.base["data"] = {"demonstrations": "never-resolved"}
    assert context.store.sweeps.save(sweep)
    searches(context).run_pass()
    assert [x["state"] for x in client.sweeps()] == ["queued", "failed"]
    assert "could not go on: KeyError" in client.get_sweep(broken)["search"]["message"]
    assert [run["sweep"] for run in client.experiments()] == [sound]


def test_a_search_with_nothing_left_to_search_for_the_picked_agent_cancels_its_trial(
    context, client
):
    base = BASE | {"agent": {"learning_rate": 1e-3, "gamma": 0.9, "n_step": 3}}
    sweep = client.submit_sweep({"base": base, "search": {}})
    (loop := searches(context)).run_pass()
    run = context.store.get(newest_run(client))
    run.state, run.spec = State.RUNNING, read_spec(BASE)[0]  # as after the probe
    assert context.store.save(run) and loop.is_young_trial(run)
    loop.run_pass()
    assert "base sets all that" in client.get_sweep(sweep["id"])["search"]["message"]
    assert context.store.get(run.id).requested_action == RequestedAction.CANCEL


def test_a_pass_with_no_news_takes_one_query(context, client):
    for _ in range(3):
        client.submit_sweep(SEARCH)
    loop, statements = searches(context), []
    for _ in range(2):
        loop.run_pass()
    engine = context.store._engine
    sa.event.listen(engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    loop.run_pass()
    assert len(statements) == 1 and len(client.experiments()) == 3


def test_a_commands_search_is_its_own_until_it_dies(context, client, tmp_path):
    sweep = context.store.sweeps.get(client.submit_sweep(SEARCH)["id"])
    WorkerFiles(tmp_path).set_code_folder(sweep.id, tmp_path)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        sweep.search.command = ProcessRef.of(process.pid)
        assert context.store.sweeps.save(sweep)
        (serve := searches(context)).run_pass()
        searches(context, ProcessRef.of(os.getpid())).run_pass()
        assert client.experiments() == []
        searches(context, sweep.search.command).run_pass()
        assert context.store.get(newest_run(client)).command == sweep.search.command
    report(context, newest_run(client), State.SUCCEEDED, 1)
    for loop, count in ((searches(context, admits_since=now()), 1), (serve, 2)):
        loop.run_pass()
        loop.run_pass()
        assert len(client.experiments()) == count
    assert context.store.get(newest_run(client)).command is None
    assert WorkerFiles(tmp_path).code_folder(newest_run(client)) == tmp_path


def test_all_trials_start_from_the_same_weights_whose_source_cannot_be_deleted(tmp_path):
    shutil.copytree(HERE / "format-1-suspended" / "data", tmp_path / "data")
    weights = {"experiment": "sac", "checkpoint": "latest"}
    base = {"env": {"id": "Pendulum-v1"}, "initial_weights": weights, "stop": {"env_steps": 5000}}
    with (
        idle_context(settings := Settings(data_dir=tmp_path / "data")) as context,
        serving(context, "token") as url,
        Client(url, "token") as client,
    ):
        source = Artifacts(settings.artifacts_location, client.get("sac")["id"])
        expected = source.files(source.newest_checkpoint())[VARIABLES]
        sweep = client.submit_sweep({"base": base, "search": {}})
        assert "agent.temperature" in sweep["search"]["space"]  # the agent is the source's
        for _ in range(2):
            searches(context).run_pass()
            copy = Artifacts(settings.artifacts_location, trial := newest_run(client))
            assert copy.files(initial_weights.COPY)[VARIABLES] == expected
            report(context, trial, State.SUCCEEDED, 1)
            later = "checkpoints/0000000009999-0000000009999.zip"
            source.write(later, source.read(BEST_CHECKPOINT))
        with pytest.raises(ApiError, match="needed by the search"):
            client.delete("sac")
        client.cancel_sweep(sweep["id"])
        client.delete("sac")


def test_a_list_of_sweeps_is_filtered_by_state(context, client):
    cases = {
        "queued": [["queued", "queued"]],
        "running": [["queued", "failed"], ["stopping", "succeeded"]],
        "suspended": [["suspended", "cancelled"]],
        "cancelled": [["failed", "cancelled"], []],
        "failed": [["failed", "succeeded"]],
        "succeeded": [["succeeded", "succeeded"]],
    }
    for name, rows in cases.items():
        for states in rows:
            ids = client.submit_sweep({"name": name, "base": BASE, "seeds": [0, 1]})["experiments"]
            for id_, state in zip(ids, states, strict=False):
                report(context, id_, State(state), 3)
            for id_ in ids[len(states) :]:
                client.delete(id_)
    for state, rows in cases.items():
        items = client._get_all_pages("/sweeps", state=state, limit=1)
        assert [(x["name"], x["state"]) for x in items] == [(state, state)] * len(rows)
        assert [x["best"] for x in items[::-1]] == [3 if "succeeded" in x else None for x in rows]
