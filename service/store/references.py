"""Which experiment needs which dataset.

Whoever adds a need, or removes what may be needed, first takes the turn `references`.
"""

from contextlib import suppress

import sqlalchemy as sa
from pydantic import ValidationError

from replayforge._api_schema.problems import Fault, InvalidInput
from replayforge._api_schema.references import References
from replayforge._api_schema.status import State
from replayforge._service.records import UNDER_WAY, Record, Wish
from replayforge._service.store.queries import DATASET_IS_VISIBLE, EXPERIMENT_IS_VISIBLE
from replayforge._service.store.tables import datasets, experiments

_NEEDY = (*UNDER_WAY, State.SUSPENDED)
_MOST_NAMED = 10


class InUse(Exception):
    def __init__(self, subject: str, users: list[Record]) -> None:
        named = [f"{user.spec.name} ({user.id}, {user.state})" for user in users[:_MOST_NAMED]]
        more = f", and {len(users) - _MOST_NAMED} more" if len(users) > _MOST_NAMED else ""
        super().__init__(
            f"{subject} is needed by {', '.join(named)}{more}; cancel or delete those first"
        )


def has_needs(record: Record) -> bool:
    return record.state in _NEEDY or record.wish == Wish.RESTART


def users_of(connection: sa.Connection, needed_id: str) -> list[Record]:
    """The experiments that have needs, and whose records mention the id anywhere."""
    is_needy = experiments.c.state.in_(_NEEDY) | (experiments.c.wish == Wish.RESTART.value)
    query = sa.select(experiments.c.record).order_by(experiments.c.serial)
    mentions = experiments.c.record.contains(needed_id)
    users = []
    for text in connection.scalars(query.where(EXPERIMENT_IS_VISIBLE, is_needy, mentions)).all():
        with suppress(ValidationError):  # an unreadable record never runs
            users.append(Record.model_validate_json(text))
    return users


def resolve(connection: sa.Connection, references: References) -> References:
    """From ids or unique names to ids. Raises `InvalidInput`."""
    ids, faults = {}, []
    for field, text in references.items():
        query = sa.select(datasets.c.id).where(DATASET_IS_VISIBLE).limit(_MOST_NAMED)
        found = []
        if "\0" not in text:  # PostgreSQL's text has none
            found = list(connection.scalars(query.where(datasets.c.id == text)))
            found = found or list(connection.scalars(query.where(datasets.c.name == text)))
        if len(found) == 1:
            ids[field] = found[0]
        elif found:
            message = f"several datasets are named {text!r}; use an id: {', '.join(found)}"
            faults.append(Fault(field=field, message=message))
        else:
            message = f"no dataset has the id or the name {text[:128]!r}"
            faults.append(Fault(field=field, message=message))
    if faults:
        raise InvalidInput(faults)
    return ids
