"""Two controllers on one store cannot both act."""

import signal
from pathlib import Path

import psutil
import pytest

from harness.site import Site, reach, tiny_spec, until
from replayforge import ApiError
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings
from replayforge.service.store.controller_lock import ControllerLockLost, StoreBusy
from replayforge.service.store.database import open_database
from replayforge.service.store.store import Store
from tests.support.postgres import PASSWORD

# It fails as soon as a controller looks at it, and starts no worker.
HOPELESS = tiny_spec() | {"learner": {"gpus": 8}}


@pytest.fixture
def new_store(tmp_path, database_url):
    stores = []

    def make():
        settings = Settings(data_dir=tmp_path / str(len(stores)), database_url=database_url)
        stores.append(Store(open_database(settings)))
        return stores[-1]

    yield make
    for store in stores:
        store.close()


@pytest.fixture
def other_site(tmp_path):
    site = Site(tmp_path / "other")
    yield site
    assert site.close() == []


def claims(store):
    try:
        store.acquire_controller_lock()
    except StoreBusy:
        return False
    return True


def break_lock(request, database_url):
    """Frees the lock behind its holder's back."""
    if database_url.startswith("sqlite"):
        Path(database_url.removeprefix("sqlite:///") + ".lock").unlink()
    else:
        request.getfixturevalue("postgres").execute(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
            f"WHERE datname = '{database_url.rpartition('/')[2]}'"
        )


def test_a_claim_excludes_others_until_it_is_closed(new_store):
    first, second = new_store(), new_store()
    assert (claims(first), claims(second)) == (True, False)
    first.confirm_controller_lock()
    first.close()
    until(lambda: claims(second))


def test_a_holder_that_was_replaced_can_neither_confirm_nor_write(request, new_store, database_url):
    old, new = new_store(), new_store()
    old.acquire_controller_lock()
    record = old.add(Record(spec=ExperimentSpec.model_validate(tiny_spec())))
    break_lock(request, database_url)
    new.acquire_controller_lock()
    with pytest.raises(ControllerLockLost):
        old.save(record)
    with pytest.raises(ControllerLockLost):
        old.confirm_controller_lock()
    assert new.save(record)


@pytest.mark.reliability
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
    _, client = other_site.serve(redis_url=redis_url)
    for experiment_id in (earlier, client.submit(HOPELESS)["id"]):
        assert client.wait(experiment_id)["reason"] == "gpus_unavailable"


@pytest.mark.reliability
def test_a_frozen_controller_that_was_replaced_exits_on_waking(
    site, other_site, postgres, redis_url, request, capfd
):
    database_url = postgres.new_database()
    frozen, _ = site.serve(database_url=database_url, redis_url=redis_url)
    frozen.send_signal(signal.SIGSTOP)
    try:
        break_lock(request, database_url)
        _, client = other_site.serve(database_url=database_url, redis_url=redis_url)
    finally:
        frozen.send_signal(signal.SIGCONT)
    site.finish(frozen, code=1)
    assert "another controller has taken over" in capfd.readouterr().err
    assert client.wait(client.submit(HOPELESS)["id"])["reason"] == "gpus_unavailable"


@pytest.mark.reliability
@pytest.mark.exhaustive
def test_a_run_on_postgresql_outlasts_a_restart_and_shows_no_password(site, postgres, capfd):
    database_url = postgres.new_database()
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
    assert not claims(rival)
    rival.close()

    shown += [str(client.events(experiment_id)), *client.logs(experiment_id)]
    controller.terminate()
    site.finish(controller)
    site.environment["REPLAYFORGE_DATABASE_URL"] = database_url.replace("@", "wrong@")
    shown.append(site.cli("list", code=1).stderr)
    assert "password authentication failed" in shown[-1]
    assert PASSWORD[:6] not in "".join([*shown, *capfd.readouterr()])
