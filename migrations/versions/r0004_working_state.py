"""Adds workers' leases, disabled webhook destinations, and the mark of a short job."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "leases",
        sa.Column("name", Id, primary_key=True),
        sa.Column("holder", Id, nullable=False),
        sa.Column("held_until_ms", sa.BigInteger, nullable=False),
    )
    op.add_column("cursors", sa.Column("gone_url_digest", Id))
    # PostgreSQL's queue keeps the mark among a job's arguments.
    if op.get_bind().dialect.name == "sqlite":
        op.add_column("jobs", sa.Column("is_short", sa.Boolean, nullable=False, server_default="0"))
