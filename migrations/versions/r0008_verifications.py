"""Adds the servers' verifications of the ledger."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "verifications",
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("verdict", Id, nullable=False),
        sa.Column("started_at", Id, nullable=False),
        sa.Column("finished_at", Id),
        sa.Column("events", sa.BigInteger, nullable=False),
        sa.Column("events_checked", sa.BigInteger, nullable=False),
        sa.Column("detail", sa.Text),
        sa.Column("caveats", sa.Text, nullable=False),
        sa.Column("held_until_ms", sa.BigInteger, nullable=False),
    )
