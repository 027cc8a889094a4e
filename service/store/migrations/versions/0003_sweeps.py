"""Sweeps."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "sweeps",
        sa.Column("serial", sa.BigInteger().with_variant(sa.Integer, "sqlite")),
        sa.Column("id", sa.String(32), nullable=False),
        sa.Column("idempotency_key", sa.String(255)),
        sa.Column("submitted_digest", sa.String(64), nullable=False),
        sa.Column("name", sa.String(128), nullable=False, index=True),
        sa.Column("document", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("serial", name="pk_sweeps"),
        sa.UniqueConstraint("id", name="uq_sweeps_id"),
        sa.UniqueConstraint("idempotency_key", name="uq_sweeps_idempotency_key"),
    )
