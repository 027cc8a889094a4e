"""Datasets, and the rows that writers lock."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "datasets",
        sa.Column("serial", sa.BigInteger().with_variant(sa.Integer, "sqlite")),
        sa.Column("id", sa.String(32), nullable=False),
        sa.Column("name", sa.String(128), index=True),
        sa.Column("document", sa.Text),
        sa.Column("erase_at", sa.BigInteger),
        sa.PrimaryKeyConstraint("serial", name="pk_datasets"),
        sa.UniqueConstraint("id", name="uq_datasets_id"),
    )
    locks = op.create_table(
        "locks",
        sa.Column("name", sa.String(16)),
        sa.Column("turn", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_locks"),
    )
    op.bulk_insert(locks, [{"name": name, "turn": 0} for name in ("references", "controller")])
