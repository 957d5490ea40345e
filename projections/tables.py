"""The projection tables, used for search. They can be rebuilt, so they have no migrations."""

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Engine,
    Index,
    Integer,
    MetaData,
    Table,
    func,
    insert,
    inspect,
    select,
)
from sqlalchemy.schema import SchemaItem

from ledger.database.connections import read_transaction, write_transaction
from ledger.database.tables import Id
from onrecord.errors import LedgerTooNewError
from projections.search import text_index

# Raise this with any change to the tables or their rows; they are then recreated on opening.
VERSION = 9
# An arbitrary key for the PostgreSQL lock that lets one process at a time create the tables.
INSTALL_LOCK = 0x6F6E_7265_6370

metadata = MetaData()

progress = Table(
    "projection_progress",
    metadata,
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("position", BigInteger, nullable=False),
)


def _document_table(name: str, *rest: SchemaItem) -> Table:
    """With a rowid, SQLite would store the primary key a second time, in an index."""
    key = Column("document_id", Id, primary_key=True)
    return Table(name, metadata, key, *rest, sqlite_with_rowid=False)


documents = _document_table(
    "documents",
    Column("position", BigInteger, nullable=False),
    Column("changed", BigInteger, nullable=False),
    Column("state", Id, nullable=False),
    Column("num_holds", Integer, nullable=False),
    Index("documents_by_position", "position"),
    Index("documents_by_change", "changed"),
    Index("documents_by_state", "state", "position"),
)

conclusions = _document_table(
    "conclusions",
    Column("extractor", Id, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Column("extraction_id", Id, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("status", Id, nullable=False),
    Index("conclusions_by_status", "status", "position"),
    Index("conclusions_by_extractor", "extractor", "position"),
)

revisions = _document_table(
    "revisions",
    Column("position", BigInteger, primary_key=True),
    Column("extractor", Id, nullable=False),
    Column("extraction_id", Id, nullable=False),
    Column("cause", Id, nullable=False),
    Column("status", Id, nullable=False),
    Column("findings", Id),
)

extractions = _document_table(
    "extractions",
    Column("extraction_id", Id, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Column("extractor_version", Id, nullable=False),
    Column("model", Id),
    Column("engine_id", Id),
    Column("status", Id, nullable=False),
    Index("extractions_by_status", "status", "position"),
)

# What an extraction rests on beside its `engine_id`: other engines, and heads.
other_sources = _document_table(
    "other_sources",
    Column("extraction_id", Id, primary_key=True),
    Column("source_id", Id, primary_key=True),
)

decisions = _document_table(
    "decisions",
    Column("decision_id", Id, primary_key=True),
    Column("extractor", Id, nullable=False),
    Column("revision", BigInteger, nullable=False),
)

# The documents that were sent with a period after which to erase them, and are not erased yet.
expiries = _document_table(
    "expiries",
    Column("days", Integer, nullable=False),
    Column("position", BigInteger, nullable=False),
    Index("expiries_by_days", "days", "position"),
)

# The active documents whose kind a person has stated, or confirmed by a review.
known_kinds = _document_table(
    "known_kinds",
    Column("extractor", Id, nullable=False),
    Column("position", BigInteger, nullable=False),
    Index("known_kinds_by_extractor", "extractor", "position"),
)

# The remaining tables are derived from parts, so an erased document has no rows in them.

lookups = _document_table(
    "lookups",
    Column("key", Id, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Index("lookups_by_key", "key", "position"),
)

# Each number and date among a document's values, as `search.ranges.rank` gives it.
ranks = _document_table(
    "ranks",
    Column("key", Id, primary_key=True),
    Column("rank", BigInteger, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Index("ranks_by_key", "key", "rank", "position"),
)

# A document's words, which `search.text_index` indexes. Rows this long are better with a rowid.
texts = Table(
    "texts",
    metadata,
    Column("document_id", Id, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Column("words", Id, nullable=False),
    Index("texts_by_position", "position"),
)

precedents = _document_table(
    "precedents",
    Column("extractor", Id, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Index("precedents_by_extractor", "extractor", "position"),
)

precedent_terms = _document_table(
    "precedent_terms",
    Column("key", Id, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Index("precedent_terms_by_key", "key", "position", "document_id"),
)

# In the order of the digest. Every row belongs to one document.
PROJECTED = (
    documents,
    conclusions,
    revisions,
    extractions,
    other_sources,
    decisions,
    expiries,
    known_kinds,
    lookups,
    ranks,
    texts,
    precedents,
    precedent_terms,
)


def install(database: Engine) -> None:
    """Creates the tables, empty, if any is missing or they are of an older version."""
    with read_transaction(database) as connection:
        if _is_installed(connection) and text_index.is_attached(connection):
            return
    with write_transaction(database) as connection:
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.pg_advisory_xact_lock(INSTALL_LOCK)))
        if not _is_installed(connection):
            metadata.drop_all(connection)
            metadata.create_all(connection)
            connection.execute(insert(progress).values(version=VERSION, position=-1))
            text_index.create(connection)
        elif not text_index.is_attached(connection):
            text_index.create(connection)


def _is_installed(connection: Connection) -> bool:
    present = set(inspect(connection).get_table_names())
    version = connection.scalar(select(progress.c.version)) if progress.name in present else None
    if version is not None and version > VERSION:
        raise LedgerTooNewError(f"A newer onrecord has written projections of version {version}")
    return version == VERSION and present >= set(metadata.tables)
