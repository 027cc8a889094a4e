"""Installs, upgrades and uninstalls the chart on a real API server, and trains through Jobs."""

import json

import gymnasium
import pytest

from harness import CHECKOUT
from harness.site import USER_CODE, reach, tiny_spec, until
from replayforge import drive
from replayforge.api_schema.parsing.documents import parse_document
from tests.e2e.deploy.cluster.release import NAME, OWN_IMAGE, VALUES, Release
from tests.support.own_code import write_files

CARTPOLE = parse_document((CHECKOUT / "examples/cartpole.yaml").read_bytes())
MARK = 475


def all_run(experiment):
    return experiment["state"] == "running" and all(w["pod"] for w in experiment["workers"][1:])


def test_the_demo_spec_trains_to_the_mark_through_jobs(release, kubelet):
    client = release.client
    id_ = client.submit(CARTPOLE)["id"]
    running = reach(client, id_, all_run)
    selector = f"replayforge.io/experiment={id_}"
    assert release.names("jobs", "-l", selector) == [
        f"job.batch/rf-{id_}-{name}-try1" for name in ("actor-0", "evaluator-0", "learner")
    ]

    done = release.ended(id_)
    assert done["state"] == "succeeded" and done["progress"]["best_eval_return"] >= MARK
    assert client.act(id_, [0, 0, 0.1, 0.5])["action"] == 1
    log = list(client.logs(id_))
    for name in ("probe-0", "actor-0", "learner-0", "evaluator-0"):
        assert sum(line.endswith(f"INFO {name} finished") for line in log) == 1

    token = release.secret("token", "token")
    for status in running["workers"][1:]:
        variables = kubelet.containers[status["pod"]].environment
        assert token not in json.dumps(variables)
        assert [
            mount["name"] for mount in kubelet.containers[status["pod"]].spec["volumeMounts"]
        ] == ["tmp", "artifacts", "shm"]
        assert variables["CUDA_VISIBLE_DEVICES"] == ""
    for container in kubelet.containers.values():
        assert not {"REPLAYFORGE_PORT", "REPLAYFORGE_REDIS_PORT"} & container.environment.keys()


@pytest.mark.exhaustive
def test_an_outside_simulator_trains_through_the_controllers_own_port(release):
    client, spaces = release.client, {"observation_space": {"type": "box", "shape": [4]}}
    env = {"external": True, "action_space": {"type": "discrete", "n": 2}} | spaces
    id_ = client.submit({"env": env, "actors": {"count": 2}, "stop": {"env_steps": 4000}})["id"]
    drive(client, id_, [gymnasium.make("CartPole-v1") for _ in range(16)])
    done = release.ended(id_)
    assert done["state"] == "succeeded" and done["progress"]["best_eval_return"] > 0


def upload_with_prize(client, folder, prize):
    """A newer version of the module that the image has, whose steps pay what a data file says."""
    source = (USER_CODE / "workers.py").read_text()
    paying = source.replace("reward = ", 'reward = float(open("prize.txt").read()) * ')
    write_files(folder, {"workers.py": paying, "prize.txt": str(prize)})
    return client.upload_code(folder)["id"]


def test_two_learner_replicas_and_each_runs_own_code_outlive_an_upgrade(release, tmp_path):
    client = release.client
    earlier = tiny_spec(10**6, actor_pause=0.01) | {"code": upload_with_prize(client, tmp_path, 2)}
    suspended = client.submit(earlier)["id"]
    reach(client, suspended, lambda experiment: experiment["progress"]["updates"] > 0)
    client.suspend(suspended)
    steps = release.ended(suspended)["progress"]["env_steps"]

    spec = tiny_spec(1000, actor_pause=0.01) | {"image": OWN_IMAGE, "learner": {"replicas": 2}}
    spec["code"] = upload_with_prize(client, tmp_path, 3)
    id_ = client.submit(spec | {"actors": {"count": 2}})["id"]
    [service] = until(lambda: release.objects("services", id_))
    assert service["spec"]["clusterIP"] == "None"

    secrets = release.secret("token", "token"), release.secret("redis", "password")
    controller = ("pods", "-l", "app.kubernetes.io/component=controller")
    old = release.names(*controller)
    release.helm("upgrade", VALUES | {"allowedModules": ["workers", "more"]}, "--wait")
    assert release.names(*controller) != old
    assert (release.secret("token", "token"), release.secret("redis", "password")) == secrets

    done = release.ended(id_)
    assert done["state"] == "succeeded" and done["progress"]["best_eval_return"] == 5 * 3
    assert [(w["role"], w["restarts"]) for w in done["workers"]] == [
        (role, 0) for role in ("probe", "actor", "actor", "learner", "learner", "evaluator")
    ]
    log = list(client.logs(id_))
    for name in ("actor-0", "actor-1", "learner-0", "learner-1"):  # each line once, in all
        for words in ("starts, attempt 1", "finished"):
            assert sum(line.endswith(f"INFO {name} {words}") for line in log) == 1

    client.resume(suspended, stop={"env_steps": steps + 400})
    assert release.ended(suspended)["progress"]["final_return"] == 5 * 2


def test_the_controller_may_do_little_and_workers_nothing(release):
    def rights(account):
        user = f"system:serviceaccount:{release.namespace}:{account}"
        rows = release.kubectl("auth", "can-i", "--list", "--no-headers", "--as", user)
        return {(row.split()[0], row.rpartition("[")[2].strip("] ")) for row in rows.splitlines()}

    anyones = rights("nobody")
    assert rights(f"{NAME}-worker") == anyones
    assert rights(NAME) - anyones == {
        ("events", "list watch"),
        ("jobs.batch", "create list watch delete"),
        ("pods", "list watch delete"),
        ("pods/log", "get"),
        ("podtemplates", "get"),
        ("services", "create"),
    }


def test_the_api_server_takes_every_optional_part(cluster):
    for kind in ("ServiceMonitor", "PrometheusRule"):
        plural, anything = (
            f"{kind.lower()}s",
            {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
        )
        version = {
            "name": "v1",
            "served": True,
            "storage": True,
            "schema": {"openAPIV3Schema": anything},
        }
        spec = {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        }
        definition = {"metadata": {"name": f"{plural}.monitoring.coreos.com"}, "spec": spec}
        cluster.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    cluster.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
    release = Release(cluster, "optional")
    s3 = {"url": "s3://bucket/runs", "endpoint": "http://127.0.0.1:9", "existingSecret": "s3"}
    values = VALUES | {
        "controller": {"nodeSelector": {"pool": "none"}},  # the Pod is admitted but never runs
        "redis": {"urlSecret": "redis"},
        "database": {"urlSecret": "database"},
        "data": {"persistent": False},
        "artifacts": {"s3": s3},
        "ingress": {"enabled": True, "host": "replayforge.test", "tlsSecret": "tls"},
        **{part: {"enabled": True} for part in ("serviceMonitor", "prometheusRule", "dashboards")},
    }
    release.helm("install", values)
    until(lambda: release.names("pods"))
    kinds = "ingress,servicemonitor,prometheusrule,configmap"
    ours = ("-l", f"app.kubernetes.io/instance={NAME}")
    assert len(release.names(kinds, *ours)) == 5
    cluster.run("helm", "uninstall", NAME, "-n", release.namespace)
    assert release.names(kinds, *ours) == []


def test_jobs_carry_what_was_asked_and_go_with_an_uninstall_that_keeps_the_records(release):
    learner = {"replicas": 2, "gpus": 2, "profile": "research", "cpus": 1.5, "memory": "6Gi"}
    name = 'a "name" with $(HOME)'
    spec = tiny_spec() | {"name": name, "image": OWN_IMAGE, "learner": learner}
    id_ = release.client.submit(spec)["id"]
    until(lambda: len(release.objects("jobs", id_)) == 3)
    actor, evaluator, learners = release.objects("jobs", id_)
    assert learners["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "research"
    assert learners["metadata"]["annotations"]["replayforge.io/name"] == name
    pod = learners["spec"]["template"]["spec"]
    assert pod["nodeSelector"] == {"pool": "research"}
    assert pod["tolerations"] == VALUES["profiles"]["research"]["tolerations"]
    asked = {"cpu": "1500m", "memory": "6Gi", "nvidia.com/gpu": "2"}
    assert pod["containers"][0]["resources"] == {"requests": asked, "limits": asked}
    for job in (actor, evaluator):
        pod = job["spec"]["template"]["spec"]
        assert "nodeSelector" not in pod
        resources = pod["containers"][0]["resources"]
        assert (set(resources["requests"]), set(resources["limits"])) == (
            {"cpu", "memory"},
            {"memory"},
        )

    release.uninstall()
    assert release.names("podtemplates,secrets,roles,networkpolicies") == []
    release.install()
    assert release.client.get(id_)["name"] == name
