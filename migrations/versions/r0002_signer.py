"""Gives SQLite the table in which PostgreSQL already has the name of the ledger's signer."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    if op.get_bind().dialect.name != "sqlite":
        return
    op.create_table(
        "signer",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.CheckConstraint("id = 1", name="signer_is_one_row"),
    )
    # Every writer has signed, except a worker, which on its own only registers engines.
    op.execute(
        "INSERT INTO signer SELECT 1, 'an unrecorded signer'"
        " WHERE EXISTS (SELECT 1 FROM events WHERE subject <> 'engines')"
    )
