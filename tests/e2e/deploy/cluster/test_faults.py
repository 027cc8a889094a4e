"""Evictions, quotas and other faults of a cluster, and the reasons that the user sees."""

import signal

import pytest

from harness.site import reach, tiny_spec, until, worker
from replayforge import ApiError
from tests.e2e.deploy.cluster.release import OWN_IMAGE


def spec(**changes):
    return tiny_spec() | {"image": OWN_IMAGE} | changes


def long_spec(**changes):
    slow = tiny_spec(10**6, actor_pause=0.01)
    return slow | {"image": OWN_IMAGE, "evaluation": {"every_env_steps": 10**5}} | changes


def shows(client, id_, reason):
    return reach(client, id_, lambda experiment: experiment["reason"] == reason)


def trains_on(client, id_):
    """Waits until every worker is at work, and for more updates than there are now."""
    updates = client.get(id_)["progress"]["updates"]

    def check(experiment):
        is_well = experiment["reason"] in (None, "waiting") and experiment["state"] == "running"
        return is_well and experiment["progress"]["updates"] > updates

    return reach(client, id_, check)


def test_pods_that_cannot_start_show_why_and_then_fail_the_run(release):
    client = release.client
    cases = [
        (spec(image="localhost/team/envs:missing"), "image_pull_failed", "ImagePullBackOff"),
        (spec(actors={"profile": "elsewhere"}), "unschedulable", "node affinity/selector"),
        (spec(learner={"gpus": 3}), "unschedulable", "Insufficient nvidia.com/gpu"),
    ]
    ids = [client.submit(document)["id"] for document, *_ in cases]
    fourth = client.submit(spec())["id"]
    assert shows(client, fourth, "waiting_for_turn")["state"] == "queued"
    client.cancel(fourth)

    for id_, (_, reason, words) in zip(ids, cases, strict=True):
        waiting = shows(client, id_, reason)
        assert waiting["state"] == "starting" and words in waiting["message"]
        assert any(w["state"] == "pending" and w["pod"] for w in waiting["workers"])
    assert len(release.objects("jobs", ids[-1])) == 3  # all must go once the run fails
    for id_, (_, reason, words) in zip(ids, cases, strict=True):
        failed = release.ended(id_)
        assert (failed["state"], failed["reason"]) == ("failed", reason)
        assert words in failed["message"] and "gave up after 12 s" in failed["message"]


def test_a_spec_picks_only_among_what_the_operator_offers(release):
    with pytest.raises(ApiError) as refusal:
        release.client.submit(spec(image="localhost/other:1", learner={"profile": "gpu"}))
    assert refusal.value.status == 422
    messages = {error["field"]: error["message"] for error in refusal.value.errors}
    assert messages.keys() == {"image", "learner.profile"}
    assert "elsewhere, research" in messages["learner.profile"]


def test_a_quota_shows_as_the_reason(release):
    quota = {"metadata": {"name": "full"}, "spec": {"hard": {"pods": "2"}}}
    release.cluster.create(f"{release.path}/resourcequotas", quota)
    try:
        until(lambda: release.cluster.get(f"{release.path}/resourcequotas/full")["status"])
        id_ = release.client.submit(spec())["id"]
        assert "exceeded quota: full" in shows(release.client, id_, "pod_refused")["message"]
    finally:
        release.kubectl("delete", "resourcequota", "full")


def test_a_learner_past_its_memory_limit_is_named_and_can_resume_with_more(release):
    client = release.client
    id_ = client.submit(spec(learner={"memory": "200Mi"}))["id"]
    assert shows(client, id_, "oom_killed")["state"] == "starting"
    failed = release.ended(id_)
    assert (failed["state"], failed["reason"]) == ("failed", "oom_killed")
    assert "OOMKilled, with a limit of 200Mi; raise learner.memory" in failed["message"]
    assert worker(failed, "learner")["restarts"] == 1

    client.resume(id_, learner={"memory": "3Gi"})
    assert release.ended(id_)["state"] == "succeeded"


def test_a_run_outlasts_evictions_a_dead_node_and_a_silent_api(release, kubelet):
    """The learner loses two Pods with a budget of one restart, so evictions must be free."""
    client = release.client
    id_ = client.submit(long_spec())["id"]
    before = trains_on(client, id_)

    release.evict(worker(before, "learner")["pod"])
    assert "EvictionByEvictionAPI" in shows(client, id_, "evicted")["message"]
    reach(client, id_, lambda experiment: worker(experiment, "learner")["restarts"] == 1)
    after = trains_on(client, id_)
    assert "rolled_back" not in release.reasons(id_)
    log = list(client.logs(id_, worker="learner"))
    assert sum("learner-0 stops: a stop was requested" in line for line in log) == 1
    [_, resumed_at] = [
        int(x.split("ready at update ")[1].split(",")[0]) for x in log if "ready at" in x
    ]
    assert resumed_at >= before["progress"]["updates"] > 0

    # A node falls silent, and the cluster evicts its Pods, which nothing then ends.
    stranded = worker(after, "learner")["pod"]
    kubelet.abandoned.add(stranded)
    kubelet.containers[stranded].signal(signal.SIGSTOP)
    release.evict(stranded)
    # Meanwhile a queue takes back the actor's place.
    job = f"rf-{id_}-actor-0-try1"
    release.kubectl("patch", "job", job, "-p", '{"spec": {"suspend": true}}')
    reach(client, id_, lambda experiment: worker(experiment, "learner")["restarts"] == 2)
    after = trains_on(client, id_)
    assert worker(after, "actor")["restarts"] == 1
    assert [e["level"] for e in client.events(id_) if e["reason"] == "evicted"] == ["info"] * 3

    api_server = release.cluster.processes["kube-apiserver"]
    api_server.send_signal(signal.SIGSTOP)
    try:
        updates = shows(client, id_, "kubernetes_unavailable")["progress"]["updates"]
        reach(client, id_, lambda experiment: experiment["progress"]["updates"] > updates)
    finally:
        api_server.send_signal(signal.SIGCONT)
    assert [w["pod"] for w in trains_on(client, id_)["workers"]] == [
        w["pod"] for w in after["workers"]
    ]

    client.suspend(id_)
    assert release.ended(id_)["state"] == "suspended"
    assert "checkpoint_missed" not in release.reasons(id_)


@pytest.mark.exhaustive
def test_replicas_restart_together_when_one_is_evicted_or_runs_out_of_memory(release, kubelet):
    client = release.client
    id_ = client.submit(long_spec(learner={"replicas": 2}))["id"]

    def replicas(experiment):
        return [w for w in experiment["workers"] if w["role"] == "learner"]

    release.evict(replicas(trains_on(client, id_))[1]["pod"])
    reach(client, id_, lambda e: [w["restarts"] for w in replicas(e)] == [1, 1])
    container = kubelet.containers[replicas(trains_on(client, id_))[1]["pod"]]
    container.spec["resources"]["limits"]["memory"] = "1Mi"
    reach(client, id_, lambda e: [w["restarts"] for w in replicas(e)] == [2, 2])
    trains_on(client, id_)
    causes = [e for e in client.events(id_) if e["message"].endswith("(restarting it)")]
    assert [(e["reason"], e["message"][:9]) for e in causes] == [
        ("evicted", "learner-1"),
        ("oom_killed", "learner-1"),
    ]


@pytest.mark.exhaustive
def test_actors_of_one_job_are_evicted_killed_and_removed_alone(release, kubelet):
    client = release.client
    id_ = client.submit(long_spec(actors={"count": 3}))["id"]

    def actors(experiment):
        return [w for w in experiment["workers"] if w["role"] == "actor"]

    def settles_at(restarts):
        reach(client, id_, lambda e: [w["restarts"] for w in actors(e)] == restarts)
        return [w["pod"] for w in actors(trains_on(client, id_))]

    before = settles_at([0, 0, 0])
    release.evict(before[1])
    kubelet.containers[before[2]].signal(signal.SIGKILL)
    assert settles_at([0, 1, 1])[0] == before[0]
    assert release.reasons(id_).count("evicted") == 1

    client.scale(id_, actors=5)
    added = settles_at([0, 1, 1, 0, 0])[3:]
    assert all(pod.startswith(f"rf-{id_}-actor-3-try1-") for pod in added)
    client.scale(id_, actors=4)
    assert settles_at([0, 1, 1, 0])[3] == added[0]
    assert any("actor-4 starts, attempt 1" in line for line in client.logs(id_, worker="actor-4"))
    client.suspend(id_)
    assert release.ended(id_)["state"] == "suspended"
