"""What the queries on every table share."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from replayforge.api_schema.base import composed
from replayforge.service.lifecycle.records import RequestedAction
from replayforge.service.store.tables import datasets, experiments, locks

EXPERIMENT_IS_VISIBLE = experiments.c.requested_action.is_distinct_from(
    RequestedAction.DELETE.value
)
DATASET_IS_VISIBLE = datasets.c.erase_at.is_(None)


def acquire_lock(connection: sa.Connection, name: Literal["references", "controller"]) -> int:
    """Holds the lock until the transaction ends, and returns how often it has been acquired.

    Call this first in a transaction.
    """
    connection.execute(locks.update().filter_by(name=name).values(turn=locks.c.turn + 1))
    return connection.execute(sa.select(locks.c.turn).filter_by(name=name)).scalar_one()


def rows_of(engine: sa.Engine, query: sa.Executable) -> Sequence[Any]:
    with engine.connect() as connection:
        return connection.execute(query).all()


def page_of(engine: sa.Engine, query: Any, limit: int) -> tuple[Sequence[Any], str | None]:
    """The rows, and the cursor of the next page."""
    rows = rows_of(engine, query.limit(limit + 1))
    return rows[:limit], str(rows[limit - 1].serial) if len(rows) > limit else None


class Filter(NamedTuple):
    """Which rows a list holds. A field that is None leaves none out."""

    name: str | None = None
    owner: str | None = None
    search: str | None = None  # a part of the name in any case, or the start of the id


def _in_any_case(text: str) -> str:
    """A regular expression. SQLite, and PostgreSQL in the C locale, fold only ASCII letters."""
    cases = (dict.fromkeys((letter, letter.lower(), letter.upper())) for letter in text)
    return "".join(f"(?:{'|'.join(map(re.escape, forms))})" for forms in cases)


def newest_page(
    engine: sa.Engine, query: sa.Select[Any], only: Filter, cursor: int | None, limit: int
) -> tuple[Sequence[Any], str | None]:
    columns = query.selected_columns
    if only.name is not None:
        query = query.where(columns.name == composed(only.name))
    if only.owner is not None:
        query = query.where(columns.owner == only.owner)
    if only.search is not None:
        in_name = columns.name.regexp_match(_in_any_case(composed(only.search)))
        query = query.where(in_name | columns.id.startswith(only.search, autoescape=True))
    if cursor is not None:
        query = query.where(columns.serial < cursor)
    return page_of(engine, query.order_by(columns.serial.desc()), limit)
