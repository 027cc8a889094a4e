"""The routes that the page's editor and log view use."""

import httpx
import pytest

from harness import CHECKOUT
from replayforge.api_schema.status import Role
from replayforge.protocol.messages import WorkerId
from replayforge.service.api.server import serving
from replayforge.service.backends.worker_files import WorkerFiles
from replayforge.service.controller import idle_context
from replayforge.service.settings import Settings

TOKEN = "a-test-token"
SPEC = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 5000}}


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    with idle_context(Settings(data_dir=tmp_path_factory.mktemp("web"))) as context:
        yield context


@pytest.fixture(scope="module")
def http(context):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with (
        serving(context, TOKEN) as url,
        httpx.Client(base_url=f"{url}/v1", headers=headers, timeout=60) as http,
    ):
        yield http


def test_the_examples_are_the_checkouts_without_those_that_would_be_refused(http):
    texts = {x["name"]: x["text"] for x in http.get("/examples").json()["items"]}
    assert {"cartpole", "agents/sac", "sweeps/n_step"} <= set(texts)
    assert "battery/battery" not in texts
    assert all((CHECKOUT / f"examples/{x}.yaml").read_text() == texts[x] for x in texts)


@pytest.mark.parametrize(
    ("text", "kind", "faults"),
    [
        ("env: {id: A-v0}\nstop: {updates: 9}", "experiment", []),
        ("env: {id: A-v0}\nstop:\n  update: 9", "experiment", [("stop.update", 3)]),
        ("stop: {updates: 9}\nenv: {id: 'os:A-v0'}", "experiment", [("env.id", 2)]),
        ("stop: {updates: 9}\ndata: {offline: gone}", "experiment", [("data.offline", 2)]),
        (f"env: {{id: A-v0}}\nstop: {{updates: 9}}\ncode: {'a' * 64}", "experiment", [("code", 3)]),
        ("", "experiment", [("", None)]),
        (f"base: {SPEC}\ngrid:\n  agent.gamma: [0.5]", "sweep", []),
        (f"base: {SPEC}\ngrid:\n  agent.gamma: [0.5, 7]", "sweep", [("grid.agent.gamma", 3)]),
    ],
)
def test_a_check_gives_errors_at_their_lines_and_stores_nothing(http, text, kind, faults):
    before = http.get("/experiments").json()
    checked = http.post("/specs/check", content=text).raise_for_status().json()
    assert (checked["kind"], [(x["field"], x["line"]) for x in checked["errors"]]) == (kind, faults)
    assert http.get("/experiments").json() == before


def test_a_spec_as_yaml_is_what_was_sent_in_its_order(http):
    path = f"/experiments/{http.post('/experiments', json=SPEC).json()['id']}/spec"
    expected = "env:\n  id: CartPole-v1\nagent:\n  type: dqn\nstop:\n  env_steps: 5000\n"
    assert http.get(path).text == expected


def test_a_logs_tail_is_whole_lines_from_each_workers_end(context, http):
    run, files = (
        http.post("/experiments", json=SPEC).json()["id"],
        WorkerFiles(context.settings.data_dir),
    )
    for role in (Role.ACTOR, Role.LEARNER):
        files.begin_log(worker := WorkerId(run, role, 0, 1))
        for start in range(0, 20_000, 100):  # 10 bytes a line, which rotates the log
            lines = "".join(f"{index:09}\n" for index in range(start, start + 100))
            files.append(worker, lines.encode(), limit_bytes=2**16)

    def tail(**query):
        return http.get(f"/experiments/{run}/logs", params=query).text.splitlines()

    def last(name, count):
        return [f"{name} | {index:09}" for index in range(20_000 - count, 20_000)]

    assert tail(tail_bytes=2010) == last("actor-0", 100) + last("learner-0", 100)
    assert tail(tail_bytes=20_000, worker="learner") == last("learner-0", 2000)  # over two files
    assert tail(tail_bytes=10**6) == tail()


@pytest.mark.parametrize("path", ["/", "/web/main.js", "/docs", "/openapi.json"])
def test_a_page_answers_head(http, path):
    reply = http.head(http.base_url.copy_with(path=path))
    assert (reply.status_code, reply.content) == (200, b"")
