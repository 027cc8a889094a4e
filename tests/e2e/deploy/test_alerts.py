"""Tests the alert rules with promtool, on series that have one sample a minute."""

import json

import pytest
from ruamel.yaml import YAML

from harness import CHECKOUT
from tests.e2e.deploy.prometheus import promtool

RULES = CHECKOUT / "helm" / "alerts.yaml"
HERE = {"namespace": "rl", "job": "one"}
RUN = HERE | {"experiment": "abc"}
MOVING, STILL, ALWAYS = "0+100x60", "500x60", "1x60"


def series(name, values, **labels):
    labels = HERE | {"pod": "old", "instance": labels.get("pod", "old")} | labels
    listed = ", ".join(f'{label}="{value}"' for label, value in labels.items())
    return [{"series": f"replayforge_{name}{{{listed}}}", "values": values}]


def of_run(name, values, **labels):
    return series(f"experiment_{name}", values, experiment="abc", **labels)


def run(steps, updates, state="running", while_in_state=ALWAYS, **labels):
    counters = of_run("env_steps", steps, **labels) + of_run("updates", updates, **labels)
    return counters + of_run("state", while_in_state, state=state, **labels)


def incident(reason, values, experiment="abc"):
    return series("last_incident_timestamp_seconds", values, reason=reason, experiment=experiment)


def redis(used, limit=None):
    limits = series("redis_memory_limit_bytes", limit) if limit else []
    return series("redis_memory_used_bytes", used) + limits


def values(estimates, returns):
    return of_run("value", estimates) + of_run("return", returns, source="evaluation")


# For each alert and history: the series, and for some minutes the labels with which it then fires.
CASES = {
    "RunStalled": {
        "it stands still": (run("0+100x10 1000x50", "0+9x10 90x50"), {20: [], 26: [RUN]}),
        "it trains": (run(MOVING, MOVING), {30: []}),
        "it is offline": (run("0x60", MOVING), {30: []}),
        "it warms up": (run(MOVING, "0x60"), {30: []}),
        "it is starting": (run(STILL, STILL, "starting"), {30: []}),
        "it is scored for the last time": (run(STILL, STILL, "stopping"), {30: []}),
        "it went back to the queue": (run(*["5x3 stale"] * 2, "running", "1x3 stale"), {20: []}),
        "it waits 12 minutes for its evaluator": (
            run(*["0+100x10 1000x11 1100+100x30"] * 2),
            dict.fromkeys(range(10, 30), ()),
        ),
        "it trains on under a new controller": (
            run(*["0+100x10"] * 2, "running", "1x10") + run(*["_x12 1200+100x40"] * 2, pod="new"),
            dict.fromkeys(range(10, 35), ()),
        ),
    },
    "CrashLoop": {
        "the run ended before any scrape": (
            incident("crash_loop", "_x10 590x60"),
            {9: [], 10: [RUN], 39: [RUN], 41: []},
        ),
        "a run failed at once": (incident("environment_unavailable", "_x10 590x60"), {11: []}),
        "workers were evicted": (series("worker_restarts_total", MOVING, role="actor"), {30: []}),
    },
    "RunDiverged": {
        "its own series are gone": (
            run(*["0+100x9 stale"] * 2, "running", "1x9 stale")
            + incident("diverged", "_x10 590x60"),
            {9: [], 10: [RUN], 39: [RUN], 41: []},
        ),
        "another took its place, and the controller restarted": (
            incident("diverged", "_x10 590 stale") + incident("diverged", "_x11 650 stale", "def"),
            {20: [RUN, RUN | {"experiment": "def"}]},
        ),
        "it failed otherwise": (incident("oom_killed", "_x10 590x60"), {11: []}),
    },
    "ValuesDiverging": {
        "they run away": (values("0-100000x60", "-200x60"), {10: [], 14: [RUN]}),
        "they are large, like the returns": (values("90000x60", "100000x60"), {30: []}),
        "the returns are 0": (values("50x60", "0x60"), {30: []}),
    },
    "RedisNearlyFull": {
        "it fills up": (redis("80+1x20", "100x20"), {14: [], 17: [HERE]}),
        "it peaks": (redis("50x5 99x2 50x20", "100x30"), {8: [], 12: []}),
        "it has no limit": (redis("1000000x30"), {20: []}),
    },
    "DependencyDown": {
        "it stays away": (
            series("dependency_up", "1x5 0x20", dependency="redis")
            + series("dependency_up", ALWAYS, dependency="database"),
            {7: [], 9: [HERE | {"dependency": "redis"}]},
        ),
        "it misses a scrape": (series("dependency_up", "1 0 1x9", dependency="redis"), {1: []}),
    },
    "ControllerDown": {
        "one of two is gone": (
            series("build_info", "1x9 stale") + series("build_info", ALWAYS, job="two"),
            {14: [], 16: [HERE]},
        ),
        "it is replaced": (
            series("build_info", "1x9 stale") + series("build_info", "_x13 1x40", pod="new"),
            dict.fromkeys(range(9, 30), ()),
        ),
        "it was never reached": ([], {4: [], 6: [{}]}),
    },
}


def alerts():
    return {rule["alert"]: rule for rule in YAML(typ="safe").load(RULES)["groups"][0]["rules"]}


def test_every_alert_has_cases_and_advice():
    assert set(alerts()) == {f"Replayforge{alert}" for alert in CASES}
    manual = (RULES.parents[1] / "docs" / "monitoring.md").read_text()
    assert [alert for alert in alerts() if f"| `{alert}` |" not in manual] == []


@pytest.mark.parametrize("alert", CASES)
def test_an_alert_fires_when_it_should_and_only_then(tmp_path, alert):
    firing = f'ALERTS{{alertname="Replayforge{alert}", alertstate="firing"}}'

    def check(minute, expected):
        listed = (", ".join(f'{k}="{v}"' for k, v in labels.items()) for labels in expected)
        return {
            "expr": f"sum without (alertname, alertstate, severity) ({firing})",
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": f"{{{labels}}}", "value": 1} for labels in listed],
        }

    tests = [
        {
            "name": name,
            "interval": "1m",
            "input_series": history,
            "promql_expr_test": [check(*moment) for moment in moments.items()],
        }
        for name, (history, moments) in CASES[alert].items()
    ]
    (tmp_path / "tests.yaml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", tmp_path / "tests.yaml")
