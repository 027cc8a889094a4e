"""Which snapshots of code the stored experiments and sweeps name."""

import re

import sqlalchemy as sa

from replayforge.api_schema.base import CODE_ID_PATTERN
from replayforge.service.store.tables import experiments, sweeps


def code_in_use(engine: sa.Engine) -> set[str]:
    """Searches the text, which also covers a search's base and a later release's records."""
    with_code = sa.select(experiments.c.record).where(experiments.c.record.contains('"code":'))
    found: set[str] = set()
    with engine.connect() as connection:
        for query in (sa.select(sweeps.c.document), with_code):
            for text in connection.scalars(query.execution_options(yield_per=100)):
                found.update(re.findall(f'"({CODE_ID_PATTERN})"', text))
    return found
