"""Events, parts, the head, the tree, the mutable tables, the queue, and the record's triggers."""

import sqlalchemy as sa
from alembic import op

from migrations import queue_v1

revision = "0001"
down_revision = None

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Position = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

ERASURE = "type = 'DocumentErased'"
OUTCOMES = "('ExtractionConcluded', 'ExtractionFailed')"

# (table, operation) -> the conditions under which it is refused, each with its message.
# The rules that repeat a unique index are for SQLite, where INSERT OR REPLACE deletes the row in
# its way without firing the DELETE trigger.
RULES = {
    ("events", "UPDATE"): [("TRUE", "events are append-only")],
    ("events", "DELETE"): [("TRUE", "events are append-only")],
    ("events", "INSERT"): [
        (
            "NEW.position <> (SELECT coalesce(max(position), -1) + 1 FROM events)",
            "an event must take the next position",
        ),
        (
            "EXISTS (SELECT 1 FROM events"
            " WHERE stream = NEW.stream AND stream_version = NEW.stream_version)",
            "an event must take a new version of its stream",
        ),
        (
            f"NEW.type IN {OUTCOMES}"
            f" AND EXISTS (SELECT 1 FROM events WHERE stream = NEW.stream AND type IN {OUTCOMES})",
            "an extraction has one outcome",
        ),
    ],
    ("parts", "UPDATE"): [("TRUE", "a part never changes")],
    ("parts", "DELETE"): [
        (
            f"NOT EXISTS (SELECT 1 FROM events WHERE subject = OLD.owner AND {ERASURE})",
            "a part is deleted only after its owner is erased",
        )
    ],
    ("parts", "INSERT"): [
        (
            f"EXISTS (SELECT 1 FROM events WHERE subject = NEW.owner AND {ERASURE})",
            "an erased owner gains no parts",
        ),
        (
            "EXISTS (SELECT 1 FROM parts WHERE owner = NEW.owner AND commitment = NEW.commitment)",
            "a part never changes",
        ),
    ],
}


def upgrade() -> None:
    _create_record()
    _create_mutable_tables()
    if op.get_bind().dialect.name == "sqlite":
        _create_leases()
        _guard_sqlite()
    else:
        _create_queue()
        _create_signer()
        _guard_postgresql()


def _create_record() -> None:
    op.create_table(
        "events",
        sa.Column("position", Position, primary_key=True, autoincrement=False),
        sa.Column("subject", Id, nullable=False),
        sa.Column("stream", Id, nullable=False),
        sa.Column("stream_version", sa.BigInteger, nullable=False),
        sa.Column("type", Id, nullable=False),
        sa.Column("time", Id, nullable=False),
        sa.Column("envelope", sa.LargeBinary, nullable=False),
    )
    op.create_index("events_by_subject", "events", ["subject", "position"])
    op.create_index("events_by_stream", "events", ["stream", "stream_version"], unique=True)
    op.execute(f"CREATE INDEX events_erasures ON events (subject) WHERE {ERASURE}")

    op.create_table(
        "parts",
        sa.Column("commitment", Id, nullable=False),
        sa.Column("owner", Id, nullable=False),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("salt", sa.LargeBinary, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("owner", "commitment"),
    )
    op.create_index("parts_by_position", "parts", ["position"])

    head = op.create_table(
        "head",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("hash", Id, nullable=False),
        sa.Column("time", Id, nullable=False),
        sa.CheckConstraint("id = 1", name="head_is_one_row"),
    )
    op.bulk_insert(head, [{"id": 1, "size": 0, "hash": "0" * 64, "time": ""}])

    op.create_table(
        "tree",
        sa.Column("size", sa.BigInteger, primary_key=True),
        sa.Column("level", sa.Integer, primary_key=True),
        sa.Column("hash", sa.LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )


def _create_mutable_tables() -> None:
    op.create_table(
        "api_keys",
        sa.Column("key_hash", Id, primary_key=True),
        sa.Column("principal_id", Id, nullable=False),
        sa.Column("role", Id, nullable=False),
    )
    op.create_table(
        "idempotency",
        sa.Column("key_hash", Id, primary_key=True),
        sa.Column("document_id", Id, nullable=False),
        sa.Column("created_id", Id, nullable=False),
    )
    op.create_table(
        "cursors",
        sa.Column("name", Id, primary_key=True),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("holder", Id, nullable=False),
        sa.Column("held_until_ms", sa.BigInteger, nullable=False),
    )


def _create_signer() -> None:
    op.create_table(
        "signer",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("name", Id, nullable=False),
        sa.CheckConstraint("id = 1", name="signer_is_one_row"),
    )


def _create_leases() -> None:
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("extraction_id", Id, nullable=False, unique=True),
        sa.Column("document_id", Id, nullable=False),
        sa.Column("model", Id),
        sa.Column("priority", sa.Integer, nullable=False),
        sa.Column("worker", Id),
        sa.Column("expires_ms", sa.BigInteger),
    )
    op.execute("CREATE INDEX jobs_in_line ON jobs (worker, priority DESC, id)")


def _create_queue() -> None:
    op.get_bind().exec_driver_sql(queue_v1.script(), execution_options={"no_parameters": True})
    op.execute(
        "CREATE UNIQUE INDEX jobs_by_extraction ON procrastinate_jobs ((args ->> 'extraction_id'))"
    )


def _guard_sqlite() -> None:
    # The hidden rowid is one more unique key through which a part could be replaced.
    by_rowid = ("EXISTS (SELECT 1 FROM parts WHERE rowid = NEW.rowid)", "a part never changes")
    rules = {**RULES, ("parts", "INSERT"): [*RULES["parts", "INSERT"], by_rowid]}
    for (table, operation), refusals in rules.items():
        body = "".join(f"SELECT RAISE(ABORT, '{why}') WHERE {when};\n" for when, why in refusals)
        name = f"{table}_guard_{operation.lower()}"
        op.execute(f"CREATE TRIGGER {name} BEFORE {operation} ON {table} BEGIN\n{body}END")


def _guard_postgresql() -> None:
    never = [("TRUE", "the ledger is append-only")]
    rules = {**RULES, ("events", "TRUNCATE"): never, ("parts", "TRUNCATE"): never}
    schema = op.get_bind().scalar(sa.text("SELECT quote_ident(current_schema())"))
    for (table, operation), refusals in rules.items():
        body = "".join(
            f"IF {when} THEN RAISE integrity_constraint_violation USING MESSAGE = '{why}';"
            " END IF;\n"
            for when, why in refusals
        )
        name = f"{table}_guard_{operation.lower()}"
        # With the caller's search path, a temporary table could stand in for `events`.
        op.execute(
            f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql"
            f" SET search_path = {schema}, pg_temp"
            f" AS $$ BEGIN\n{body}RETURN {'OLD' if operation == 'DELETE' else 'NEW'}; END $$"
        )
        op.execute(
            f"CREATE TRIGGER {name} BEFORE {operation} ON {table}"
            f" FOR EACH {'STATEMENT' if operation == 'TRUNCATE' else 'ROW'}"
            f" EXECUTE FUNCTION {name}()"
        )
        # Otherwise `SET session_replication_role = replica` switches it off.
        op.execute(f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}")
    # The planner's statistics would hold samples of the content.
    op.execute("ALTER TABLE parts ALTER salt SET STATISTICS 0, ALTER content SET STATISTICS 0")
