"""Which experiment or search needs which dataset, or the weights of which other experiment.

A transaction that adds a dependency, or deletes a possible one, first takes the lock `references`.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import sqlalchemy as sa
from pydantic import ValidationError

from replayforge.api_schema.base import composed
from replayforge.api_schema.parsing.problems import Fault, InvalidInput
from replayforge.api_schema.references import SOURCE_FIELD, References, references_of
from replayforge.api_schema.sections import InitialWeightsSpec
from replayforge.api_schema.status import State
from replayforge.service.lifecycle.records import UNDER_WAY, Record, RequestedAction
from replayforge.service.lifecycle.sweep_records import SweepRecord
from replayforge.service.store.queries import DATASET_IS_VISIBLE, EXPERIMENT_IS_VISIBLE, rows_of
from replayforge.service.store.tables import datasets, experiments, sweeps

HasCheckpoint = Callable[[Record], bool]  # a run with a checkpoint needs no initial weights
_STATES_WITH_DEPENDENCIES = (*UNDER_WAY, State.SUSPENDED)
SEARCH_IS_OPEN = sweeps.c.search_state.in_(_STATES_WITH_DEPENDENCIES)
MAX_LISTED_IDS = 10  # in one error message


class InUse(Exception):
    def __init__(self, subject: str, users: Sequence[Record | SweepRecord]) -> None:
        named = [
            f"{x.spec.name} ({x.id}, {x.state}, of {x.owner})"
            if isinstance(x, Record)
            else f"the search {x.name} ({x.id}, of {x.owner})"
            for x in users[:MAX_LISTED_IDS]
        ]
        more = f", and {len(users) - MAX_LISTED_IDS} more" if len(users) > MAX_LISTED_IDS else ""
        super().__init__(
            f"{subject} is needed by {', '.join(named)}{more}; their owners must cancel them"
        )


def needs_reference_check(before: Record, after: Record) -> bool:
    """Whether the change needs `guard`: it revives a run's dependencies, or deletes the run."""
    return after.requested_action == RequestedAction.DELETE or (
        _has_dependencies(after) and not _has_dependencies(before)
    )


def check_references(
    connection: sa.Connection, records: Sequence[Record], has_checkpoint: HasCheckpoint
) -> None:
    """Raises if saving these records would leave an experiment without what it needs."""
    if deleted := {
        record.id for record in records if record.requested_action == RequestedAction.DELETE
    }:
        _guard_weights(connection, deleted, has_checkpoint)
    for record in records:
        if record.id not in deleted:
            needs = references_of(record.spec)
            if SOURCE_FIELD in needs and has_checkpoint(record):
                del needs[SOURCE_FIELD]
            resolve(connection, needs, accepts_names=False)


def _guard_weights(
    connection: sa.Connection, deleted: set[str], has_checkpoint: HasCheckpoint
) -> None:
    has_initial_weights = experiments.c.record.contains('"initial_weights":{')
    users: dict[str, list[Record | SweepRecord]] = {}
    for sweep in _open_searches(connection, sweeps.c.document.contains(f'"{SOURCE_FIELD}":{{')):
        for source in deleted & sweep.needs:
            users.setdefault(source, []).append(sweep)
    for user in _dependents(connection, has_initial_weights & experiments.c.id.not_in(deleted)):
        source = references_of(user.spec).get(SOURCE_FIELD, "")
        if source in deleted and not has_checkpoint(user):
            users.setdefault(source, []).append(user)
    if users:
        source = next(iter(users))
        raise InUse(f"experiment {source}", users[source])


def _has_dependencies(record: Record) -> bool:
    return (
        record.state in _STATES_WITH_DEPENDENCIES
        or record.requested_action == RequestedAction.RESUME
    )


def users_of(connection: sa.Connection, needed_id: str) -> list[Record | SweepRecord]:
    """The searches and experiments, under way or suspended, whose specs refer to the id."""
    searches = _open_searches(connection, sweeps.c.document.contains(needed_id))
    runs = _dependents(connection, experiments.c.record.contains(needed_id))
    return [
        *(sweep for sweep in searches if needed_id in sweep.needs),
        *(run for run in runs if needed_id in references_of(run.spec).values()),
    ]


def started_from(engine: sa.Engine, weights: InitialWeightsSpec) -> list[str]:
    """The ids of the experiments that may hold a copy of the weights, if those are pinned."""
    if not weights.is_pinned:
        return []
    has_digest = experiments.c.record.contains(f'"sha256":"{weights.sha256}"')
    query = sa.select(experiments.c.id).where(EXPERIMENT_IS_VISIBLE, has_digest)
    return [row.id for row in rows_of(engine, query.order_by(experiments.c.serial))]


def _open_searches(
    connection: sa.Connection, condition: sa.ColumnElement[bool]
) -> list[SweepRecord]:
    query = sa.select(sweeps.c.document).where(SEARCH_IS_OPEN, condition).order_by(sweeps.c.serial)
    return list(map(SweepRecord.model_validate_json, connection.scalars(query)))


def _dependents(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[Record]:
    has_dependencies = experiments.c.state.in_(_STATES_WITH_DEPENDENCIES) | (
        experiments.c.requested_action == RequestedAction.RESUME.value
    )
    query = sa.select(experiments.c.record).order_by(experiments.c.serial)
    records = []
    for text in connection.scalars(
        query.where(EXPERIMENT_IS_VISIBLE, has_dependencies, condition)
    ).all():
        with suppress(ValidationError):  # an unreadable record never runs
            records.append(Record.model_validate_json(text))
    return records


def resolve(
    connection: sa.Connection, references: References, accepts_names: bool = True
) -> References:
    """Turns each id or unique name into an id. Raises `InvalidInput`."""
    ids, faults = {}, []
    for field, text in references.items():
        kind, table, is_visible = (
            ("experiment", experiments, EXPERIMENT_IS_VISIBLE)
            if field == SOURCE_FIELD
            else ("dataset", datasets, DATASET_IS_VISIBLE)
        )
        query = sa.select(table.c.id).where(is_visible).order_by(table.c.serial.desc())
        found: list[str] = []
        if "\0" not in text:  # PostgreSQL refuses NUL in text
            for column in ("id", "name") if accepts_names else ("id",):
                matches = query.where(table.c[column] == composed(text)).limit(MAX_LISTED_IDS)
                found = found or list(connection.scalars(matches))
        if len(found) == 1:
            ids[field] = found[0]
            continue
        if found:
            message = f"several {kind}s are named {text!r}; use an id: {', '.join(found)}"
        elif accepts_names:
            message = f"no {kind} has the id or the name {text[:128]!r}"
        else:
            message = f"{kind} {text} has been deleted"
        faults.append(Fault(field=field, message=message))
    if faults:
        raise InvalidInput(faults)
    return ids
