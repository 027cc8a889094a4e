"""Real controllers on one database: a second is refused, or replaces the first."""

import signal
from contextlib import ExitStack

import psutil
import pytest

from harness.site import Site, reach, tiny_spec
from replayforge import ApiError
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.service.controller import folder_controller
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings
from replayforge.service.store.controller_lock import StoreBusy
from replayforge.service.store.database import open_database
from replayforge.service.store.store import Store
from tests.support.postgres import PASSWORD

pytestmark = pytest.mark.reliability

# This spec fails as soon as a controller looks at it, and starts no worker.
HOPELESS = tiny_spec() | {"learner": {"gpus": 8}}


@pytest.fixture
def other_site(tmp_path):
    site = Site(tmp_path / "other")
    yield site
    assert site.close() == []


def successor(site, database_url, redis_url):
    settings = Settings(data_dir=site.data, database_url=database_url, redis_url=redis_url)
    return folder_controller(settings)


def hopeless():
    return Record(spec=ExperimentSpec.model_validate(HOPELESS))


def fails_for_lack_of_gpus(controller, experiment_id):
    controller.run_pass()
    return controller.context.store.get(experiment_id).reason == "gpus_unavailable"


def test_another_folders_controller_is_refused_until_the_first_is_killed(
    site, other_site, database_url, redis_url
):
    first, client = site.serve(database_url=database_url, redis_url=redis_url)
    other_site.environment["REPLAYFORGE_DATABASE_URL"] = database_url
    refusal = other_site.cli("serve", "--port", 0, code=1).stderr
    assert "another controller is using the database" in refusal
    assert "s3cr3t" not in refusal
    earlier = client.submit(HOPELESS)["id"]
    first.kill()
    first.wait()
    with successor(other_site, database_url, redis_url) as controller:
        assert fails_for_lack_of_gpus(controller, earlier)
        assert fails_for_lack_of_gpus(controller, controller.context.store.add(hopeless()).id)


def test_a_frozen_controller_that_was_replaced_exits_on_waking(
    site, other_site, postgres, redis_url, capfd
):
    database_url = postgres.empty_database()
    frozen, _ = site.serve(database_url=database_url, redis_url=redis_url)
    frozen.send_signal(signal.SIGSTOP)
    with ExitStack() as stack:
        try:
            postgres.disconnect(database_url)
            controller = stack.enter_context(successor(other_site, database_url, redis_url))
        finally:
            frozen.send_signal(signal.SIGCONT)
        site.finish(frozen, code=1)
        assert "another controller has taken over" in capfd.readouterr().err
        assert fails_for_lack_of_gpus(controller, controller.context.store.add(hopeless()).id)


@pytest.mark.exhaustive
def test_a_run_on_postgresql_outlasts_a_restart_and_shows_no_password(site, postgres, capfd):
    database_url = postgres.empty_database()
    controller, client = site.serve(database_url=database_url)
    experiment_id = client.submit(tiny_spec(600, actor_pause=0.01))["id"]
    reach(client, experiment_id, lambda experiment: experiment["progress"]["env_steps"])
    shown = [str(process.info["cmdline"]) for process in site.processes()]
    for process in site.workers():
        if process.status() != psutil.STATUS_ZOMBIE:
            shown.append(str(process.environ()))

    postgres.stop()
    try:
        with pytest.raises(ApiError, match="the database does not answer") as caught:
            client.get(experiment_id)
        assert caught.value.status == 503
        shown.append(site.cli("list", code=1).stderr)
    finally:
        postgres.start()
    experiment = client.wait(experiment_id)
    assert (experiment["state"], experiment["progress"]["env_steps"]) == ("succeeded", 600)
    assert experiment["progress"]["final_return"] == 5
    scores = [p for p in client.metrics(experiment_id) if "eval_return" in p["values"]]
    assert [point["env_steps"] for point in scores] == [200, 400, 600]
    rival = Store(open_database(Settings(database_url=database_url)))
    with pytest.raises(StoreBusy):
        rival.acquire_controller_lock()
    rival.close()

    shown += [str(client.events(experiment_id)), *client.logs(experiment_id)]
    controller.terminate()
    site.finish(controller)
    site.environment["REPLAYFORGE_DATABASE_URL"] = database_url.replace("@", "wrong@")
    shown.append(site.cli("list", code=1).stderr)
    assert "password authentication failed" in shown[-1]
    assert PASSWORD[:6] not in "".join([*shown, *capfd.readouterr()])
