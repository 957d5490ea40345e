"""The ledger's tables, as queries see them. The migrations create them, with their triggers."""

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    literal_column,
)

# Sorts bytewise on both databases, so that paging and digests agree between them.
Id = Text().with_variant(Text(collation="C"), "postgresql")

# Only a key declared as INTEGER is SQLite's rowid.
Position = BigInteger().with_variant(Integer(), "sqlite")

metadata = MetaData()

events = Table(
    "events",
    metadata,
    Column("position", Position, primary_key=True, autoincrement=False),
    Column("subject", Id, nullable=False),
    Column("stream", Id, nullable=False),
    Column("stream_version", BigInteger, nullable=False),
    Column("type", Id, nullable=False),
    Column("time", Id, nullable=False),
    Column("envelope", LargeBinary, nullable=False),
    Index("events_by_subject", "subject", "position"),
    Index("events_by_stream", "stream", "stream_version", unique=True),
)

# Erasures have a partial index, which a query uses only if its condition is a literal.
is_erasure: ColumnElement[bool] = events.c.type.in_(
    [literal_column("'DocumentErased'"), literal_column("'HeadErased'")]
)
is_outcome: ColumnElement[bool] = events.c.type.in_(
    [literal_column("'ExtractionConcluded'"), literal_column("'ExtractionFailed'")]
)

parts = Table(
    "parts",
    metadata,
    Column("commitment", Id, nullable=False),
    Column("owner", Id, nullable=False),
    Column("position", BigInteger, nullable=False),
    Column("salt", LargeBinary, nullable=False),
    Column("content", LargeBinary, nullable=False),
    # The owner comes first, so that new rows share index pages although commitments are random.
    PrimaryKeyConstraint("owner", "commitment"),
    Index("parts_by_position", "position"),
)

head = Table(
    "head",
    metadata,
    Column("size", BigInteger, nullable=False),
    Column("hash", Id, nullable=False),
    Column("time", Id, nullable=False),
    Column("id", Integer, primary_key=True, autoincrement=False),
)

# The upper levels of the Merkle tree, keyed as `merkle.Node`. Derived from the events.
tree = Table(
    "tree",
    metadata,
    Column("size", BigInteger, primary_key=True),
    Column("level", Integer, primary_key=True),
    Column("hash", LargeBinary, nullable=False),
)

# Outside parties' signatures on checkpoints. Each proves itself, so the table needs no guard.
attestations = Table(
    "attestations",
    metadata,
    Column("attester", Id, primary_key=True),
    Column("size", BigInteger, primary_key=True),
    Column("name", Text, nullable=False),
    Column("time", Id, nullable=False),
    Column("checkpoint", Text, nullable=False),
    Column("token", LargeBinary),
    Index("attestations_by_size", "size", "attester"),
)

# Who was given which documents' content. Each row's hash covers the row and the hash before.
reads = Table(
    "reads",
    metadata,
    Column("number", Position, primary_key=True, autoincrement=False),
    Column("time", Id, nullable=False),
    Column("actor", Id, nullable=False),
    Column("via", Id, nullable=False),
    Column("action", Id, nullable=False),
    Column("documents", Id, nullable=False),
    Column("hash", Id, nullable=False),
)

# Ordinary mutable tables. They hold no facts.

api_keys = Table(
    "api_keys",
    metadata,
    Column("key_hash", Id, primary_key=True),
    Column("principal_id", Id, nullable=False),
    Column("role", Id, nullable=False),
    Column("expires_at", Id),
)

sessions = Table(
    "sessions",
    metadata,
    Column("token_hash", Id, primary_key=True),
    Column("principal_id", Id, nullable=False),
    Column("name", Text, nullable=False),
    # What the identity provider said at sign-on, as JSON. Null for a key's session.
    Column("person", Text),
    Column("ends_at_ms", BigInteger, nullable=False),
)

idempotency = Table(
    "idempotency",
    metadata,
    Column("key_hash", Id, primary_key=True),
    Column("document_id", Id, nullable=False),
    Column("created_id", Id, nullable=False),
)

# The last position delivered to each webhook destination, and the lease of its sender.
cursors = Table(
    "cursors",
    metadata,
    Column("name", Id, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Column("holder", Id, nullable=False),
    Column("held_until_ms", BigInteger, nullable=False),
    # Set while the destination is disabled: the digest of the URL that answered 410.
    Column("gone_url_digest", Id),
)

# The last attempt at each witness and timestamp authority.
attesters = Table(
    "attesters",
    metadata,
    Column("attester", Id, primary_key=True),
    Column("tried_at", Id, nullable=False),
    Column("error", Text),
)

# The servers' verifications of this ledger. `held_until_ms` is the lease of one that is running.
verifications = Table(
    "verifications",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("verdict", Id, nullable=False),
    Column("started_at", Id, nullable=False),
    Column("finished_at", Id),
    Column("events", BigInteger, nullable=False),
    Column("events_checked", BigInteger, nullable=False),
    Column("detail", Text),
    Column("caveats", Text, nullable=False),
    Column("held_until_ms", BigInteger, nullable=False),
)

# The routes that workers serve, and the tasks that one of them does for all.
leases = Table(
    "leases",
    metadata,
    Column("name", Id, primary_key=True),
    Column("holder", Id, nullable=False),
    Column("held_until_ms", BigInteger, nullable=False),
)

# The other workspaces. Only the ledger of `default` has rows here.
workspaces = Table(
    "workspaces",
    metadata,
    Column("name", Id, primary_key=True),
    Column("created_at", Id, nullable=False),
    Column("closed_at", Id),
    Column("settings", Text, nullable=False),
    Column("num_changes", BigInteger, nullable=False),
)
