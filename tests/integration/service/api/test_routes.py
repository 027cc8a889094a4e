"""The routes on a real server, with no reconciler behind them."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replayforge import ApiError, Client
from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.api_schema.status import State
from replayforge.service.api.server import serving
from replayforge.service.controller import idle_context
from replayforge.service.settings import Settings
from tests.support.records import new_dataset

TOKEN = "a-test-token"
SPEC = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 5000}}
EXPERIMENTS = "/v1/experiments"


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    settings = Settings(data_dir=tmp_path_factory.mktemp("api"), allowed_modules="lab.envs, other")
    with idle_context(settings) as context:
        yield context


@pytest.fixture(scope="module")
def http(context):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with serving(context, TOKEN) as url, httpx.Client(base_url=url, headers=headers) as http:
        yield http


@pytest.fixture
def client(http):
    with Client(str(http.base_url), TOKEN) as client:
        yield client


def put_in_state(context, experiment_id, state):
    context.store.change(experiment_id, lambda record: setattr(record, "state", state))


@pytest.mark.parametrize("authorization", [b"", b"Bearer wrong", b"Bearer \xe9", TOKEN.encode()])
def test_every_verb_of_every_route_needs_the_token(http, authorization):
    paths = [path for path in http.get("/openapi.json").json()["paths"] if path.startswith("/v1")]
    assert len(paths) > 10
    for path in [*paths, "/v1/unknown"]:
        for method in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"):
            reply = http.request(method, path, headers={b"Authorization": authorization})
            assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize("path", ["/metrics", "/healthz", "/readyz", "/openapi.json", "/docs"])
def test_monitoring_and_docs_are_open(http, path):
    assert http.get(path, headers={"Authorization": ""}).status_code == 200


@pytest.mark.parametrize(
    ("env", "refused_field"),
    [
        ({"id": "lab.envs:A-v0"}, None),
        ({"id": "lab.envs.deep:A-v0"}, None),
        ({"id": "A-v0", "wrappers": [{"import": "gymnasium.wrappers:TimeLimit"}]}, None),
        ({"id": "lab:A-v0"}, "env.id"),
        ({"id": "lab.envs_two:A-v0"}, "env.id"),
        ({"id": "A-v0", "wrappers": [{"import": "gymnasium:make"}]}, "env.wrappers.0.import"),
    ],
)
def test_a_spec_imports_only_allowed_modules(http, env, refused_field):
    reply = http.post(EXPERIMENTS, params={"dry_run": True}, json=SPEC | {"env": env})
    assert reply.status_code == (422 if refused_field else 200)
    if refused_field:
        assert [error["field"] for error in reply.json()["errors"]] == [refused_field]


def test_yaml_is_accepted_as_curl_sends_it(http):
    body = (
        "env: {id: A-v0, kwargs: {rate: 1e-4}}\n"
        "agent: {type: dqn, learning_rate: 1e-4}\n"
        "stop: {env_steps: 1e6}\n"
    )
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = http.post(EXPERIMENTS, content=body, headers=form)
    assert reply.status_code == 201
    spec = http.get(reply.headers["location"]).json()["spec"]
    assert spec["agent"]["learning_rate"] == spec["env"]["kwargs"]["rate"] == 0.0001
    assert repr(spec["stop"]["env_steps"]) == "1000000"


def test_the_submitted_spec_is_kept_beside_the_resolved_one(client, context):
    new_dataset(context.store, "expert")
    agent = {"type": "dqn", "epsilon": 0.1}
    document = SPEC | {"name": "kept", "agent": agent, "data": {"demonstrations": "expert"}}
    experiment = client.submit(document)
    assert experiment["submitted_spec"] == document != experiment["spec"]
    put_in_state(context, experiment["id"], State.SUSPENDED)
    resumed = client.resume(experiment["id"], stop={"env_steps": 9000})
    assert (resumed["submitted_spec"], resumed["spec"]["stop"]["env_steps"]) == (document, 9000)
    assert client.experiments(name="kept") == [resumed]


def test_a_dry_run_resolves_and_stores_nothing(client):
    assert client.submit(SPEC | {"name": "dry"}, dry_run=True)["spec"]["agent"]["batch_size"] == 64
    assert client.experiments(name="dry") == []


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "detail"),
    [
        ("POST", "", b"", 422, "should be a mapping"),
        ("POST", "", b"[1]", 422, "should be a mapping"),
        ("POST", "", b'{"seed": NaN}', 422, "seed: should be a finite number"),
        pytest.param("POST", "", b" " * 300_000, 413, "larger than", id="too-large"),
        ("GET", "?state=asleep", b"", 422, "state: "),
        ("GET", "?cursor=" + "9" * 30, b"", 422, "cursor: "),
        ("GET", "/nothing", b"", 404, "no experiment"),
        ("GET", "/%00/logs", b"", 404, "no experiment"),
        ("PUT", "", b"", 405, "Not Allowed"),
    ],
)
def test_errors_are_problem_documents(http, method, path, body, status, detail):
    reply = http.request(method, EXPERIMENTS + path, content=body)
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.status_code == reply.json()["status"] == status
    assert detail in reply.json()["detail"]


TEXT = st.text(st.characters(), max_size=5) | st.sampled_from(["type", "start", "import", "\ud800"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=4,
)


def places(node):
    for key, value in node.items():
        yield node, key
        if isinstance(value, dict):
            yield from places(value)


def test_any_value_in_any_field_is_stored_or_refused(http):
    rainbow = SPEC | {"agent": {"type": "rainbow", "network": {"recurrent": {}}}}
    resolved = http.post(EXPERIMENTS, params={"dry_run": True}, json=rainbow).text

    @given(st.data())
    def check(data):
        spec = json.loads(resolved)["spec"]
        node, key = data.draw(st.sampled_from(list(places(spec))))
        node[key] = data.draw(VALUES)
        reply = http.post(EXPERIMENTS, content=json.dumps(spec))
        assert reply.status_code in (201, 422)
        if reply.status_code == 201:
            assert http.get(reply.headers["location"]).json() == reply.json()

    check()


def test_arbitrary_bodies_never_crash_a_route(http, client):
    path = f"{EXPERIMENTS}/{client.submit(SPEC)['id']}"
    keys = st.sampled_from(["observation", "state", "reward", "stop", "actors"]) | TEXT

    @given(st.binary() | (VALUES | st.dictionaries(keys, VALUES, max_size=3)).map(json.dumps))
    def check(body):
        for route in (EXPERIMENTS, f"{path}/resume", f"{path}/act"):
            assert http.post(route, content=body).status_code in (200, 409, 422)

    check()


def test_an_idempotency_key_makes_one_experiment(client):
    spec = SPEC | {"name": "once"}
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: client.submit(spec, idempotency_key="k")["id"], range(16)))
    assert [experiment["id"] for experiment in client.experiments(name="once")] == list(ids)
    with pytest.raises(ApiError, match="Idempotency-Key: was already used"):
        client.submit(SPEC, idempotency_key="k")


def test_deleting_an_experiment_frees_its_idempotency_key(client):
    deleted = client.submit(SPEC, idempotency_key="freed")["id"]
    client.delete(deleted)
    assert client.get(client.submit(SPEC, idempotency_key="freed")["id"])["id"] != deleted


def test_every_log_line_names_its_worker(client, context):
    experiment_id = client.submit(SPEC)["id"]
    folder = context.settings.data_dir / "workers" / experiment_id
    folder.mkdir(parents=True)
    (folder / "actor-0.log").write_bytes(b"10%\r20%\x0c\r\nunfinished")
    assert list(client.logs(experiment_id)) == ["actor-0 | 10%\r20%\x0c", "actor-0 | unfinished"]


def test_lists_are_filtered_and_paged_newest_first(http, client, context):
    ids = [client.submit(SPEC | {"name": "paged"})["id"] for _ in range(5)]
    put_in_state(context, ids[2], State.FAILED)
    query = {"name": "paged", "state": "queued", "limit": 2}
    first = http.get(EXPERIMENTS, params=query).json()
    second = http.get(EXPERIMENTS, params=query | {"cursor": first["next_cursor"]}).json()
    assert [item["id"] for item in first["items"] + second["items"]] == [*ids[:2:-1], *ids[1::-1]]
    assert second["next_cursor"] is None


@pytest.mark.parametrize(
    ("state", "changes", "outcome"),
    [
        ("suspended", {}, "queued"),
        ("failed", {}, "queued"),
        ("running", {}, "running"),
        ("succeeded", {}, "succeeded"),
        ("succeeded", {"stop": {"env_steps": 9000}}, "queued"),
        ("running", {"stop": {"env_steps": 9000}}, 409),
        ("cancelled", {}, 409),
        ("suspended", {"learner": {"replicas": 3}}, 422),  # the batch of 64 does not divide
    ],
)
def test_resume_depends_on_the_state_and_is_safe_to_repeat(
    client, context, state, changes, outcome
):
    experiment_id = client.submit(SPEC)["id"]
    put_in_state(context, experiment_id, State(state))
    for _ in range(2):
        try:
            assert client.resume(experiment_id, **changes)["state"] == outcome
        except ApiError as error:
            assert error.status == outcome


def test_what_is_queued_does_not_claim_that_no_controller_serves(client, context):
    submitted = client.submit(SPEC)
    put_in_state(context, submitted["id"], State.SUSPENDED)
    messages = submitted["message"], client.resume(submitted["id"])["message"]
    assert messages == ("Waits to start.", "Waits to start again.")


def test_a_policy_that_does_not_exist_yet_is_a_conflict(client, tmp_path):
    experiment_id = client.submit(SPEC)["id"]
    assert client.checkpoints(experiment_id) == []
    with pytest.raises(ApiError, match="has no best policy") as refusal:
        client.export(experiment_id, tmp_path / "policy.zip")
    assert refusal.value.status == 409
    assert not (tmp_path / "policy.zip").exists()


def test_each_agent_type_has_defaults_that_can_be_submitted(client, context):
    agents = {agent["type"]: agent for agent in client.agents()}
    assert agents["td3"]["supports"]["actions"] == ["continuous"]
    bandit = agents["neural_linucb"]["supports"]
    assert "recurrence" in bandit["features"]
    assert "priorities" not in bandit["features"]
    with pytest.raises(ApiError, match=bandit["unsupported"]["priorities"]):
        client.submit(
            SPEC | {"agent": {"type": "neural_linucb"}, "replay": {"priority_exponent": 1}}
        )
    assert agents["rainbow"]["defaults"]["agent"]["n_step"] == 3
    dataset_id = new_dataset(context.store)
    for agent in agents.values():
        assert set(agent["defaults"]["agent"]) == set(agent["options"]["properties"])
        data = dict.fromkeys(AGENT_TYPES[agent["type"]].needs_data[:1], dataset_id)
        stop = {"updates": 5000} if "offline" in data else SPEC["stop"]
        client.submit(SPEC | agent["defaults"] | {"data": data, "stop": stop}, dry_run=True)


def test_metric_labels_do_not_grow_with_requests(http):
    def series_after(requests):
        for number in requests:
            http.get(f"{EXPERIMENTS}/unknown{number}/events")
            http.get(f"/nowhere/{number}")
        return [line.rpartition(" ")[0] for line in http.get("/metrics").text.splitlines()]

    http.get("/metrics")
    before = series_after(range(1))
    assert series_after(range(1, 30)) == before
    assert any('route="/v1/experiments/{id}/events",status="404"' in line for line in before)


def test_the_openapi_document_is_whole(http):
    reply = http.get("/openapi.json")
    document, referenced = reply.json(), re.findall(r'"#/components/schemas/([^"]+)"', reply.text)
    assert set(referenced) <= set(document["components"]["schemas"])
    assert document["components"]["schemas"]["ExperimentSpec"]["examples"]
    for path, operations in document["paths"].items():
        for operation in operations.values():
            assert operation["description"]
            assert bool(operation["security"]) == path.startswith("/v1")
            for status, response in operation["responses"].items():
                if status >= "400":
                    assert list(response["content"]) == ["application/problem+json"]


def test_a_name_stands_for_an_id_however_its_accents_were_saved(client):
    older = client.submit(SPEC | {"name": "Zoe\u0308 1"})
    assert older["name"] == "Zo\u00eb 1"
    assert client.suspend("Zoe\u0308 1")["id"] == older["id"]
    newer = client.submit(SPEC | {"name": "Zo\u00eb 1"})
    assert client.get("Zo\u00eb 1")["id"] == newer["id"]
    with pytest.raises(ApiError, match=f"use an id: {newer['id']}, {older['id']}") as refusal:
        client.delete("Zo\u00eb 1")
    assert refusal.value.status == 409


def test_a_spec_as_windows_saves_it_and_curl_sends_it(http):
    def post(text):
        content = text.replace("\n", "\r\n").encode("utf-8-sig")
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        return http.post(f"{EXPERIMENTS}?dry_run=true", content=content, headers=form).json()

    text = "env: {id: CartPole-v1}\nagent: {type: dqn}\nstop:\n  env_steps: 5e3\n"
    clean = http.post(f"{EXPERIMENTS}?dry_run=true", json=SPEC).json()
    assert post(text) == post(text.replace("5e3", "5_000")) == clean
    [fault] = post(text.replace("5e3", "5e-1"))["errors"]
    assert (fault["line"], fault["field"]) == (4, "stop.env_steps")


def test_the_controller_takes_a_plugin_without_looking_for_it(client):
    agent = {"type": "lab.absent", "options": {"anything": 1}}
    assert client.submit(SPEC | {"agent": agent})["spec"]["agent"]["options"] == {"anything": 1}
    with pytest.raises(ApiError, match=r"agent\.option: unknown key; did you mean options"):
        client.submit(SPEC | {"agent": {"type": "lab.absent", "option": {}}})
    for part in ("encoder", "recurrent"):
        with pytest.raises(ApiError, match=f"{part}.import: the module os is not allowed"):
            client.submit(SPEC | {"agent": agent | {"network": {part: {"import": "os:system"}}}})
