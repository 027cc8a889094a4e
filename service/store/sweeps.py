"""The queries on sweeps. A sweep and its experiments are stored as one, or not at all."""

from collections.abc import Sequence

import sqlalchemy as sa

from replayforge.api_schema.parsing.problems import invalid
from replayforge.api_schema.payloads import Page
from replayforge.api_schema.references import References, with_references
from replayforge.api_schema.sweeps import SweepEntry
from replayforge.service.lifecycle.records import Record
from replayforge.service.lifecycle.sweep_records import SweepRecord
from replayforge.service.store.queries import (
    EXPERIMENT_IS_VISIBLE,
    Filter,
    acquire_lock,
    experiment_row,
    newest_page,
    rows_of,
)
from replayforge.service.store.references import resolve
from replayforge.service.store.tables import experiments, sweeps


class UnknownSweep(LookupError):
    pass


class SweepStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def add(
        self,
        sweep: SweepRecord,
        members: Sequence[tuple[Record, References]],
        idempotency_key: str | None,
        digest: str,
    ) -> SweepRecord:
        """A repeated key with the same digest gives the sweep that it first made."""
        with self._engine.begin() as connection:
            acquire_lock(connection, "references")
            repeats = sweeps.select().filter_by(idempotency_key=idempotency_key)
            if idempotency_key is not None and (earlier := connection.execute(repeats).first()):
                if earlier.submitted_digest != digest:
                    raise invalid("Idempotency-Key", "was already used for another sweep")
                return SweepRecord.model_validate_json(earlier.document)
            for record, references in members:
                record.spec = with_references(record.spec, resolve(connection, references))
            rows = [dict(experiment_row(r)) | {"submitted_digest": digest} for r, _ in members]
            connection.execute(experiments.insert(), rows)
            row = {
                "id": sweep.id,
                "name": sweep.name,
                "owner": sweep.owner,
                "document": sweep.model_dump_json(),
            }
            keys = {"idempotency_key": idempotency_key, "submitted_digest": digest}
            connection.execute(sweeps.insert(), row | keys)
        return sweep

    def get(self, sweep_id: str) -> SweepRecord:
        query = sweeps.select().filter_by(id=sweep_id)
        rows = rows_of(self._engine, query) if sweep_id.isalnum() else []
        if not rows:
            raise UnknownSweep(f"there is no sweep with the id {sweep_id!r}")
        return SweepRecord.model_validate_json(rows[0].document)

    def members(self, sweep: SweepRecord) -> dict[str, Record]:
        is_member = experiments.c.id.in_(sweep.experiments)
        rows = rows_of(self._engine, experiments.select().where(is_member, EXPERIMENT_IS_VISIBLE))
        return {row.id: Record.model_validate_json(row.record) for row in rows}

    def newest(self, only: Filter, cursor: int | None, limit: int) -> Page[SweepEntry]:
        rows, next_cursor = newest_page(self._engine, sweeps.select(), only, cursor, limit)
        items = [SweepEntry.model_validate_json(row.document) for row in rows]
        return Page(items=items, next_cursor=next_cursor)

    def remove(self, sweep_id: str) -> None:
        with self._engine.begin() as connection:
            connection.execute(sweeps.delete().filter_by(id=sweep_id))
