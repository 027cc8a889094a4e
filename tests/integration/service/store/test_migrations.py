"""A database of an earlier release opens with every value that it held."""

import json
import os
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from harness.site import tiny_spec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.tokens import TokenEntry
from replayforge.service.host.processes import ProcessRef
from replayforge.service.lifecycle.records import NoticeKind, RequestedAction
from replayforge.service.settings import Settings
from replayforge.service.store import database
from replayforge.service.store.queries import Filter
from replayforge.service.store.references import users_of
from replayforge.service.store.store import Store

NEW_FIELDS = {
    "replay": {"clip_outliers", "actor_priorities"},
    "agent": {"network": {"activation"}},
    "actors": {"vectorization"},
}
DATASET = "0123456789ab"
OLD_KINDS = ["delay", "shortage", "queue", "refusal", "loss", "fault", "unknown"]
FAILURE = {"worker": "actor-0", "attempt": 2, "reason": "retired", "message": "why", "retry": True}


def old_worker(rank, kind):
    return {
        "role": "actor",
        "rank": rank,
        "notice": {"kind": kind, "reason": "evicted", "message": "now"},
        "setback": {"kind": "loss", "reason": "evicted", "message": "before"},
        "failure": {"kind": "failed", **FAILURE},
        "farewell": "it got SIGTERM",
    }


def old_record():
    spec = tiny_spec() | {"name": "été", "data": {"demonstrations": DATASET}}
    spec["agent"] = {"type": "ape_x"}
    return {
        "id": "old",
        "spec": ExperimentSpec.model_validate(spec).model_dump(mode="json", exclude=NEW_FIELDS),
        "sweep": {"id": "abc", "max_concurrent": 3},
        "state": "stopping",
        "reason": "inference_mode",
        "wish": "restart",
        "owner": ProcessRef.of(os.getpid()),
        "workers": [old_worker(rank, kind) for rank, kind in enumerate(OLD_KINDS)],
        "hindered_since": 1.5,
        "hindrance_noted_at": 2.5,
        "fault": "an error",
        "ending": {"state": "suspended", "reason": "suspended", "message": "asked", "kill_at": 3.5},
    }


def add_old_sweep(connection):
    """Ranked by success, which the run with the lower return has more of."""
    ref, settings = {"id": "grid", "max_concurrent": 4}, []
    for id_, mean_return, success in (("a", 9, 0.25), ("b", 1, 0.75)):
        record = old_record() | {"id": id_, "sweep": ref, "state": "succeeded", "wish": None}
        record["spec"]["evaluation"]["metric"] = "success"
        record["progress"] = {"final_return": mean_return, "final_success_rate": success}
        settings.append({"values": {"agent.gamma": success}, "experiments": [id_]})
        connection.execute(
            sa.text(
                "INSERT INTO experiments (id, submitted_digest, record, name, state, version) "
                "VALUES (:id, '', :record, 'run', 'succeeded', 0)"
            ),
            {"id": id_, "record": json.dumps(record)},
        )
    document = ref | {"name": "grid", "created_at": 0, "settings": settings}
    connection.execute(
        sa.text(
            "INSERT INTO sweeps (id, submitted_digest, name, document) "
            "VALUES ('grid', '', 'grid', :document)"
        ),
        {"document": json.dumps(document)},
    )


@pytest.fixture
def engine(tmp_path, database_url):
    """Opens a database that was filled at revision 0003."""
    old = sa.create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    config = Config()
    config.set_main_option("script_location", str(Path(database.__file__).with_name("migrations")))
    insert = sa.text(
        "INSERT INTO experiments (id, submitted_digest, record, name, state, wish, version) "
        "VALUES (:id, '', :record, 'été', 'stopping', 'restart', 0)"
    )
    event = {"time": 0, "level": "warning", "reason": "inference_mode", "message": "old"}
    with old.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0003")
        connection.execute(insert, {"id": "unreadable", "record": "{"})
        connection.execute(insert, {"id": "old", "record": json.dumps(old_record())})
        connection.execute(
            sa.text("INSERT INTO events (experiment_id, document) VALUES ('old', :event)"),
            {"event": json.dumps(event)},
        )
        add_old_sweep(connection)
    old.dispose()
    engine = database.open_database(Settings(data_dir=tmp_path, database_url=database_url))
    yield engine
    engine.dispose()


def test_a_record_of_revision_0003_keeps_its_values(engine):
    store = Store(engine)
    [record] = store.unsettled()
    assert (record.requested_action, record.controller_error) == (
        RequestedAction.RESUME,
        "an error",
    )
    assert not record.spec.replay.clip_outliers and not record.spec.replay.actor_priorities
    assert record.spec.agent.network.activation == "relu"
    assert record.spec.actors.vectorization == "sync"
    assert (record.owner, record.command) == ("admin", ProcessRef.of(os.getpid()))
    assert (record.blocked_since, record.blocked_warned_at) == (1.5, 2.5)
    assert record.teardown.model_dump() == old_record()["ending"]
    assert record.sweep.model_dump() == old_record()["sweep"]
    assert [worker.notice.kind for worker in record.workers] == list(NoticeKind)
    worker = record.workers[0]
    assert (worker.exit_message, worker.last_termination.kind) == ("it got SIGTERM", "preempted")
    assert worker.failure.model_dump(exclude={"kind"}) == FAILURE

    experiment = record.public()
    assert (experiment.name, experiment.submitted_spec) == ("été", None)
    assert experiment.reason == store.events("old", None, 1).items[0].reason == "inference_mode"
    with engine.connect() as connection:
        assert [user.id for user in users_of(connection, DATASET)] == ["old"]
        column = connection.scalars(sa.text("SELECT requested_action FROM experiments"))
        assert set(column) == {"resume", None}
    assert store.save(record) and store.get("old") == record


def test_a_sweep_of_revision_0003_keeps_its_ranking(engine):
    sweeps = Store(engine).sweeps
    sweep, [entry] = sweeps.describe("grid"), sweeps.newest([], Filter(), None, 1).items
    assert [(x.experiments, x.iqm) for x in sweep.summary] == [(["b"], 0.75), (["a"], 0.25)]
    assert (entry.state, entry.metric, entry.best) == ("succeeded", "success", 0.75)
    assert ExperimentSpec.model_validate(sweep.best_spec).agent.network.activation == "relu"


def test_a_migrated_database_takes_each_token_name_once(engine):
    tokens = Store(engine).tokens
    entry = TokenEntry(name="Été", role="member", created_at=0, created_by="admin")
    secret = tokens.add(entry).token
    assert tokens.add(entry.model_copy(update={"created_by": "ops"})) is None
    assert tokens.find(secret) == entry and tokens.find(secret[:-1]) is None
    tokens.remove("Été")
    assert tokens.find(secret) is None
