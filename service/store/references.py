"""Which experiment needs which dataset, or the weights of which other experiment.

Whoever adds a need, or removes what may be needed, first takes the turn `references`.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import sqlalchemy as sa
from pydantic import ValidationError

from replayforge.api_schema.base import composed
from replayforge.api_schema.parsing.problems import Fault, InvalidInput
from replayforge.api_schema.references import SOURCE_FIELD, References, references_of
from replayforge.api_schema.status import State
from replayforge.service.lifecycle.records import UNDER_WAY, Record, RequestedAction
from replayforge.service.store.queries import DATASET_IS_VISIBLE, EXPERIMENT_IS_VISIBLE
from replayforge.service.store.tables import datasets, experiments

HasCheckpoint = Callable[[Record], bool]  # one that has needs no initial weights any more
_NEEDY = (*UNDER_WAY, State.SUSPENDED)
MOST_NAMED = 10  # in one message


class InUse(Exception):
    def __init__(self, subject: str, users: list[Record]) -> None:
        named = [f"{user.spec.name} ({user.id}, {user.state})" for user in users[:MOST_NAMED]]
        more = f", and {len(users) - MOST_NAMED} more" if len(users) > MOST_NAMED else ""
        super().__init__(
            f"{subject} is needed by {', '.join(named)}{more}; cancel or delete those first"
        )


def is_guarded(before: Record, after: Record) -> bool:
    """Whether the change adds needs, or removes an experiment."""
    return after.wish == RequestedAction.DELETE or (_has_needs(after) and not _has_needs(before))


def guard(
    connection: sa.Connection, records: Sequence[Record], has_checkpoint: HasCheckpoint
) -> None:
    """Raises if such changes would leave an experiment without what it needs."""
    if deleted := {record.id for record in records if record.wish == RequestedAction.DELETE}:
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
    borrows = experiments.c.record.contains('"initial_weights":{')
    users: dict[str, list[Record]] = {}
    for user in _needy(connection, borrows & experiments.c.id.not_in(deleted)):
        source = references_of(user.spec).get(SOURCE_FIELD, "")
        if source in deleted and not has_checkpoint(user):
            users.setdefault(source, []).append(user)
    if users:
        source = next(iter(users))
        raise InUse(f"experiment {source}", users[source])


def _has_needs(record: Record) -> bool:
    return record.state in _NEEDY or record.wish == RequestedAction.RESTART


def users_of(connection: sa.Connection, needed_id: str) -> list[Record]:
    """The experiments that have needs, and whose specs refer to the id."""
    users = _needy(connection, experiments.c.record.contains(needed_id))
    return [user for user in users if needed_id in references_of(user.spec).values()]


def _needy(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[Record]:
    is_needy = experiments.c.state.in_(_NEEDY) | (
        experiments.c.wish == RequestedAction.RESTART.value
    )
    query = sa.select(experiments.c.record).order_by(experiments.c.serial)
    records = []
    for text in connection.scalars(query.where(EXPERIMENT_IS_VISIBLE, is_needy, condition)).all():
        with suppress(ValidationError):  # an unreadable record never runs
            records.append(Record.model_validate_json(text))
    return records


def resolve(
    connection: sa.Connection, references: References, accepts_names: bool = True
) -> References:
    """From ids or unique names to ids. Raises `InvalidInput`."""
    ids, faults = {}, []
    for field, text in references.items():
        kind, table, is_visible = (
            ("experiment", experiments, EXPERIMENT_IS_VISIBLE)
            if field == SOURCE_FIELD
            else ("dataset", datasets, DATASET_IS_VISIBLE)
        )
        query = sa.select(table.c.id).where(is_visible).order_by(table.c.serial.desc())
        found: list[str] = []
        if "\0" not in text:  # PostgreSQL's text has none
            for column in ("id", "name") if accepts_names else ("id",):
                matches = query.where(table.c[column] == composed(text)).limit(MOST_NAMED)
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
