"""Named tokens, and what each role may do, on a real server with no reconciler behind it."""

import json
import shutil
import unicodedata
import zipfile
from dataclasses import replace

import httpx
import pytest
from typer.testing import CliRunner

from replayforge import ApiError, Client
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.parsing.problems import InvalidInput
from replayforge.api_schema.status import State
from replayforge.cli.app import app
from replayforge.cli.connection import find
from replayforge.service.api.access import RULES
from replayforge.service.api.app import ROUTES
from replayforge.service.api.server import serving, serving_folder
from replayforge.service.controller import idle_context
from replayforge.service.settings import Settings
from tests.stored.make import HERE
from tests.support.records import new_dataset
from tests.support.tables import LOG

TOKEN = "a-test-token"
SPEC = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 5000}}
SWEEP = {"base": SPEC, "grid": {"agent.n_step": [1, 2]}}
ROLES = {"viewer": "viewer", "other": "member", "owner": "member", "chief": "admin"}
CALLERS = ["nobody", *ROLES]  # each may do all that the one before may
FIRST_ALLOWED = {
    "GET /": "nobody",
    "HEAD /": "nobody",
    "GET /web/{file}": "nobody",
    "HEAD /web/{file}": "nobody",
    "GET /docs": "nobody",
    "HEAD /docs": "nobody",
    "GET /openapi.json": "nobody",
    "HEAD /openapi.json": "nobody",
    "GET /healthz": "nobody",
    "GET /readyz": "nobody",
    "GET /metrics": "nobody",
    "GET /v1/agents": "viewer",
    "GET /v1/examples": "viewer",
    "POST /v1/specs/check": "other",
    "GET /v1/me": "viewer",
    "POST /v1/session": "viewer",
    "DELETE /v1/session": "viewer",
    "POST /v1/session/tickets": "viewer",
    "GET /v1/experiments/{id}/spec": "viewer",
    "GET /v1/experiments": "viewer",
    "POST /v1/experiments": "other",
    "GET /v1/experiments/{id}": "viewer",
    "DELETE /v1/experiments/{id}": "owner",
    "POST /v1/experiments/{id}/suspend": "owner",
    "POST /v1/experiments/{id}/resume": "owner",
    "POST /v1/experiments/{id}/scale": "owner",
    "POST /v1/experiments/{id}/cancel": "owner",
    "POST /v1/experiments/{id}/steps": "owner",
    "POST /v1/experiments/{id}/act": "viewer",
    "GET /v1/experiments/{id}/metrics": "viewer",
    "GET /v1/experiments/{id}/metrics.csv": "viewer",
    "GET /v1/experiments/{id}/metrics.tfevents": "viewer",
    "GET /v1/experiments/{id}/events": "viewer",
    "GET /v1/experiments/{id}/logs": "viewer",
    "GET /v1/experiments/{id}/checkpoints": "viewer",
    "GET /v1/experiments/{id}/policy": "viewer",
    "GET /v1/sweeps": "viewer",
    "POST /v1/sweeps": "other",
    "GET /v1/sweeps/{id}": "viewer",
    "GET /v1/sweeps/{id}/spec": "viewer",
    "DELETE /v1/sweeps/{id}": "owner",
    "POST /v1/sweeps/{id}/cancel": "owner",
    "GET /v1/datasets": "viewer",
    "POST /v1/datasets": "other",
    "GET /v1/datasets/{id}": "viewer",
    "DELETE /v1/datasets/{id}": "owner",
    "POST /v1/code": "other",
    "GET /v1/code/{id}": "other",
    "GET /v1/tokens": "chief",
    "POST /v1/tokens": "chief",
    "DELETE /v1/tokens/{name}": "chief",
}


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    settings = Settings(data_dir=tmp_path_factory.mktemp("tokens"), allow_code=True)
    with idle_context(settings) as context:
        yield context


@pytest.fixture(scope="module")
def url(context):
    with serving(context, TOKEN) as url:
        yield url


@pytest.fixture(scope="module")
def admin(url):
    with Client(url, TOKEN) as client:
        yield client


@pytest.fixture(scope="module")
def secrets(admin):
    return {name: admin.create_token(name, role=role)["token"] for name, role in ROLES.items()}


@pytest.fixture(scope="module")
def clients(url, secrets):
    clients = {name: Client(url, secret) for name, secret in secrets.items()}
    yield clients
    for client in clients.values():
        client.close()


def refusal(call, *arguments, **options):
    with pytest.raises(ApiError) as refused:
        call(*arguments, **options)
    return refused.value


def test_every_route_has_a_row_in_the_table(url):
    paths = httpx.get(f"{url}/openapi.json", timeout=60).json()["paths"]
    routes = {f"{verb.upper()} {path}" for path in paths for verb in paths[path]}
    routes |= {f"{verb} {route.path_format}" for route in ROUTES for verb in route.methods}
    assert routes == {*FIRST_ALLOWED}
    assert sorted(route.name for route in ROUTES) == sorted(RULES)


@pytest.mark.parametrize("route", FIRST_ALLOWED)
def test_a_route_lets_in_exactly_its_roles(context, url, secrets, clients, route):
    method, path = route.split()
    make = {
        "/v1/experiments/{id}": lambda: clients["owner"].submit(SPEC)["id"],
        "/v1/sweeps/{id}": lambda: clients["owner"].submit_sweep(SWEEP)["id"],
        "/v1/datasets/{id}": lambda: new_dataset(context.store, owner="owner"),
        "/v1/code/{id}": lambda: clients["owner"].upload_code(HERE / "plugin")["id"],
    }.get(path.partition("{id}")[0] + "{id}", str)
    first, id_, statuses = CALLERS.index(FIRST_ALLOWED[route]), make(), {}
    for name in CALLERS:
        headers = {"Authorization": f"Bearer {secrets[name]}"} if name in secrets else {}
        address = url + path.format(id=id_, name="unknown", file="icon.svg")
        statuses[name] = status = httpx.request(
            method, address, headers=headers, timeout=60
        ).status_code
        if status == 204:  # so nothing that was refused before has deleted it
            id_ = make()
    refused = {name: status for name, status in statuses.items() if status in (401, 403)}
    assert refused == {name: 401 if name == "nobody" else 403 for name in CALLERS[:first]}
    assert max(statuses.values()) < 500 and (404 not in statuses.values() or "{name}" in path)


def test_a_name_or_the_owners_recent_steps_open_nothing_to_another_member(context, clients):
    stored = HERE / "format-1" / "data" / "artifacts" / "experiments"
    with zipfile.ZipFile(next(stored.glob("*/policies/best.zip"))) as policy:
        environment = EnvironmentSpec(**json.loads(policy.read("manifest.json"))["environment"])
    spaces = {"observation_space": {"type": "box", "names": ["x"]}}
    spaces["action_space"] = {"type": "discrete", "n": 2}
    id_ = clients["owner"].submit(SPEC | {"name": "plant", "env": spaces | {"external": True}})[
        "id"
    ]

    def start(record):
        record.state, record.environment = State.RUNNING, environment

    context.store.change(id_, start)
    assert refusal(clients["owner"].steps, "plant", [], retry_seconds=0).status == 503
    assert refusal(clients["other"].steps, "plant", [], retry_seconds=0).status == 403
    assert "belongs to owner" in refusal(clients["other"].cancel, "plant").detail
    assert context.store.get(id_).requested_action is None


def test_things_show_their_owner_and_events_say_who_asked(clients, tmp_path):
    owner, chief = clients["owner"], clients["chief"]
    (table := tmp_path / "log.csv").write_text(LOG)
    dataset = owner.upload_dataset(table, observation="level", action="valve", reward="gain")
    sweep = owner.submit_sweep(SWEEP)
    id_ = sweep["experiments"][0]
    owner.suspend(id_), owner.suspend(id_), chief.resume(id_), chief.cancel_sweep(sweep["id"])
    shown = [chief.get(id_), chief.get_sweep(sweep["id"]), chief.sweeps()[0]]
    assert {x["owner"] for x in (*shown, chief.get_dataset(dataset["id"]))} == {"owner"}
    assert [(x["by"], x["message"]) for x in clients["viewer"].events(id_)] == [
        ("owner", "owner asked to suspend the experiment."),
        ("chief", "chief asked to resume the experiment."),
        ("chief", "chief asked to cancel the sweep."),
    ]


def test_a_name_means_the_callers_own_if_they_have_one(context, clients):
    ids = {}
    for name in ("owner", "other"):
        experiment = clients[name].submit(SPEC | {"name": "twin"})
        sweep = clients[name].submit_sweep(SWEEP | {"name": "twin"})
        ids[name] = experiment["id"], sweep["id"], new_dataset(context.store, "twin", name)
    for name, (experiment, sweep, dataset) in ids.items():
        client = clients[name]
        assert client.get("twin")["id"] == find(client, "twin", True)["id"] == experiment
        assert (client.suspend("twin")["id"], client.cancel_sweep("twin")["id"]) == (
            experiment,
            sweep,
        )
        assert [x["id"] for x in client.datasets(name="twin", mine=True)] == [dataset]
    assert clients["viewer"].get("twin")["id"] == ids["other"][0]
    assert refusal(clients["chief"].cancel, "twin").status == 409


def test_a_controller_refuses_a_named_token_as_its_own(context, secrets):
    settings = Settings(data_dir=context.settings.data_dir, token=secrets["viewer"])
    with pytest.raises(InvalidInput, match="holds the token of viewer"):
        serving_folder(replace(context, settings=settings)).__enter__()


def test_each_owner_has_idempotency_keys_of_their_own(clients):
    first, repeated, others = (
        clients[name].submit(SPEC, idempotency_key="nightly")
        for name in ("owner", "owner", "other")
    )
    assert first["id"] == repeated["id"] != others["id"] and others["owner"] == "other"


def test_a_revoked_token_stops_at_once_and_its_successor_owns_its_work(context, url, admin):
    secret = admin.create_token("équipe", role="member")["token"]
    stored = b"".join(path.read_bytes() for path in context.settings.data_dir.glob("*.db*"))
    assert "équipe".encode() in stored and secret[3:].encode() not in stored
    assert secret not in json.dumps(admin.tokens())
    with Client(url, secret) as client:
        id_ = client.submit(SPEC)["id"]
        address, headers = f"{url}/v1/experiments/{id_}/logs", {"Authorization": f"Bearer {secret}"}
        with httpx.stream("GET", address, params={"follow": True}, headers=headers) as logs:
            assert logs.status_code == 200
            admin.revoke_token(unicodedata.normalize("NFD", "équipe"))
            assert logs.read() == b""  # it would time out if the stream went on
        assert refusal(client.get, id_).status == 401
    with Client(url, admin.create_token("équipe", role="member")["token"]) as client:
        client.cancel(id_)


@pytest.mark.parametrize(
    ("name", "role", "status", "cause"),
    [
        ("Admin", "admin", 409, "the controller's own token"),
        ("owner", "viewer", 409, "revoke it first"),
        ("two words", "viewer", 422, "name: should be one word"),
        ("a" * 65, "viewer", 422, "name: should be one word"),
        ("ops\n", "viewer", 422, "name: should be one word"),
        ("ops", "root", 422, "role: "),
    ],
)
def test_a_bad_name_or_role_is_refused_with_its_cause(admin, secrets, name, role, status, cause):
    error = refusal(admin.create_token, name, role=role)
    assert error.status == status and cause in error.detail


def test_a_folder_of_the_first_release_keeps_its_token_which_can_make_others(tmp_path, monkeypatch):
    shutil.copytree(HERE / "format-1" / "data", data := tmp_path / "data")
    (data / "token").write_text("from-the-first-release\n")
    (data / "token").chmod(0o600)
    monkeypatch.setenv("REPLAYFORGE_DATA_DIR", str(data))

    def run(command):
        return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout

    with idle_context(Settings(data_dir=data)) as context, serving_folder(context) as url:
        with Client(url, "from-the-first-release") as old:
            assert {x["owner"] for x in old.experiments() + old.datasets()} == {"admin"}
        with Client(url, run("token create ops").strip()) as ops:
            assert refusal(ops.delete, "stored").status == 403
            assert run("token list").splitlines()[1].split()[:2] == ["ops", "member"]
            assert run("list").splitlines()[1].split()[-1] == "admin"
            run("token revoke ops")
            assert refusal(ops.experiments).status == 401
