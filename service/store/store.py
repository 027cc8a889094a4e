"""Every query. Writers never lock a record: a write counts only if nobody else came first."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from pydantic import ValidationError

from replayforge._api_schema.bodies import Page
from replayforge._api_schema.problems import Model, invalid
from replayforge._api_schema.status import CurvePoint, Event, State
from replayforge._service.records import UNDER_WAY, Record, Wish, now
from replayforge._service.store.tables import events, experiments, points

logger = logging.getLogger(__name__)
_IS_VISIBLE = experiments.c.wish.is_distinct_from(Wish.DELETE.value)


class UnknownExperiment(LookupError):
    pass


@dataclass
class History:
    """What is stored in one transaction with a record."""

    events: list[Event] = field(default_factory=list)
    measurements: list[CurvePoint] = field(default_factory=list)
    scores: list[CurvePoint] = field(default_factory=list)  # one per position


def _columns(record: Record) -> dict[str, Any]:
    copies = record.model_dump(mode="json", include={"id", "state", "wish", "version"})
    return copies | {"name": record.spec.name, "record": record.model_dump_json()}


class Store:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._unreadable: set[str] = set()

    def close(self) -> None:
        self._engine.dispose()

    def add(self, record: Record, idempotency_key: str | None = None) -> Record:
        """Returns the earlier record instead, if the key was used for the same spec."""
        digest = hashlib.sha256(record.spec.model_dump_json().encode()).hexdigest()
        row = _columns(record) | {"idempotency_key": idempotency_key, "submitted_digest": digest}
        try:
            with self._engine.begin() as connection:
                connection.execute(experiments.insert(), row)
        except sa.exc.IntegrityError:
            if idempotency_key is None:
                raise
            rows = self._rows(experiments.select().filter_by(idempotency_key=idempotency_key))
            if not rows:  # deleted just now
                return self.add(record, idempotency_key)
            [earlier] = rows
            if earlier.submitted_digest != digest:
                raise invalid("Idempotency-Key", "was already used for another spec") from None
            return Record.model_validate_json(earlier.record)
        return record

    def get(self, experiment_id: str) -> Record:
        query = experiments.select().filter_by(id=experiment_id).where(_IS_VISIBLE)
        rows = self._rows(query) if experiment_id.isalnum() else []
        if not rows:
            raise UnknownExperiment(f"there is no experiment with the id {experiment_id!r}")
        return Record.model_validate_json(rows[0].record)

    def save(self, record: Record, history: History | None = None) -> bool:
        """False, with nothing written, if the record has changed since it was read."""
        saved = record.model_copy(update={"version": record.version + 1, "updated_at": now()})
        unchanged = experiments.update().filter_by(id=record.id, version=record.version)
        if record.wish == Wish.DELETE:  # callers see it as gone, though its workers may linger
            unchanged = unchanged.values(idempotency_key=None)
        with self._engine.begin() as connection:
            if not connection.execute(unchanged.values(_columns(saved))).rowcount:
                return False
            if history:
                _append(connection, record.id, history)
        record.version, record.updated_at = saved.version, saved.updated_at
        return True

    def change(self, experiment_id: str, edit: Callable[[Record], None]) -> Record:
        while True:
            record = self.get(experiment_id)
            before = record.model_copy(deep=True)
            edit(record)
            if record == before or self.save(record):
                return record

    def remove(self, experiment_id: str) -> None:
        with self._engine.begin() as connection:
            for table in (points, events):
                connection.execute(table.delete().filter_by(experiment_id=experiment_id))
            connection.execute(experiments.delete().filter_by(id=experiment_id))

    def unsettled(self) -> list[Record]:
        """The records that need a reconciler, longest queued first."""
        # Any wish, spelt out so that the index is used.
        needs_work = experiments.c.state.in_(UNDER_WAY) | experiments.c.wish.in_(list(Wish))
        records = self._readable(self._rows(experiments.select().where(needs_work)))
        return sorted(records, key=lambda record: record.queued_at)

    def count_by_state(self) -> dict[str, int]:
        query = sa.select(experiments.c.state, sa.func.count()).where(_IS_VISIBLE)
        return dict(self._rows(query.group_by(experiments.c.state)))

    def newest(
        self, states: Sequence[State], name: str | None, cursor: int | None, limit: int
    ) -> Page[Record]:
        query = experiments.select().where(_IS_VISIBLE).order_by(experiments.c.serial.desc())
        if states:
            query = query.where(experiments.c.state.in_(states))
        if name is not None:
            query = query.filter_by(name=name)
        if cursor is not None:
            query = query.where(experiments.c.serial < cursor)
        rows, next_cursor = self._page(query, limit)
        return Page(items=self._readable(rows), next_cursor=next_cursor)

    def points(self, experiment_id: str, cursor: int | None, limit: int) -> Page[CurvePoint]:
        return self._history(points, CurvePoint, experiment_id, cursor, limit)

    def events(self, experiment_id: str, cursor: int | None, limit: int) -> Page[Event]:
        return self._history(events, Event, experiment_id, cursor, limit)

    def _history(
        self, table: sa.Table, model: type[Model], owner_id: str, cursor: int | None, limit: int
    ) -> Page[Model]:
        query = table.select().filter_by(experiment_id=owner_id).order_by(table.c.serial)
        rows, next_cursor = self._page(query.where(table.c.serial > (cursor or 0)), limit)
        items = [model.model_validate_json(row.document) for row in rows]
        return Page(items=items, next_cursor=next_cursor)

    def _page(self, query: Any, limit: int) -> tuple[Sequence[Any], str | None]:
        rows = self._rows(query.limit(limit + 1))
        return rows[:limit], str(rows[limit - 1].serial) if len(rows) > limit else None

    def _rows(self, query: sa.Executable) -> Sequence[Any]:
        with self._engine.connect() as connection:
            return connection.execute(query).all()

    def _readable(self, rows: Sequence[Any]) -> list[Record]:
        records = []
        for row in rows:
            try:
                records.append(Record.model_validate_json(row.record))
            except ValidationError as error:
                if row.id not in self._unreadable:
                    logger.error("Skipping the unreadable record %s: %s", row.id, error)
                self._unreadable.add(row.id)
        return records


def _append(connection: sa.Connection, experiment_id: str, history: History) -> None:
    for event in history.events:
        row = {"experiment_id": experiment_id, "document": event.model_dump_json()}
        connection.execute(events.insert(), row)
    for is_score, curve in ((False, history.measurements), (True, history.scores)):
        for point in curve:
            place = point.model_dump(include={"env_steps", "updates"})
            place |= {"experiment_id": experiment_id, "is_score": is_score}
            if is_score:
                connection.execute(points.delete().filter_by(**place))
            connection.execute(points.insert(), place | {"document": point.model_dump_json()})
