"""Adds searches, and the columns from which a list of sweeps gives states and best scores."""

import json
from collections import defaultdict
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_UNREADABLE = ValueError, KeyError, TypeError, AttributeError  # and so it was before, too


def upgrade() -> None:
    for column in (
        sa.Column("sweep_id", sa.String(32)),
        sa.Column("is_pruned", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("final_return", sa.Double),
        sa.Column("final_score", sa.Double),
    ):
        op.add_column("experiments", column)
    op.add_column("sweeps", sa.Column("search_state", sa.String(16)))
    op.add_column("sweeps", sa.Column("version", sa.BigInteger, nullable=False, server_default="0"))
    _fill(op.get_bind())
    op.create_index("ix_experiments_sweep_id", "experiments", ["sweep_id", "state"])
    op.create_index("ix_sweeps_search_state", "sweeps", ["search_state"])


def _fill(connection: sa.Connection) -> None:
    update = sa.text(
        "UPDATE experiments SET sweep_id = :sweep_id, final_return = :final_return, "
        "final_score = :final_score WHERE id = :id"
    )
    rankings = defaultdict(set)
    for id_, text in connection.execute(sa.text("SELECT id, record FROM experiments")).all():
        with suppress(*_UNREADABLE):
            record = json.loads(text)
            evaluation = record["spec"]["evaluation"]
            metric, sweep_id = evaluation["metric"], None
            if record.get("sweep") and record.get("requested_action") != "delete":
                sweep_id = record["sweep"]["id"]
                reduction = evaluation.get("info", {}).get(metric.removeprefix("info_"))
                rankings[sweep_id].add((metric, evaluation.get("direction", "max"), reduction))
            scores = {
                "final_return": _score(record, "return"),
                "final_score": _score(record, metric),
            }
            connection.execute(update, {"id": id_, "sweep_id": sweep_id} | scores)
    update = sa.text("UPDATE sweeps SET document = :document WHERE id = :id")
    for id_, text in connection.execute(sa.text("SELECT id, document FROM sweeps")).all():
        if len(rankings[id_]) == 1:  # otherwise the highest return is best, which is the default
            with suppress(*_UNREADABLE):
                metric, direction, _ = rankings[id_].pop()
                document = json.loads(text) | {"metric": metric, "direction": direction}
                connection.execute(update, {"id": id_, "document": json.dumps(document)})


def _score(record: dict[str, Any], metric: str) -> float | None:
    verdict, progress = (record.get("summary") or {}).get("verdict"), record.get("progress", {})
    if record["state"] != "succeeded" or verdict == "left_the_data":
        return None
    if metric.startswith("info_"):
        return progress.get("final_info", {}).get(metric.removeprefix("info_"))
    return progress.get("final_success_rate" if metric == "success" else "final_return")
