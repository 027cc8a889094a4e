"""The queries on experiments. Writes use optimistic locking, on the record's `version`."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, ValidationError

from replayforge.api_schema.parsing.problems import InvalidInput, Model, invalid
from replayforge.api_schema.payloads import Page
from replayforge.api_schema.references import (
    SOURCE_FIELD,
    References,
    references_of,
    with_references,
)
from replayforge.api_schema.sections import InitialWeightsSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import CurvePoint, Event, State
from replayforge.service.lifecycle.records import (
    UNDER_WAY,
    History,
    Record,
    RequestedAction,
    now,
)
from replayforge.service.store.code import code_in_use
from replayforge.service.store.controller_lock import ControllerLock
from replayforge.service.store.curves import append_points
from replayforge.service.store.datasets import DatasetStore
from replayforge.service.store.queries import (
    EXPERIMENT_IS_VISIBLE,
    Filter,
    acquire_lock,
    newest_page,
    page_of,
    rows_of,
)
from replayforge.service.store.references import (
    HasCheckpoint,
    check_references,
    needs_reference_check,
    resolve,
    started_from,
)
from replayforge.service.store.rows import experiment_row
from replayforge.service.store.sweeps import SweepStore, cancel_search
from replayforge.service.store.tables import events, experiments, installation, points, sweeps
from replayforge.service.store.tokens import TokenStore

logger = logging.getLogger(__name__)
_Ending = Literal[RequestedAction.CANCEL, RequestedAction.DELETE]

# Built once: building a statement takes longer than running it, and a sweep runs a thousand.
_ID: sa.BindParameter[str] = sa.bindparam("where_id")
_UPDATE = experiments.update().filter_by(id=_ID)
_UPDATE_IF_UNCHANGED = _UPDATE.filter_by(version=sa.bindparam("where_version"))
_REMOVE = (
    points.delete().filter_by(experiment_id=_ID),
    events.delete().filter_by(experiment_id=_ID),
    experiments.delete().filter_by(id=_ID),
)


class UnknownExperiment(LookupError):
    pass


class _Queued(BaseModel):
    queued_at: datetime


@lru_cache(maxsize=4096)
def _parse_queued(text: str) -> Record:
    """Every pass reads the whole queue, which a sweep makes long and which seldom changes."""
    return Record.model_validate_json(text)


class Store:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self.datasets = DatasetStore(engine)
        self.sweeps = SweepStore(engine, self._fence)
        self.tokens = TokenStore(engine)
        self._unreadable: set[str] = set()
        self._controller_lock: ControllerLock | None = None

    def acquire_controller_lock(self) -> None:
        """Makes this the store's one controller until `close`, or raises `StoreBusy`."""
        self._controller_lock = ControllerLock(self._engine)

    def confirm_controller_lock(self) -> None:
        """Raises unless this controller still holds the lock. If it is lost, `save` raises too."""
        if self._controller_lock:
            self._controller_lock.confirm()

    def _fence(self, connection: sa.Connection) -> None:
        if self._controller_lock:
            self._controller_lock.fence(connection)

    def close(self) -> None:
        if self._controller_lock:
            self._controller_lock.release()
        self._engine.dispose()

    def add(
        self,
        record: Record,
        idempotency_key: str | None = None,
        references: References | None = None,
    ) -> Record:
        """Resolves the references to ids. A repeated key gives the record that it first made."""
        references = references or references_of(record.spec)
        # The digest covers names as given, since what they refer to may change before a repeat.
        submitted = record.spec.model_dump_json() + (json.dumps(references) if references else "")
        if record.spec.initial_weights and record.submitted_spec:  # the spec follows its source
            submitted = json.dumps(record.submitted_spec, sort_keys=True)
        digest = hashlib.sha256(submitted.encode()).hexdigest()
        with self._engine.begin() as connection:
            acquire_lock(connection, "references")
            repeats = experiments.select().filter_by(idempotency_key=idempotency_key)
            if idempotency_key is not None and (earlier := connection.execute(repeats).first()):
                if earlier.submitted_digest != digest:
                    raise invalid("Idempotency-Key", "was already used for another spec")
                return Record.model_validate_json(earlier.record)
            record.spec = with_references(record.spec, resolve(connection, references))
            keys = {"idempotency_key": idempotency_key, "submitted_digest": digest}
            connection.execute(experiments.insert(), experiment_row(record) | keys)
        return record

    def resolve(self, references: References) -> References:
        with self._engine.connect() as connection:
            return resolve(connection, references)

    def installation_id(self) -> str:
        return rows_of(self._engine, installation.select())[0].id

    def code_in_use(self) -> set[str]:
        return code_in_use(self._engine)

    def started_from(self, weights: InitialWeightsSpec) -> list[str]:
        return started_from(self._engine, weights)

    def find(self, reference: str) -> Record | None:
        """The experiment with this id or unique name."""
        try:
            return self.get(self.resolve({SOURCE_FIELD: reference})[SOURCE_FIELD])
        except (InvalidInput, UnknownExperiment):
            return None

    def find_spec(self, reference: str) -> ExperimentSpec | None:
        return record.spec if (record := self.find(reference)) else None

    def get(self, experiment_id: str) -> Record:
        query = experiments.select().filter_by(id=experiment_id).where(EXPERIMENT_IS_VISIBLE)
        rows = rows_of(self._engine, query) if experiment_id.isalnum() else []
        if not rows:
            raise UnknownExperiment(f"there is no experiment with the id {experiment_id!r}")
        return Record.model_validate_json(rows[0].record)

    def save(
        self,
        record: Record,
        history: History | None = None,
        check: Callable[[sa.Connection], object] | None = None,
    ) -> bool:
        """False, with nothing written, if the record has changed since it was read.

        `check` may refuse the write by raising. It runs under the `references` lock.
        """
        saved = record.model_copy(update={"version": record.version + 1, "updated_at": now()})
        values = experiment_row(saved) | {
            "where_id": record.id,
            "where_version": record.version,
        }
        if record.requested_action == RequestedAction.DELETE:
            values["idempotency_key"] = None  # free at once, though the workers may linger
        with self._engine.begin() as connection:
            if check:
                acquire_lock(connection, "references")
                check(connection)
            if not connection.execute(_UPDATE_IF_UNCHANGED, values).rowcount:
                return False
            self._fence(connection)
            if history and _append_history(connection, record.id, history):
                saved.curves_revision += 1
                revised = {"where_id": record.id, "record": saved.model_dump_json()}
                connection.execute(_UPDATE, revised)
        record.version, record.updated_at = saved.version, saved.updated_at
        record.curves_revision = saved.curves_revision
        return True

    def change(
        self,
        experiment_id: str,
        edit: Callable[[Record], Record | None],
        has_checkpoint: HasCheckpoint = lambda _: False,
        event: Event | None = None,
    ) -> Record:
        """Saves an edit, retrying on a conflict. `edit` changes the record or returns a new one.
        If that changes anything, the event is saved with it.

        Refuses to resume a run whose datasets or initial weights are gone, and to delete a run
        whose weights another still needs.
        """
        while True:
            record = self.get(experiment_id)
            before = record.model_copy(deep=True)
            record = edit(record) or record
            check = None
            if needs_reference_check(before, record):
                check = partial(check_references, records=[record], has_checkpoint=has_checkpoint)
            if record == before or self.save(record, History([event] if event else []), check):
                return record

    def request_for_all(self, ids: Sequence[str], action: _Ending) -> None:
        """Records the action for all of these experiments, in one transaction."""
        with self._engine.begin() as connection:
            acquire_lock(connection, "references")
            self._request(connection, experiments.c.id.in_(ids), action)

    def cancel_sweep(self, sweep_id: str, event: Event) -> None:
        """In one transaction, so that a search adds no trial meanwhile."""
        with self._engine.begin() as connection:
            acquire_lock(connection, "references")
            cancel_search(connection, sweep_id)
            members = experiments.c.sweep_id == sweep_id
            if cancelled := self._request(connection, members, RequestedAction.CANCEL):
                connection.execute(events.insert(), [_event_row(x.id, event) for x in cancelled])

    def delete_sweep(self, sweep_id: str, has_checkpoint: HasCheckpoint) -> None:
        """Deletes the sweep with all of its experiments, or raises `InUse`."""
        with self._engine.begin() as connection:
            acquire_lock(connection, "references")
            connection.execute(sweeps.delete().filter_by(id=sweep_id))
            members = experiments.c.sweep_id == sweep_id
            self._request(connection, members, RequestedAction.DELETE, has_checkpoint)

    def _request(
        self,
        connection: sa.Connection,
        condition: sa.ColumnElement[bool],
        action: _Ending,
        has_checkpoint: HasCheckpoint = lambda _: False,
    ) -> list[Record]:
        """Returns the experiments for which the request is news."""
        query = experiments.select().where(condition, EXPERIMENT_IS_VISIBLE).with_for_update()
        records = [Record.model_validate_json(x.record) for x in connection.execute(query).all()]
        changed = [record for record in records if record.request(action)]
        for record in changed:
            record.version, record.updated_at = record.version + 1, now()
        if action == RequestedAction.DELETE:
            check_references(connection, changed, has_checkpoint)
        if changed:
            connection.execute(_UPDATE, [experiment_row(x) | {"where_id": x.id} for x in changed])
            self._fence(connection)
        return changed

    def remove(self, experiment_id: str) -> None:
        with self._engine.begin() as connection:
            for statement in _REMOVE:
                connection.execute(statement, {"where_id": experiment_id})

    def unsettled(self) -> list[Record]:
        """The records that need a reconciler, longest queued first."""
        # IN, since the database would not use the index for IS NOT NULL.
        has_request = experiments.c.requested_action.in_(list(RequestedAction))
        needs_work = experiments.c.state.in_(UNDER_WAY) | has_request
        records = self._readable(rows_of(self._engine, experiments.select().where(needs_work)))
        return sorted(records, key=lambda record: record.queued_at)

    def count_by_state(self) -> dict[str, int]:
        """Counts all rows and subtracts those being deleted, so that the indexes suffice."""
        state, count = experiments.c.state, sa.func.count()
        deleted = (
            sa.select(state, -count)
            .filter_by(requested_action=RequestedAction.DELETE.value)
            .group_by(state)
        )
        query = sa.union_all(sa.select(state, count).group_by(state), deleted)
        counts: Counter[str] = Counter()
        for name, change in rows_of(self._engine, query):
            counts[name] += change
        return dict(+counts)

    def newest(
        self, states: Sequence[State], only: Filter, cursor: int | None, limit: int
    ) -> Page[Record]:
        query = experiments.select().where(EXPERIMENT_IS_VISIBLE)
        if states:
            query = query.where(experiments.c.state.in_(states))
        rows, next_cursor = newest_page(self._engine, query, only, cursor, limit)
        return Page(items=self._readable(rows), next_cursor=next_cursor)

    def queued_since(self) -> datetime | None:
        """When the oldest queued run was queued. No spec is parsed, so a long queue is cheap."""
        query = sa.select(experiments.c.record).filter_by(state=State.QUEUED)
        rows = rows_of(self._engine, query.where(EXPERIMENT_IS_VISIBLE))
        return min((_Queued.model_validate_json(x.record).queued_at for x in rows), default=None)

    def points(
        self, experiment_id: str, cursor: int | None, limit: int, is_score: bool | None = None
    ) -> Page[CurvePoint]:
        query = points.select().filter_by(experiment_id=experiment_id)
        query = query if is_score is None else query.filter_by(is_score=is_score)
        return self._history(query, CurvePoint, cursor, limit)

    def events(self, experiment_id: str, cursor: int | None, limit: int) -> Page[Event]:
        query = events.select().filter_by(experiment_id=experiment_id)
        return self._history(query, Event, cursor, limit)

    def _history(
        self, query: sa.Select[Any], model: type[Model], cursor: int | None, limit: int
    ) -> Page[Model]:
        serial = query.selected_columns.serial
        query = query.where(serial > (cursor or 0)).order_by(serial)
        rows, next_cursor = page_of(self._engine, query, limit)
        items = [model.model_validate_json(row.document) for row in rows]
        return Page(items=items, next_cursor=next_cursor)

    def _readable(self, rows: Sequence[Any]) -> list[Record]:
        records = []
        for row in rows:
            try:
                if (
                    row.state == State.QUEUED
                ):  # a shallow copy of a cached record: do not edit parts
                    records.append(_parse_queued(row.record).model_copy())
                else:
                    records.append(Record.model_validate_json(row.record))
            except ValidationError as error:
                if row.id not in self._unreadable:
                    logger.error("Skipping the unreadable record %s: %s", row.id, error)
                self._unreadable.add(row.id)
        return records


def _event_row(experiment_id: str, event: Event) -> dict[str, str]:
    return {"experiment_id": experiment_id, "document": event.model_dump_json()}


def _append_history(connection: sa.Connection, experiment_id: str, history: History) -> int:
    """Returns how many stored points the new ones replaced."""
    for event in history.events:
        connection.execute(events.insert(), _event_row(experiment_id, event))
    deleted = append_points(connection, experiment_id, history.measurements, is_score=False)
    return deleted + append_points(connection, experiment_id, history.scores, is_score=True)
