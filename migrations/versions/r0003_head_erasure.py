"""Lets a head's weights be deleted, as a document's parts can be."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ERASURE = "type IN ('DocumentErased', 'HeadErased')"

# An operation on `parts` -> the conditions under which it is refused, each with its message.
RULES = {
    "DELETE": [
        (
            f"NOT EXISTS (SELECT 1 FROM events WHERE subject = OLD.owner AND {ERASURE})",
            "a part is deleted only after its owner is erased",
        )
    ],
    "INSERT": [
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
BY_ROWID = ("EXISTS (SELECT 1 FROM parts WHERE rowid = NEW.rowid)", "a part never changes")


def upgrade() -> None:
    op.execute("DROP INDEX events_erasures")
    op.execute(f"CREATE INDEX events_erasures ON events (subject) WHERE {ERASURE}")
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    for operation, refusals in RULES.items():
        replace = _replace_trigger if is_sqlite else _replace_function
        replace(f"parts_guard_{operation.lower()}", operation, refusals)


def _replace_trigger(name: str, operation: str, refusals: list[tuple[str, str]]) -> None:
    refusals = [*refusals, BY_ROWID] if operation == "INSERT" else refusals
    body = "".join(f"SELECT RAISE(ABORT, '{why}') WHERE {when};\n" for when, why in refusals)
    op.execute(f"DROP TRIGGER IF EXISTS {name}")
    op.execute(f"CREATE TRIGGER {name} BEFORE {operation} ON parts BEGIN\n{body}END")


def _replace_function(name: str, operation: str, refusals: list[tuple[str, str]]) -> None:
    schema = op.get_bind().scalar(sa.text("SELECT quote_ident(current_schema())"))
    refuse = "RAISE integrity_constraint_violation USING MESSAGE"
    body = "".join(f"IF {when} THEN {refuse} = '{why}'; END IF;\n" for when, why in refusals)
    row = "OLD" if operation == "DELETE" else "NEW"
    op.execute(
        f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql"
        f" SET search_path = {schema}, pg_temp AS $$ BEGIN\n{body}RETURN {row}; END $$"
    )
