"""Renames the column `wish`, and keys and values in the records' JSON. Earlier runs clipped no
outliers, had ReLU layers, stepped their environments one by one and gave new steps the largest
priority, and go on so."""

import json
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_RECORD_KEYS = {
    "wish": "requested_action",
    "hindered_since": "blocked_since",
    "hindrance_noted_at": "blocked_warned_at",
    "fault": "controller_error",
    "ending": "teardown",
}
_WORKER_KEYS = {"farewell": "exit_message", "setback": "last_termination"}
_NOTICE_KINDS = {
    "delay": "starting",
    "shortage": "unschedulable",
    "queue": "queued",
    "refusal": "refused",
    "loss": "preempted",
    "fault": "killed",
}


def upgrade() -> None:
    op.drop_index("ix_experiments_wish", "experiments")
    op.execute("ALTER TABLE experiments RENAME COLUMN wish TO requested_action")
    op.create_index("ix_experiments_requested_action", "experiments", ["requested_action"])
    op.execute(
        "UPDATE experiments SET requested_action = 'resume' WHERE requested_action = 'restart'"
    )
    connection = op.get_bind()
    update = sa.text("UPDATE experiments SET record = :record WHERE id = :id")
    for id_, text in connection.execute(sa.text("SELECT id, record FROM experiments")).all():
        with suppress(ValueError, KeyError, TypeError, AttributeError):  # unreadable before, too
            record = json.dumps(_upgraded(json.loads(text)), separators=(",", ":"))
            connection.execute(update, {"id": id_, "record": record})


def _upgraded(record: dict[str, Any]) -> dict[str, Any]:
    record["spec"]["replay"]["clip_outliers"] = False
    record["spec"]["replay"]["actor_priorities"] = False
    record["spec"]["agent"]["network"]["activation"] = "relu"
    record["spec"]["actors"]["vectorization"] = "sync"
    if record["wish"] == "restart":
        record["wish"] = "resume"
    for worker in record["workers"]:
        for notice in filter(None, (worker.get("notice"), worker.get("setback"))):
            notice["kind"] = _NOTICE_KINDS.get(notice["kind"], notice["kind"])
    record["workers"] = [_renamed(worker, _WORKER_KEYS) for worker in record["workers"]]
    return _renamed(record, _RECORD_KEYS)


def _renamed(document: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in document.items()}
