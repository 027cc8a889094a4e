"""Adds named tokens, and owners. A record's `owner` was the process that ran it, and is now its
`command`."""

import json
from contextlib import suppress

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "tokens",
        sa.Column("serial", sa.BigInteger().with_variant(sa.Integer, "sqlite")),
        sa.Column("name", sa.String(128), nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("document", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("serial", name="pk_tokens"),
        sa.UniqueConstraint("name", name="uq_tokens_name"),
        sa.UniqueConstraint("digest", name="uq_tokens_digest"),
    )
    for table in ("experiments", "sweeps", "datasets"):
        owner = sa.Column("owner", sa.String(128), nullable=False, server_default="admin")
        op.add_column(table, owner)
    connection = op.get_bind()
    update = sa.text("UPDATE experiments SET record = :record WHERE id = :id")
    for id_, text in connection.execute(sa.text("SELECT id, record FROM experiments")).all():
        with suppress(ValueError, TypeError, AttributeError):  # unreadable before, too
            record = json.loads(text)
            record["command"] = record.pop("owner", None)
            encoded = json.dumps(record, separators=(",", ":"))
            connection.execute(update, {"id": id_, "record": encoded})
