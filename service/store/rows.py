"""Records as rows: JSON, with copies of the fields that queries need."""

from typing import Any

from replayforge.service.lifecycle.records import Record, RequestedAction
from replayforge.service.lifecycle.sweep_records import SweepRecord


def experiment_row(record: Record) -> dict[str, Any]:
    is_deleted = record.requested_action == RequestedAction.DELETE
    return {
        "id": record.id,
        "name": record.spec.name,
        "owner": record.owner,
        "state": str(record.state),
        "requested_action": record.requested_action and str(record.requested_action),
        "version": record.version,
        "sweep_id": record.sweep.id if record.sweep and not is_deleted else None,
        "is_pruned": record.is_pruned,
        "final_return": record.final_score("return"),
        "final_score": record.final_score(record.spec.evaluation.metric),
        "record": record.model_dump_json(),
    }


def sweep_row(sweep: SweepRecord) -> dict[str, Any]:
    return {
        "id": sweep.id,
        "name": sweep.name,
        "owner": sweep.owner,
        "search_state": sweep.search and str(sweep.search.state),
        "version": sweep.version,
        "document": sweep.model_dump_json(),
    }
