"""Summary counts of a ledger, from its head and the projection tables."""

from collections.abc import Collection

from sqlalchemy import and_, func, select

from app.state.index_query import rests_on
from ledger.database.connections import read_transaction
from ledger.format.value import Value
from ledger.signing.signer import CheckpointSigner
from ledger.store.ledger import Ledger
from onrecord.proofs.notes import read_checkpoint
from projections.folds.conclusion import Status
from projections.runner import projected_position
from projections.tables import conclusions, documents, extractions


class LedgerStatistics(Value):
    events: int
    checkpoint: str | None
    """The last signed checkpoint."""
    signed: int
    """How many events it covers."""
    verifier_key: str | None
    lag: int
    """The number of events not yet projected, which `conclusions` leaves out."""
    conclusions: dict[str, int]
    """Counts by status, of active documents."""


def ledger_statistics(ledger: Ledger, signer: CheckpointSigner) -> LedgerStatistics:
    # The size is read last, so that neither of the others can be ahead of it.
    checkpoint, projected, size = signer.last(), projected_position(ledger), ledger.size()
    by_status = (
        select(conclusions.c.status, func.count())
        .join(documents, documents.c.document_id == conclusions.c.document_id)
        .where(documents.c.state == "active")
        .group_by(conclusions.c.status)
    )
    with read_transaction(ledger.database) as connection:
        counts = {status: number for status, number in connection.execute(by_status)}  # noqa: C416
    return LedgerStatistics(
        events=size,
        checkpoint=checkpoint,
        signed=read_checkpoint(checkpoint)[1].size if checkpoint else 0,
        verifier_key=signer.existing_key(),
        lag=size - 1 - projected,
        conclusions=counts,
    )


def count_active(ledger: Ledger, status: Status, at_most: int) -> int:
    """Counts active documents' conclusions with this status. The projections may lag."""
    found = (
        select(conclusions.c.extractor)
        .join(documents, documents.c.document_id == conclusions.c.document_id)
        .where(conclusions.c.status == status, documents.c.state == "active")
    )
    with read_transaction(ledger.database) as connection:
        counted = select(func.count()).select_from(found.limit(at_most).subquery())
        return int(connection.execute(counted).scalar_one())


def count_depending_on(ledger: Ledger, ids: Collection[str]) -> int:
    """Counts the current conclusions that came from any of these engines or extractor versions."""
    now, source = conclusions.c, extractions.c
    is_current = and_(
        source.document_id == now.document_id, source.extraction_id == now.extraction_id
    )
    query = select(func.count()).select_from(conclusions.join(extractions, is_current))
    query = query.where(rests_on(ids))
    with read_transaction(ledger.database) as connection:
        return int(connection.execute(query).scalar_one())
