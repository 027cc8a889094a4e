"""What 1,000 actor Pods cost the controller and a real Kubernetes API server, against 100."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.speed.findings import Finding, Outcome, figure
from benchmarks.speed.idle_node import IdleNode
from harness.control_plane import ControlPlane
from harness.lockstep import Run
from harness.servers import RedisServer
from harness.site import until
from replayforge.api_schema.status import Role, State
from replayforge.protocol.keys import HEARTBEAT, Keys
from replayforge.protocol.messages import Probed
from replayforge.service.controller import Controller, own_controller
from replayforge.service.lifecycle.records import Record, RequestedAction
from replayforge.service.settings import Settings

_SIZES = (100, 1000)
_REST_SECONDS = 40
_WINDOW_SECONDS = 30  # the busiest such window counts, so that the watches' phase does not
_PAUSE_SECONDS = 0.5
_SPEC = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 10**9}}


class _Fleet:
    """One run with a controller and a namespace of its own. It stands in for the run's workers."""

    def __init__(self, controller: Controller, node: IdleNode, probed: Probed) -> None:
        self._controller, self._node, self._probed = controller, node, probed
        context = controller.context
        self._store, self._redis = context.store, context.redis
        self._id = self._store.add(Record(spec=probed.spec, command=context.command)).id
        self.namespace = context.settings.kubernetes_namespace

    @property
    def record(self) -> Record:
        return self._store.get(self._id)

    def start(self) -> None:
        self._pass_until(lambda record: record.workers[0].has_run)
        self._redis.xadd(Keys.of(self._id).reports, {"json": self._probed.model_dump_json()})
        self._node.end_pod(self.namespace, self.record.workers[0].pod, "Succeeded")
        self._pass_until(lambda record: record.is_past_probe and _all_run(record))

    def timed_pass(self) -> float:
        """Milliseconds. Every worker has beaten and the counters have moved, as in a real run."""
        state = Keys.of(self._id).state
        if self._redis.exists(state):
            beat = f"working {self._redis.time()[0]}"
            beats = {HEARTBEAT + worker.name: beat for worker in self.record.workers}
            self._redis.hset(state, mapping=beats | {"policy_version": "1:0"})
            self._redis.hincrby(state, "env_steps", 1)
        started = time.perf_counter()
        self._controller.run_pass()
        return 1000 * (time.perf_counter() - started)

    def restart_one_actor(self) -> None:
        victim = [worker for worker in self.record.workers if worker.role == Role.ACTOR][-2]
        self._node.end_pod(self.namespace, victim.pod, "Failed")
        self._pass_until(lambda record: any(worker.restarts for worker in record.workers))
        self._pass_until(_all_run)
        assert [worker.name for worker in self.record.workers if worker.restarts] == [victim.name]

    def cancel(self) -> None:
        self._store.request_for_all([self._id], RequestedAction.CANCEL)
        until(lambda: self.timed_pass() and self.record.state == State.CANCELLED)

    def _pass_until(self, condition: Callable[[Record], object]) -> None:
        def check() -> object:
            self._node.start_pods(self.namespace)
            self.timed_pass()
            record = self.record
            assert record.teardown is None, record.message
            return condition(record)

        until(check)


def measure() -> Outcome:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = stack.enter_context(closing(ControlPlane(folder)))
        node = stack.enter_context(closing(IdleNode(cluster)))
        redis = stack.enter_context(closing(RedisServer(folder / "redis")))
        stack.enter_context(patch.dict(os.environ, KUBECONFIG=str(cluster.audited_kubeconfig)))
        fleets = []
        for size in _SIZES:
            settings = _install(cluster, f"actors-{size}", redis.url)
            run = Run(redis.url, str(folder), _SPEC | {"actors": {"count": size}}).probe()
            probed = Probed(spec=run.spec, environment=run.environment)
            fleets.append(_Fleet(stack.enter_context(own_controller(settings)), node, probed))
        small, large = fleets
        start_seconds = _seconds(large.start)
        small.start()
        passes, requests = _at_rest(cluster, fleets)
        restart_seconds, cancel_seconds = _seconds(large.restart_one_actor), _seconds(large.cancel)
    work, rival = f"{_SIZES[1]:,} actor Pods", f"{_SIZES[0]} Pods"
    few, many = map(median, passes)
    unit = f"API requests in {_WINDOW_SECONDS} s"
    findings = [
        Finding(f"{work}, a reconcile pass", "ms", many, rival, few, "at most", 12),
        Finding(f"{work}, at rest", unit, requests[1], rival, requests[0], "at most", 1),
    ]
    note = (
        f"- With {work}, seconds to start them all: {figure(start_seconds)}; to give a dead one a "
        f"new Pod: {figure(restart_seconds)}; to cancel the run: {figure(cancel_seconds)}."
    )
    return Outcome(findings, [note], {"passes": passes, "requests": requests})


def _all_run(record: Record) -> bool:
    return all(worker.pod and not worker.notice for worker in record.workers[1:])


def _install(cluster: ControlPlane, namespace: str, redis_url: str) -> Settings:
    path, folder = f"/api/v1/namespaces/{namespace}", cluster.folder / namespace
    cluster.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
    until(lambda: cluster.get(f"{path}/serviceaccounts")["items"])
    pod = {"spec": {"containers": [{"name": "worker", "image": "none"}]}}
    cluster.create(f"{path}/podtemplates", {"metadata": {"name": "worker"}, "template": pod})
    return Settings(
        data_dir=folder,
        redis_url=redis_url,
        artifacts_url=str(folder / "artifacts"),
        backend="kubernetes",
        kubernetes_namespace=namespace,
        kubernetes_template="worker",
    )


def _at_rest(cluster: ControlPlane, fleets: list[_Fleet]) -> tuple[list[list[float]], list[int]]:
    """The milliseconds of each fleet's passes, made in turn, and its most requests in a window."""
    for fleet in fleets * 5:  # the control plane settles
        fleet.timed_pass()
        time.sleep(_PAUSE_SECONDS)
    passes: list[list[float]] = [[] for _ in fleets]
    start = time.time()
    while time.time() < start + _REST_SECONDS:
        for fleet, own in zip(fleets, passes, strict=True):
            own.append(fleet.timed_pass())
            time.sleep(_PAUSE_SECONDS / len(fleets))
    assert all(_all_run(fleet.record) for fleet in fleets)
    times = [[x for x in cluster.audited_requests(f.namespace) if x >= start] for f in fleets]
    return passes, list(map(_most_in_a_window, times))


def _most_in_a_window(times: list[float]) -> int:
    return max(sum(first <= x < first + _WINDOW_SECONDS for x in times) for first in times)


def _seconds(work: Callable[[], None]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started
