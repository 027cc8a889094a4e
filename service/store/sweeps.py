"""The queries on sweeps. A sweep and its new experiments are stored as one, or not at all."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from replayforge.api_schema.parsing.problems import invalid
from replayforge.api_schema.payloads import Page
from replayforge.api_schema.references import References, with_references
from replayforge.api_schema.search import PRUNED, Stage
from replayforge.api_schema.status import State
from replayforge.api_schema.sweeps import Sweep, SweepEntry
from replayforge.service.lifecycle.records import ACTIVE, ENDED, UNDER_WAY, Record
from replayforge.service.lifecycle.sweep_records import Member, SweepRecord
from replayforge.service.store.queries import Filter, acquire_lock, newest_page, rows_of
from replayforge.service.store.references import SEARCH_IS_OPEN, resolve
from replayforge.service.store.rows import experiment_row, sweep_row
from replayforge.service.store.tables import experiments, points, sweeps

_IS_MEMBER = experiments.c.sweep_id == sweeps.c.id


def _any_is(*states: State) -> sa.Exists:
    return sa.exists().where(_IS_MEMBER, experiments.c.state.in_(states))


# A sweep's state, in SQL so that a list can be filtered by it.
_STATE = sa.case(
    (_any_is(*ACTIVE), State.RUNNING.value),
    (_any_is(State.QUEUED) & _any_is(State.SUSPENDED, *ENDED), State.RUNNING.value),
    (_any_is(State.QUEUED), State.QUEUED.value),
    (sweeps.c.search_state.is_not(None), sweeps.c.search_state),
    *(
        (_any_is(state), state.value)
        for state in (State.SUSPENDED, State.CANCELLED, State.FAILED, State.SUCCEEDED)
    ),
    else_=State.CANCELLED.value,
)
_WITH_STATE = sa.select(sweeps, _STATE.label("state"))
_LATEST_EVALUATION = (
    sa.select(sa.func.max(points.c.serial))
    .where(points.c.experiment_id == experiments.c.id, points.c.is_score)
    .scalar_subquery()
)
_OPEN_SEARCHES = (
    sa.select(sweeps.c.id, sweeps.c.version, experiments.c.id, experiments.c.state)
    .add_columns(_LATEST_EVALUATION)
    .outerjoin_from(
        sweeps, experiments, _IS_MEMBER & experiments.c.state.in_([*UNDER_WAY, State.SUSPENDED])
    )
    .where(SEARCH_IS_OPEN)
)


class UnknownSweep(LookupError):
    pass


class SweepStore:
    """`fence` refuses a transaction of a controller that has lost its lock."""

    def __init__(self, engine: sa.Engine, fence: Callable[[sa.Connection], None]) -> None:
        self._engine, self._fence = engine, fence

    def add(
        self,
        sweep: SweepRecord,
        members: Sequence[tuple[Record, References]],
        idempotency_key: str | None,
        digest: str,
    ) -> SweepRecord:
        """Resolves the references to ids. A repeated key gives the sweep that it first made."""
        with self._engine.begin() as connection:
            acquire_lock(connection, "references")
            repeats = sweeps.select().filter_by(idempotency_key=idempotency_key)
            if idempotency_key is not None and (earlier := connection.execute(repeats).first()):
                if earlier.submitted_digest != digest:
                    raise invalid("Idempotency-Key", "was already used for another sweep")
                return SweepRecord.model_validate_json(earlier.document)
            for record, references in members:
                record.spec = with_references(record.spec, resolve(connection, references))
            for field, ids in sweep.search.ids.items() if sweep.search else ():
                ids |= {name: resolve(connection, {field: name})[field] for name in ids}
            _insert(connection, [record for record, _ in members])
            keys = {"idempotency_key": idempotency_key, "submitted_digest": digest}
            connection.execute(sweeps.insert(), sweep_row(sweep) | keys)
        return sweep

    def save(self, sweep: SweepRecord, new: Sequence[Record] = ()) -> bool:
        """False, with nothing written, if the sweep has changed or gone since it was read."""
        with self._engine.begin() as connection:
            acquire_lock(connection, "references")
            if not _update(connection, sweep):
                return False
            self._fence(connection)
            _insert(connection, new)
        return True

    def get(self, sweep_id: str) -> SweepRecord:
        return SweepRecord.model_validate_json(self._row(sweeps.select(), sweep_id).document)

    def describe(self, sweep_id: str) -> Sweep:
        """The state is read first, so one that has ended comes with the final scores."""
        row = self._row(_WITH_STATE, sweep_id)
        sweep = SweepRecord.model_validate_json(row.document)
        return sweep.public(State(row.state), self.members(sweep.id, sweep.experiments))

    def members(self, sweep_id: str, ids: Iterable[str]) -> dict[str, Record]:
        """Those of these experiments that have not been deleted."""
        query = experiments.select().filter_by(sweep_id=sweep_id).where(experiments.c.id.in_(ids))
        return {x.id: Record.model_validate_json(x.record) for x in rows_of(self._engine, query)}

    def ids(self, only: Filter, limit: int) -> list[str]:
        """Newest first."""
        query = sa.select(*sweeps.c["serial", "id", "name", "owner"])
        return [row.id for row in newest_page(self._engine, query, only, None, limit)[0]]

    def newest(
        self, states: Sequence[State], only: Filter, cursor: int | None, limit: int
    ) -> Page[SweepEntry]:
        """Parses no experiment's record, so a page of large sweeps is quick."""
        query = _WITH_STATE.where(_STATE.in_(states)) if states else _WITH_STATE
        rows, next_cursor = newest_page(self._engine, query, only, cursor, limit)
        page = {row.id: SweepRecord.model_validate_json(row.document) for row in rows}
        columns = "sweep_id", "id", "state", "is_pruned", "final_return", "final_score"
        brief = sa.select(*experiments.c[columns]).where(experiments.c.sweep_id.in_(page))
        members: defaultdict[str, dict[str, Member]] = defaultdict(dict)
        for sweep_id, id_, state, is_pruned, mean_return, score in rows_of(self._engine, brief):
            score = mean_return if page[sweep_id].metric == "return" else score
            members[sweep_id][id_] = Member(PRUNED if is_pruned else state, score)
        items = [page[row.id].entry(State(row.state), members[row.id]) for row in rows]
        return Page(items=items, next_cursor=next_cursor)

    def open_searches(self) -> dict[str, set[Hashable]]:
        """By id, a mark that changes whenever the search may have something to decide."""
        marks: defaultdict[str, set[Hashable]] = defaultdict(set)
        for sweep_id, *mark in rows_of(self._engine, _OPEN_SEARCHES):
            marks[sweep_id].add(tuple(mark))
        return dict(marks)

    def _row(self, query: sa.Select[Any], sweep_id: str) -> Any:
        rows = rows_of(self._engine, query.filter_by(id=sweep_id)) if sweep_id.isalnum() else []
        if not rows:
            raise UnknownSweep(f"there is no sweep with the id {sweep_id!r}")
        return rows[0]


def cancel_search(connection: sa.Connection, sweep_id: str) -> None:
    """Ends the sweep's search, if it has one that goes on. Needs the `references` lock."""
    if document := connection.scalar(sa.select(sweeps.c.document).filter_by(id=sweep_id)):
        sweep = SweepRecord.model_validate_json(document)
        if sweep.search and sweep.search.stage != Stage.ENDED:
            sweep.search.end(State.CANCELLED, "Cancelled on request.")
            _update(connection, sweep)


def _update(connection: sa.Connection, sweep: SweepRecord) -> bool:
    row = sweep_row(sweep.model_copy(update={"version": sweep.version + 1}))
    unchanged = sweeps.update().filter_by(id=sweep.id, version=sweep.version)
    return bool(connection.execute(unchanged.values(row)).rowcount)


def _insert(connection: sa.Connection, records: Sequence[Record]) -> None:
    if rows := [experiment_row(record) | {"submitted_digest": ""} for record in records]:
        connection.execute(experiments.insert(), rows)
