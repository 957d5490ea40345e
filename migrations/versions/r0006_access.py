"""Adds console sessions, the expiry of keys, and the append-only record of reads."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Position = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
REFUSAL = "reads are append-only"


def upgrade() -> None:
    op.add_column("api_keys", sa.Column("expires_at", Id))
    op.create_table(
        "sessions",
        sa.Column("token_hash", Id, primary_key=True),
        sa.Column("principal_id", Id, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("person", sa.Text),
        sa.Column("ends_at_ms", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "reads",
        sa.Column("number", Position, primary_key=True, autoincrement=False),
        *(
            sa.Column(name, Id, nullable=False)
            for name in ("time", "actor", "via", "action", "documents", "hash")
        ),
    )
    if op.get_bind().dialect.name == "sqlite":
        for operation in ("UPDATE", "DELETE"):
            op.execute(
                f"CREATE TRIGGER reads_{operation.lower()} BEFORE {operation} ON reads"
                f" BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END"
            )
        return
    op.execute(
        "CREATE FUNCTION reads_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
        f" RAISE integrity_constraint_violation USING MESSAGE = '{REFUSAL}'; END $$"
    )
    op.execute(
        "CREATE TRIGGER reads_change BEFORE UPDATE OR DELETE OR TRUNCATE ON reads"
        " FOR EACH STATEMENT EXECUTE FUNCTION reads_change()"
    )
    op.execute("ALTER TABLE reads ENABLE ALWAYS TRIGGER reads_change")
