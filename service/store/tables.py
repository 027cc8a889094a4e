"""The SQL schema. Every change to it needs a migration."""

import sqlalchemy as sa

from replayforge.api_schema.tokens import ADMIN

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)


def _owner() -> sa.Column[str]:
    return sa.Column("owner", sa.String(128), nullable=False, server_default=ADMIN)


def _serial() -> sa.Column[int]:
    """Orders the rows, and serves as the cursor of a list."""
    return sa.Column("serial", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


experiments = sa.Table(
    "experiments",
    metadata,
    _serial(),
    sa.Column("id", sa.String(32), nullable=False, unique=True),
    sa.Column("idempotency_key", sa.String(255), unique=True),
    sa.Column("submitted_digest", sa.String(64), nullable=False),
    sa.Column("record", sa.Text, nullable=False),
    # Copies of fields of the record, to query by.
    sa.Column("name", sa.String(128), nullable=False, index=True),
    _owner(),
    sa.Column("state", sa.String(16), nullable=False, index=True),
    sa.Column("requested_action", sa.String(16), index=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("sweep_id", sa.String(32)),  # null once the experiment is being deleted
    sa.Column("is_pruned", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("final_return", sa.Double),
    sa.Column("final_score", sa.Double),  # by the experiment's own `evaluation.metric`
    sa.Index("ix_experiments_sweep_id", "sweep_id", "state"),
)

points = sa.Table(
    "points",
    metadata,
    _serial(),
    sa.Column("experiment_id", sa.String(32), nullable=False, index=True),
    sa.Column("is_score", sa.Boolean, nullable=False),
    sa.Column("env_steps", sa.BigInteger, nullable=False),
    sa.Column("updates", sa.BigInteger, nullable=False),
    sa.Column("document", sa.Text, nullable=False),
)

events = sa.Table(
    "events",
    metadata,
    _serial(),
    sa.Column("experiment_id", sa.String(32), nullable=False, index=True),
    sa.Column("document", sa.Text, nullable=False),
)

datasets = sa.Table(
    "datasets",
    metadata,
    _serial(),
    sa.Column("id", sa.String(32), nullable=False, unique=True),
    sa.Column("name", sa.String(128), index=True),
    _owner(),
    sa.Column("document", sa.Text),
    # Set while a dataset is uploaded or deleted, which hides it. From this time on it is erased.
    sa.Column("erase_at", sa.BigInteger),
)

sweeps = sa.Table(
    "sweeps",
    metadata,
    _serial(),
    sa.Column("id", sa.String(32), nullable=False, unique=True),
    sa.Column("idempotency_key", sa.String(255), unique=True),
    sa.Column("submitted_digest", sa.String(64), nullable=False),
    sa.Column("name", sa.String(128), nullable=False, index=True),
    _owner(),
    sa.Column("document", sa.Text, nullable=False),
    sa.Column("search_state", sa.String(16), index=True),  # null for a grid
    sa.Column("version", sa.BigInteger, nullable=False, server_default="0"),
)

tokens = sa.Table(
    "tokens",
    metadata,
    _serial(),
    sa.Column("name", sa.String(128), nullable=False, unique=True),
    sa.Column("digest", sa.String(64), nullable=False, unique=True),  # of the secret
    sa.Column("document", sa.Text, nullable=False),
)

# One row for each lock. `turn` counts how often it was acquired.
locks = sa.Table(
    "locks",
    metadata,
    sa.Column("name", sa.String(16), primary_key=True),
    sa.Column("turn", sa.BigInteger, nullable=False),
)

# One row. Its random id tells this database from others that share the artifacts.
installation = sa.Table("installation", metadata, sa.Column("id", sa.String(32), primary_key=True))

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("digest", sa.String(64), primary_key=True),  # of the secret
    sa.Column("expires_at", sa.BigInteger, nullable=False),
    sa.Column("document", sa.Text, nullable=False),
)
