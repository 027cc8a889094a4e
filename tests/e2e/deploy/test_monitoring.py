"""A real Prometheus scrapes real runs, and answers the dashboards' queries and the alerts."""

import json
import re
import time
from contextlib import ExitStack
from dataclasses import dataclass

import httpx
import pytest

from harness.servers import RedisServer
from harness.site import Site, reach, tiny_spec, until
from monitoring import dashboards
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.service.api.server import serving
from replayforge.service.controller import idle_context
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings
from tests.e2e.deploy.prometheus import Prometheus, promtool

ROOT = dashboards.FOLDER.parents[1]
NAME = 'Zoë\'s "run"} or {a=~".*\\n$job'
RECENT_REQUESTS = (
    'rate(replayforge_http_request_duration_seconds_count{route="/v1/experiments"}[5s]) > 0'
)
MAXMEMORY = 256 * 2**20
FLEET, EXPERIMENT = (
    json.loads((dashboards.FOLDER / f"{name}.json").read_text()) for name in ("fleet", "experiment")
)
KEY = 'coût "€"} or {a=~"\\n'
WRAPPERS = [{"import": "gymnasium.wrappers:RecordEpisodeStatistics", "kwargs": {"stats_key": KEY}}]
INFO = {f"{KEY}.r": "last"}  # the episode's return, as Gymnasium adds it up
SPECS = {
    "slow_actor": tiny_spec(10**6)
    | {
        "name": NAME,
        "env": tiny_spec(actor_pause=0.002)["env"] | {"wrappers": WRAPPERS},
        "agent": tiny_spec()["agent"]
        | {"batch_size": 32, "epsilon": 0.25, "auxiliary": [{"type": "reward", "name": "mine"}]},
        "replay": {"capacity": 50_000, "warmup_steps": 100, "samples_per_insert": 8}
        | {"priority_exponent": 0.6},
        "evaluation": {"every_env_steps": 1000, "episodes": 4, "info": INFO},
    },
    "slow_learner": {
        "env": {"id": "Pendulum-v1", "wrappers": WRAPPERS},
        "agent": {"type": "sac", "batch_size": 32, "network": {"hidden": [8]}},
        "actors": {"envs": 1},
        "replay": {"warmup_steps": 100, "samples_per_insert": 1024},
        "evaluation": {"every_env_steps": 200, "episodes": 1, "info": INFO},
        "stop": {"env_steps": 10**6},
    },
    "diverging": tiny_spec(10**6)
    | {"agent": {"type": "dqn", "learning_rate": 1e12, "network": {"hidden": [16] * 4}}},
    "crashing": tiny_spec(dies=True),
    "queued": tiny_spec() | {"actors": {"count": 8}},
}


@dataclass
class Scene:
    """The metrics at one moment, while two runs trained, two had failed and one was queued."""

    prometheus: Prometheus
    moment: float
    runs: dict[str, str]
    exposition: str
    exposition_without_token: str

    def query(self, expression, experiment="slow_actor", **variables):
        """Runs a query, with its variables filled in as Grafana would."""
        variables = {"namespace": ".*", "job": ".*"} | variables
        variables |= {"__rate_interval": "5s", "__range": "1h", "__range_s": "3600"}
        variables["experiment"] = self.runs[experiment]
        filled = re.sub(r"\$(\w+)", lambda found: variables[found[1]], expression)
        return self.prometheus.query(filled, time=self.moment)

    def panel(self, dashboard, title, **variables):
        """Each line's value, by its legend."""
        return {
            re.sub(r"{{(\w+)}}", lambda found, line=line: line[found[1]], legend): line["value"]
            for target in targets(dashboard, title)
            for legend in [target.get("legendFormat", title)]
            for line in self.query(target["expr"], **variables)
        }

    def table(self, title):
        [target] = targets(FLEET, title)
        return self.query(target["expr"], job="busy")


def targets(dashboard, title=None):
    panels = [panel for panel in dashboard["panels"] if title in (None, panel["title"])]
    return [target for panel in panels for target in panel.get("targets", [])]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """One installation as a ServiceMonitor labels it, and an idle one as under Compose."""
    folder = tmp_path_factory.mktemp("monitoring")
    with ExitStack() as stack:
        redis = RedisServer(folder / "redis")
        stack.callback(redis.close)
        redis.client.config_set("maxmemory", MAXMEMORY)
        site = Site(folder / "site")
        stack.callback(site.close)
        _, client = site.serve(redis_url=redis.url, cores=8, memory_bytes=2**36)
        url = DataFolder(site.data).live_controller().url
        token = DataFolder(site.data).metrics_token_file.read_text()
        idle = stack.enter_context(idle_context(Settings(data_dir=folder / "idle")))
        idle.store.add(Record(spec=ExperimentSpec.model_validate(tiny_spec())))
        idle_url = stack.enter_context(serving(idle, "token"))
        jobs = {
            "busy": (url, token, {"namespace": "rl", "service": "busy", "pod": "busy-5f7c"}),
            "idle": (idle_url, None, {}),
        }
        prometheus = Prometheus(folder, jobs, ROOT / "helm" / "alerts.yaml")
        stack.callback(prometheus.close)

        runs = {}
        for name, spec in SPECS.items():
            if name == "crashing":  # an increase needs a sample from before
                until(lambda: len(prometheus.query("up == 1")) == 2)
            runs[name] = client.submit(spec)["id"]
        for name in ("crashing", "diverging"):
            reach(client, runs[name], lambda e: e["state"] == "failed")
        for name, steps in (("slow_actor", 3000), ("slow_learner", 300)):
            reach(
                client, runs[name], lambda e, steps=steps: _is_well_under_way(e["progress"], steps)
            )
        settled = time.time() + 2  # for a curve point, a scrape and an evaluation of the rules
        conditions = (f"timestamp(up) > {settled}", RECENT_REQUESTS)

        def moment_if_settled():
            client.experiments()
            now = time.time()
            return all(prometheus.query(x, time=now) for x in conditions) and now

        moment = until(moment_if_settled)
        expositions = [
            httpx.get(f"{url}/metrics", headers=headers).text
            for headers in ({"Authorization": f"Bearer {token}"}, {})
        ]
        scene = Scene(prometheus, moment, runs, *expositions)
        for name in ("queued", "slow_actor", "slow_learner"):
            client.cancel(runs[name])
        yield scene


def _is_well_under_way(progress, steps):
    is_scored = progress["eval_return"] is not None
    return is_scored and progress["env_steps"] >= steps and progress["seconds"] > 5


def test_the_dashboards_are_current():
    for path, text in dashboards.files().items():
        assert path.read_text() == text, "run: python -m monitoring.dashboards"


def test_promtool_passes_the_metrics(scene):
    promtool("check", "metrics", given=scene.exposition)


def test_a_scrape_without_a_token_shows_nothing_of_any_run(scene):
    marks = ["Zoë", "replayforge_experiment_", "diverged", scene.runs["diverging"]]
    assert [mark for mark in marks if mark in scene.exposition] == marks
    marks += scene.runs.values()
    assert [mark for mark in marks if mark in scene.exposition_without_token] == []
    promtool("check", "metrics", given=scene.exposition_without_token)


def test_the_manual_lists_the_metrics_that_there_are(scene):
    manual = (ROOT / "docs" / "monitoring.md").read_text().partition("\n## Metrics")[2]
    rows = re.findall(r"^\| (`.+?`) \|", manual.partition("\n## ")[0], re.MULTILINE)
    listed = {name for row in rows for name in re.findall(r"`(\w+)`", row)}
    exposed = re.findall(
        r"^# TYPE replayforge_(?:experiment_)?(\w+)", scene.exposition, re.MULTILINE
    )
    assert listed == set(exposed)


def test_every_query_of_the_fleet_returns_data(scene):
    for target in targets(FLEET):
        for variables in ({}, {"namespace": "rl", "job": "busy"}):
            lines = scene.query(target["expr"], **variables)
            assert any(line["value"] >= 0 for line in lines), target["expr"]  # so not NaN
            assert not any(line.keys() & {"pod", "instance"} for line in lines), target["expr"]


@pytest.mark.parametrize(("run", "lacks"), [("slow_actor", "entropy"), ("slow_learner", "epsilon")])
def test_every_query_of_an_experiment_returns_data(scene, run, lacks):
    found = [(target, scene.query(target["expr"], run)) for target in targets(EXPERIMENT)]
    assert [target.get("legendFormat") for target, lines in found if not lines] == [lacks]
    assert not any(line.keys() & {"pod", "instance"} for _, lines in found for line in lines)


def test_the_variables_tell_installations_apart(scene):
    offered = {}
    for variable in FLEET["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        offered[variable["name"]] = {line.get(label) for line in scene.query(selector)} - {None}
    assert offered == {"namespace": {"rl"}, "job": {"busy", "idle"}}
    for job, queued, failed in (("busy", 1, 2), ("idle", 1, 0), (".*", 2, 2)):
        states = scene.panel(FLEET, "Experiments by state", job=job)
        assert (states["queued"], states["failed"]) == (queued, failed)


def test_an_experiment_is_offered_by_id_and_name_and_only_its_id_is_used(scene):
    _, variable = EXPERIMENT["templating"]["list"]
    pattern = variable["regex"].strip("/").replace("(?<", "(?P<")
    lines = scene.query(re.fullmatch(r"query_result\((.+)\)", variable["query"])[1])
    found = [re.search(pattern, f'{{title="{line["title"]}"}} 1 1700000000000') for line in lines]
    offered = {each["value"]: each["text"] for each in found}
    run = scene.runs["slow_actor"]
    assert offered[run] == f"{run} {NAME}"
    assert scene.runs["diverging"] in offered  # it has ended, but within the time range
    assert scene.exposition.count("Zoë") == 1


def test_the_fleet_shows_what_happened(scene):
    runs = scene.runs
    assert scene.panel(FLEET, "Active") == {"Active": 2}
    active = {row["experiment"]: row for row in scene.table("Active experiments")}
    assert {run: (row["agent"], row["state"]) for run, row in active.items()} == {
        runs["slow_actor"]: ("dqn", "running"),
        runs["slow_learner"]: ("sac", "running"),
    }
    assert {
        row["reason"]: row["experiment"] for row in scene.table("Failures and crash loops")
    } == {
        "crash_loop": runs["crashing"],
        "worker_died": runs["crashing"],
        "diverged": runs["diverging"],
    }
    assert scene.panel(FLEET, "Restarts") == {"Restarts": 3}  # of a run that has ended
    memory = scene.panel(FLEET, "Redis memory")
    assert 0 < memory["used rl busy"] < memory["limit rl busy"] == MAXMEMORY


def test_an_experiment_shows_what_its_spec_implies(scene):
    def panel(title):
        return scene.panel(EXPERIMENT, title)

    assert panel("Your measures") == {
        f"{KEY}.r ({source})": panel("Returns")[source] for source in ("evaluation", "best")
    }
    assert panel("Replay ratio") == {"spec": 8, "achieved": pytest.approx(8, rel=0.05)}
    assert panel("Entropy or epsilon") == {"epsilon": 0.25}
    steps = panel("Environment steps")["Environment steps"]
    assert panel("Replay fill")["fill"] == pytest.approx(steps / 50_000, rel=0.1)
    # Five steps pay 1 each for the right one of two actions, and nothing is discounted.
    returns = panel("Returns")
    assert returns["evaluation"] == returns["best"] == 5
    assert returns["training"] == pytest.approx(5 * (1 - 0.25 / 2), abs=0.6)
    assert 0.5 < panel("Value scale")["value"] < 1.05
    assert set(panel("Losses")) == {"loss", "aux_mine_loss"}
    # The learner trains on one chunk while the actor takes the next with the policy from before.
    assert 0 < panel("Policy lag")["lag"] < (steps - 100) * 8 / 32 / 4
    assert 0 < panel("Policy age")["age"] < 600  # a mean, and not a sum or a time of day
    spread = panel("Priority spread")
    assert spread["min"] < spread["mean"] < spread["max"]


@pytest.mark.parametrize(
    ("run", "waiter", "busy"),
    [("slow_actor", "learner", "actor"), ("slow_learner", "actor", "learner")],
)
def test_the_faster_side_waits_for_the_slower(scene, run, waiter, busy):
    series = 'replayforge_experiment_wait_ratio{experiment="$experiment"}'
    lines = scene.query(f"avg_over_time({series}[5s])", run)
    shares = {(line["waiter"], line["awaited"]): line["value"] for line in lines}
    assert 1 >= shares[waiter, busy] > 2 * shares[busy, waiter]


def test_the_alerts_read_series_that_exist_and_the_right_ones_fire(scene):
    [group] = scene.prometheus.get("rules")["groups"]
    for rule in group["rules"]:
        assert rule["health"] == "ok", rule
        selectors = re.findall(r"replayforge_\w+(?:\{.*?\})?", rule["query"])
        assert selectors
        assert [selector for selector in selectors if not scene.query(selector)] == []
    # The idle job is left out, since it shares its counters with every test of this process.
    firing = scene.query('ALERTS{alertstate="firing", job!="idle"}')
    assert {(alert["alertname"], alert["experiment"]) for alert in firing} == {
        ("ReplayforgeCrashLoop", scene.runs["crashing"]),
        ("ReplayforgeRunDiverged", scene.runs["diverging"]),
    }


def test_runs_that_have_ended_leave_no_series(scene):
    until(lambda: not scene.prometheus.query('{__name__=~"replayforge_experiment_.+"}'))
    assert len(scene.prometheus.query("up == 1")) == 2
