"""A Redis failover in which the old primary becomes a replica and keeps its connections."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from harness.servers import LOOPBACK, Proxy, RedisServer
from harness.site import until
from replayforge.api_schema.status import Role
from replayforge.protocol.control import RunControl
from replayforge.protocol.keys import Keys, connect
from replayforge.protocol.messages import Assignment, WorkerId
from replayforge.service.api.server import serving
from replayforge.service.controller import own_controller
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings
from replayforge.workers.runtime.errors import Interrupted
from replayforge.workers.transport.connection import connect_worker
from replayforge.workers.transport.control_link import ControlLink
from tests.support.idle_backend import Idle
from tests.support.redis_runs import NOTE, SPEC, open_run

pytestmark = pytest.mark.reliability


class RedisPair:
    """A primary and its replica, behind one address."""

    def __init__(self, old, new, proxy):
        self.old, self.new, self._proxy = old, new, proxy
        self.url = f"redis://{LOOPBACK}:{proxy.port}"
        new.follow(old)

    def swap_roles(self):
        self.old.client.set("in step", 1)
        self.old.client.wait(1, 0)
        self.new.promote()
        self.old.follow(self.new)

    def move_address(self):
        self._proxy.target_port = self.new.port


@pytest.fixture
def pair(own_redis, tmp_path):
    with closing(RedisServer(tmp_path / "new")) as new, closing(Proxy(own_redis.port)) as proxy:
        yield RedisPair(own_redis, new, proxy)


def test_the_controller_waits_for_the_new_primary_and_starts_the_run_again_there(pair, tmp_path):
    with own_controller(Settings(data_dir=tmp_path, redis_url=pair.url), Idle) as controller:
        store = controller.context.store
        run = store.add(Record(spec=SPEC, command=controller.context.command)).id
        controller.run_pass()
        pair.swap_roles()
        controller.run_pass()
        assert store.get(run).reason == "redis_unavailable"
        assert "is a replica" in store.get(run).message

        pair.move_address()
        reasons = []
        for _ in range(4):
            controller.run_pass()
            reasons.append(store.get(run).reason)
        assert (reasons[0], reasons[-1]) == ("redis_emptied", "probing")
        assert RunControl(pair.new.client, run).state().server == pair.new.client.info()["run_id"]


def test_readiness_follows_the_primary_while_nothing_else_writes(pair, tmp_path):
    with (
        own_controller(Settings(data_dir=tmp_path, redis_url=pair.url)) as controller,
        serving(controller.context, "token") as url,
    ):

        def health():
            is_up = 'dependency_up{dependency="redis"} 1.0' in httpx.get(f"{url}/metrics").text
            return httpx.get(f"{url}/readyz").status_code, is_up

        assert health() == (200, True)
        pair.swap_roles()
        assert httpx.get(f"{url}/readyz").status_code == 503
        assert health() == (503, False)
        pair.move_address()
        assert health() == (200, True)


@pytest.mark.parametrize("serves_stale_data", ["yes", "no"])
def test_an_open_connection_leaves_a_replica_that_has_no_primary(pair, serves_stale_data):
    with connect(pair.url, retries=1) as client:
        client.config_set("replica-serve-stale-data", serves_stale_data)
        pair.new.promote()
        client.replicaof(LOOPBACK, pair.old.port)  # of itself, so it never syncs
        pair.move_address()
        with client.pipeline(transaction=False) as pipeline:
            pipeline.get("key").set("key", "new").execute()
    assert pair.new.client.get("key") == b"new"


def test_workers_that_write_or_wait_leave_without_an_error(pair):
    worker = WorkerId("run", Role.ACTOR, 0, 1)
    open_run(pair.old).assign(worker, Assignment(spec=SPEC))
    writer, reader = (ControlLink(connect_worker(pair.url), worker) for _ in range(2))
    writer.report(NOTE)
    with ThreadPoolExecutor(1) as executor:
        waiting = executor.submit(
            reader.connection.client.xread, {Keys.of("run").wake: "$"}, block=0
        )
        until(lambda: pair.old.client.info("clients")["blocked_clients"])
        pair.swap_roles()
        pair.move_address()
        for call in (waiting.result, lambda: writer.report(NOTE)):
            with pytest.raises(Interrupted, match="failed over"):
                call()
    assert pair.new.client.xlen(Keys.of("run").reports) == 1
