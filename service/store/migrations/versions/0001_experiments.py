"""Experiments, their curve points and their events."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "experiments",
        sa.Column("serial", serial),
        sa.Column("id", sa.String(32), nullable=False),
        sa.Column("idempotency_key", sa.String(255)),
        sa.Column("submitted_digest", sa.String(64), nullable=False),
        sa.Column("record", sa.Text, nullable=False),
        sa.Column("name", sa.String(128), nullable=False, index=True),
        sa.Column("state", sa.String(16), nullable=False, index=True),
        sa.Column("wish", sa.String(16), index=True),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("serial", name="pk_experiments"),
        sa.UniqueConstraint("id", name="uq_experiments_id"),
        sa.UniqueConstraint("idempotency_key", name="uq_experiments_idempotency_key"),
    )
    op.create_table(
        "points",
        sa.Column("serial", serial),
        sa.Column("experiment_id", sa.String(32), nullable=False, index=True),
        sa.Column("is_score", sa.Boolean, nullable=False),
        sa.Column("env_steps", sa.BigInteger, nullable=False),
        sa.Column("updates", sa.BigInteger, nullable=False),
        sa.Column("document", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("serial", name="pk_points"),
    )
    op.create_table(
        "events",
        sa.Column("serial", serial),
        sa.Column("experiment_id", sa.String(32), nullable=False, index=True),
        sa.Column("document", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("serial", name="pk_events"),
    )
