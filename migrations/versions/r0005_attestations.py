"""Adds the cosignatures and timestamps of checkpoints, and the last attempt at each attester."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "attestations",
        sa.Column("attester", Id, primary_key=True),
        sa.Column("size", sa.BigInteger, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("time", Id, nullable=False),
        sa.Column("checkpoint", sa.Text, nullable=False),
        sa.Column("token", sa.LargeBinary),
    )
    op.create_index("attestations_by_size", "attestations", ["size", "attester"])
    op.create_table(
        "attesters",
        sa.Column("attester", Id, primary_key=True),
        sa.Column("tried_at", Id, nullable=False),
        sa.Column("error", sa.Text),
    )
