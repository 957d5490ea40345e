"""Adds the list of workspaces."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "workspaces",
        sa.Column("name", Id, primary_key=True),
        sa.Column("created_at", Id, nullable=False),
        sa.Column("closed_at", Id),
        sa.Column("settings", sa.Text, nullable=False),
        sa.Column("num_changes", sa.BigInteger, nullable=False),
    )
