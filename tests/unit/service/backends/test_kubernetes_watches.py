"""The backend on a scripted API, whose watches lag and break as a real one's cannot be made to."""

import copy
import queue
import threading
from collections import Counter, defaultdict

import pytest

from harness.site import tiny_spec, until
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.kubernetes import backend, jobs, manifests, watch
from replayforge.service.backends.kubernetes.cluster import ClusterError
from replayforge.service.backends.kubernetes.log_copies import FOLLOWED_ACTORS
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings
from tests.support.line_counter import lines_run

RECORD = Record(spec=ExperimentSpec.model_validate(tiny_spec()))
JOB = f"rf-{RECORD.id}-actor-0-try1"
RUNNING = {"running": {"startedAt": "2026-01-01T00:00:00Z"}}
CRASHED = {"terminated": {"exitCode": 1}}


class Api:
    """A change reaches a watch only through `send`."""

    def __init__(self):
        self.items = defaultdict(dict)
        self.requests = Counter()
        self.is_down = False
        self.is_closed = threading.Event()
        self.may_delete = threading.Event()
        self.may_delete.set()
        self._events = {kind: queue.Queue() for kind in ("jobs", "pods", "events")}
        self._threads = {}

    def listing(self, kind, **_):
        self.requests["list", kind] += 1
        if self.is_down:
            raise ClusterError(0, "no answer")
        items = copy.deepcopy(list(self.items[kind].values()))
        return {"metadata": {"resourceVersion": "1"}, "items": items}

    def watch(self, kind, *_, **__):
        self._threads[kind] = threading.current_thread()
        while True:
            event = self._events[kind].get()
            try:
                if isinstance(event, ClusterError):
                    raise event
                yield event
            finally:
                self._events[kind].task_done()

    def send(self, kind, change, item):
        self._events[kind].put({"type": change, "object": copy.deepcopy(item)})
        self._events[kind].join()

    def break_watch(self, kind, status):
        self._events[kind].put(ClusterError(status, "broken"))
        self._events[kind].join()
        self._threads[kind].join()

    def close(self):
        self.is_closed.set()
        self.may_delete.set()
        for events in self._events.values():
            events.put(ClusterError(0, "closed"))

    def pod_template(self, name):
        metadata = {"name": name, "namespace": "a", "uid": "b"}
        template = {"spec": {"containers": [{"name": "worker", "image": "c"}]}}
        return {
            "apiVersion": "v1",
            "kind": "PodTemplate",
            "metadata": metadata,
            "template": template,
        }

    def create_job(self, job):
        job["metadata"] |= {"uid": job["metadata"]["name"], "resourceVersion": "1"}
        self.items["jobs"][job["metadata"]["name"]] = job
        return copy.deepcopy(job)

    def delete_job(self, name):
        self.items["jobs"].pop(name, None)

    def delete_pod(self, name, force):
        self.may_delete.wait()
        if self.is_down:
            raise ClusterError(0, "no answer")
        self.requests["delete", name] += 1

    def log(self, pod, container):
        self.requests["log", pod] += 1
        if self.items["pods"][pod]["status"]["phase"] == "Running":
            self.is_closed.wait()
        yield f"2026-01-01T00:00:00Z the end of {pod}\n"

    def put_pod(self, index, state):
        name = f"pod-{index}"
        metadata = {"name": name, "uid": name, "resourceVersion": "1", "creationTimestamp": "1"}
        metadata["labels"] = {manifests.JOB_LABEL: JOB}
        metadata["annotations"] = {manifests.INDEX_ANNOTATION: str(index)}
        status = {"containerStatuses": [{"name": "worker", "state": state}]}
        status["phase"] = "Running" if state == RUNNING else "Failed"
        self.items["pods"][name] = {"metadata": metadata, "spec": {}, "status": status}
        return self.items["pods"][name]


class Run:
    def __init__(self, api, folder, count, running):
        self.api, self.backend = api, backend.KubernetesBackend(Settings(data_dir=folder))
        self.actors = [WorkerId(RECORD.id, Role.ACTOR, rank, 1) for rank in range(count)]
        self.backend.launch(RECORD, self.actors)
        for index in range(running):
            api.put_pod(index, RUNNING)
        self.observe()

    def observe(self):
        return list(self.backend.observe_all(self.actors).values())

    def until_dead(self, *ranks):
        for _ in range(2000):
            if not any((seen := self.observe())[rank].is_alive for rank in ranks):
                return seen
            self.api.is_closed.wait(0.005)
        raise AssertionError("they stay alive")


@pytest.fixture
def new_run(tmp_path, monkeypatch):
    apis = []
    monkeypatch.setattr(backend, "Cluster", lambda _: apis[-1])
    monkeypatch.setattr(watch, "_SHORTEST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(jobs, "_OUTAGE_PAUSE_SECONDS", 0)

    def make(count=12, running=12):
        apis.append(Api())
        return Run(apis[-1], tmp_path / str(len(apis)), count, running)

    yield make
    for api in apis:
        api.close()


def test_a_job_that_the_watch_has_yet_to_show_is_starting_and_not_dead(new_run):
    run = new_run(running=0)
    assert {(x.is_alive, x.notice.reason) for x in run.observe()} == {(True, "pod_starting")}
    assert run.api.requests["list", "jobs"] == run.api.requests["list", "pods"] == 1


def test_an_expired_watch_lists_again_and_finds_what_it_missed(new_run):
    run = new_run()
    del run.api.items["pods"]["pod-9"]
    assert all(seen.is_alive for seen in run.observe())
    run.api.break_watch("pods", 410)
    seen = run.observe()
    assert [rank for rank in range(12) if not seen[rank].is_alive] == [9]
    assert (seen[9].was_asked_to_stop, seen[9].exit_description) == (True, "lost its Pod")


def test_a_job_that_came_and_went_unseen_by_the_watch_is_found_gone(new_run):
    run = new_run(running=0)
    run.api.items["jobs"].clear()
    run.api.break_watch("jobs", 410)
    assert not any(seen.is_alive for seen in run.observe())


def test_nobody_dies_during_an_outage(new_run):
    run = new_run()
    run.api.is_down = True
    run.api.break_watch("pods", 0)
    seen = {(x.is_alive, x.notice.reason) for x in run.observe()}
    assert seen == {(True, "kubernetes_unavailable")}
    run.api.is_down = False
    assert {(x.is_alive, x.notice) for x in run.observe()} == {(True, None)}


def test_a_suspended_job_whose_pod_went_between_two_passes_is_an_eviction(new_run):
    run = new_run()
    run.api.items["jobs"][JOB]["spec"]["suspend"] = True
    run.api.send("jobs", "MODIFIED", run.api.items["jobs"][JOB])
    run.api.send("pods", "DELETED", run.api.items["pods"]["pod-9"])
    seen = run.observe()[9]
    assert (seen.is_alive, seen.was_asked_to_stop, seen.notice.reason) == (False, True, "evicted")


def test_an_actor_that_was_stopped_before_it_had_a_pod_loses_the_one_that_comes(new_run):
    run = new_run(running=11)
    run.backend.stop(run.actors[11], force=False)
    assert [seen.is_alive for seen in run.observe()] == [True] * 11 + [False]
    run.api.send("pods", "ADDED", run.api.put_pod(11, RUNNING))
    until(lambda: run.observe() and run.api.requests["delete", "pod-11"])
    run.observe()
    deleted = {name: n for (verb, name), n in run.api.requests.items() if verb == "delete"}
    assert deleted == {"pod-11": 1} and JOB in run.api.items["jobs"]


def test_slow_deletions_hold_up_no_pass_and_failed_ones_can_be_repeated(new_run):
    run, ranks = new_run(40, 40), range(FOLLOWED_ACTORS, 40)

    def kill():
        for rank in ranks:
            run.backend.stop(run.actors[rank], force=True)
        return run.observe()

    run.api.may_delete.clear()
    assert all(seen.is_alive for seen in kill() + kill())
    run.api.is_down = True
    run.api.may_delete.set()
    until(lambda: run.observe()[-1].notice)
    assert all(seen.is_alive for seen in run.observe())
    run.api.is_down = False
    until(lambda: not any(seen.is_alive for seen in kill()[FOLLOWED_ACTORS:]))
    assert all(run.api.requests["delete", f"pod-{rank}"] for rank in ranks)


def test_few_logs_are_followed_and_the_others_are_read_at_the_exit(new_run):
    run = new_run(100, 100)
    late = range(FOLLOWED_ACTORS, 100)
    assert not any(run.api.requests["log", f"pod-{rank}"] for rank in late)
    for rank in late:
        run.api.send("pods", "MODIFIED", run.api.put_pod(rank, CRASHED))
    seen = run.until_dead(*late)
    for rank in late:
        assert seen[rank].exit_description.endswith(f"code 1; last output: the end of pod-{rank}")
        assert run.api.requests["log", f"pod-{rank}"] == 1


@pytest.mark.parametrize("share_running", [0, 1])
def test_observing_and_stopping_are_linear_in_the_actors(new_run, share_running):
    def cost(count):
        run = new_run(count, count * share_running)
        run.api.may_delete.clear()
        for actor in run.actors[:20]:  # starts the deleting threads, whose cost varies
            run.backend.stop(actor, force=False)
        stops = [(actor, force) for force in (False, True) for actor in run.actors]
        return lines_run(lambda: [run.observe(), *(run.backend.stop(*stop) for stop in stops)])

    small, medium, large = map(cost, (50, 100, 150))
    assert large - medium <= 1.01 * (medium - small)
