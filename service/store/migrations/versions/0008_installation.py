"""Gives the database a random id, under which it claims the snapshots of code that it needs."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    installation = op.create_table(
        "installation",
        sa.Column("id", sa.String(32)),
        sa.PrimaryKeyConstraint("id", name="pk_installation"),
    )
    op.bulk_insert(installation, [{"id": secrets.token_hex(8)}])
