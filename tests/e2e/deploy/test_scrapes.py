"""`/metrics` stays small after many runs, and answers while Redis or the database is down."""

from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta

import httpx
from prometheus_client.parser import text_string_to_metric_families

from harness.servers import Proxy, RedisServer
from harness.site import tiny_spec, until
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.protocol.keys import connect
from replayforge.service.api.server import serving
from replayforge.service.backends.local import LocalBackend
from replayforge.service.controller import idle_context, own_controller
from replayforge.service.lifecycle import supervision
from replayforge.service.lifecycle.records import Record, now
from replayforge.service.metrics.experiments import experiment_metrics
from replayforge.service.settings import Settings
from tests.support.postgres import Postgres

SCRAPE_TIMEOUT_SECONDS = 10  # Prometheus's default


class DeadOnArrival(LocalBackend):
    def launch(self, record, workers):
        pass


def client_of(url):
    headers = {"Authorization": "Bearer token"}
    return httpx.Client(base_url=url, headers=headers, timeout=SCRAPE_TIMEOUT_SECONDS)


def scrape(http):
    families = text_string_to_metric_families(http.get("/metrics").raise_for_status().text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_series_do_not_grow_with_runs_restarts_or_unknown_ids(tmp_path, redis_url, monkeypatch):
    monkeypatch.setattr(supervision, "_FIRST_BACKOFF_SECONDS", 0)
    settings = Settings(
        data_dir=tmp_path, redis_url=redis_url, cores=100, max_restarts=1, allowed_modules="workers"
    )
    with (
        own_controller(settings, DeadOnArrival) as controller,
        serving(controller.context, "token") as url,
        client_of(url) as http,
    ):
        restarts = ("replayforge_worker_restarts_total", "probe")
        restarts_before, sizes = scrape(http)[restarts], []
        for batch in range(20):
            for index in range(10):
                spec = tiny_spec() | {"name": f"run {batch} {index}"}
                http.post("/v1/experiments", json=spec).raise_for_status()
            controller.run_pass()
            assert sum(key[0] == "replayforge_experiment_info" for key in scrape(http)) == 10
            while controller.active_records():
                controller.run_pass()
            for index in range(50):
                assert http.get(f"/v1/experiments/{batch}x{index}").status_code == 404
            http.get(f"/nowhere/{batch}")
            sizes.append(len(series := scrape(http)))
    assert series["replayforge_experiments", "failed"] == 200
    assert series[restarts] - restarts_before == 200
    assert sizes == [sizes[0]] * 20


def test_the_queue_shows_its_longest_wait_and_no_series_of_its_runs(tmp_path):
    spec, wait = ExperimentSpec.model_validate(tiny_spec()), ("replayforge_queue_wait_seconds",)
    with (
        idle_context(Settings(data_dir=tmp_path)) as context,
        serving(context, "token") as url,
        client_of(url) as http,
    ):
        assert scrape(http)[wait] == 0
        for state, hours in (("queued", 1), ("queued", 2), ("suspended", 3)):
            record = Record(spec=spec, state=state, queued_at=now() - timedelta(hours=hours))
            context.store.add(record)
        series = scrape(http)
    assert series[wait] // 3600 == 2
    assert [key for key in series if key[0].startswith("replayforge_experiment_")] == []


def test_names_of_auxiliary_losses_cannot_pass_for_other_curves():
    names = ["value", "q_gradient_norm", "loss"]
    curves = {f"aux_{name}_{part}": 1.0 for name in names for part in ("loss", "regularizer")}
    record = Record(spec=ExperimentSpec.model_validate(tiny_spec()))

    def series(record):
        samples = [s for family in experiment_metrics([record]) for s in family.samples]
        return {(sample.name, sample.labels.get("term")) for sample in samples}

    added = series(record.model_copy(update={"measurements": curves})) - series(record)
    assert added == {("replayforge_experiment_loss", f"aux_{name}_loss") for name in names}


def test_a_scrape_says_which_server_is_away_and_shows_the_rest(tmp_path):
    with ExitStack() as stack:
        postgres = Postgres()
        stack.callback(postgres.close)
        redis = RedisServer(tmp_path / "redis")
        stack.callback(redis.close)
        proxy = Proxy(redis.port)
        stack.callback(proxy.close)
        settings = Settings(data_dir=tmp_path / "data", database_url=postgres.new_database())
        client = stack.enter_context(connect(f"redis://127.0.0.1:{proxy.port}", retries=1))
        context = replace(stack.enter_context(idle_context(settings)), redis=client)
        http = stack.enter_context(client_of(stack.enter_context(serving(context, "token"))))

        def answering():
            series = scrape(http)
            shown = {
                "database": ("replayforge_experiments", "queued") in series,
                "redis": ("replayforge_redis_memory_used_bytes",) in series,
            }
            assert shown == {name: series["replayforge_dependency_up", name] for name in shown}
            return {name for name in shown if shown[name]}

        assert answering() == {"database", "redis"}
        assert ("replayforge_redis_memory_limit_bytes",) not in scrape(http)
        proxy.cut()  # Redis now hangs for longer than Prometheus waits
        assert answering() == {"database"}
        proxy.restore()
        until(lambda: answering() == {"database", "redis"})
        postgres.stop()
        assert answering() == {"redis"}
        redis.close()
        assert answering() == set()
        postgres.start()
        redis.start()
        assert answering() == {"database", "redis"}
