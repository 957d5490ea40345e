"""Verifies a bundle: one document's record as a ZIP file. Needs no database, model or network."""

import hashlib
import io
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import IO

from app.audit.verify.archive import (
    CHECKPOINT,
    MAX_UNPACKED_BYTES,
    Archive,
    ArchiveError,
    SignedStatement,
    refusing,
)
from app.audit.verify.links import CONSISTENCY, NOTHING_KEPT, Consistencies, Kept, check_kept
from app.state.record import DocumentRecord
from ledger.format.contents import Contents
from ledger.format.envelope import Envelope
from onrecord.errors import Code
from onrecord.proofs import attestations
from onrecord.proofs.policy import NO_POLICY, Assessment, Policy, assess
from projections.folds.document import fold_document

HEADER = "onrecord bundle v1"


class Statement(SignedStatement):
    """The signer's claim that the bundle is complete, which inclusion proofs cannot show."""

    document_id: str
    stream_heads: dict[str, int]
    """The last version of each of the document's streams."""


@dataclass(frozen=True)
class Bundle:
    """A bundle that has passed every check."""

    statement: Statement
    checkpoint: str
    record: DocumentRecord
    num_events: int
    num_parts: int
    attested: Assessment


def digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}


def stream_heads(envelopes: Iterable[Envelope]) -> dict[str, int]:
    return {envelope.stream: envelope.stream_version for envelope in envelopes}


def open_bundle(
    data: bytes | IO[bytes],
    key: str | None = None,
    policy: Policy = NO_POLICY,
    kept: Kept = NOTHING_KEPT,
) -> Bundle:
    """Verifies and loads a bundle. Without `key`, it trusts the key that the bundle names."""
    with refusing(Code.INVALID_BUNDLE, "bundle"):
        return _verify(
            Archive(io.BytesIO(data) if isinstance(data, bytes) else data), key, policy, kept
        )


def _verify(archive: Archive, key: str | None, policy: Policy, kept: Kept) -> Bundle:
    statement = Statement.model_validate_json(archive.statement(HEADER))
    if sum(archive.sizes.values()) > MAX_UNPACKED_BYTES:
        raise ArchiveError(f"It unpacks to more than {MAX_UNPACKED_BYTES:,} bytes.")
    archive.check_files(statement)
    envelopes = archive.envelopes()
    keyring, checkpoint = archive.check_signer(statement, envelopes, key)
    archive.check_inclusion(envelopes, checkpoint)
    proofs = [*kept.proofs, *Consistencies.validate_json(archive.read(CONSISTENCY, b"[]"))]
    check_kept(Kept(kept.checkpoints, proofs), checkpoint, keyring, {})

    by_subject: dict[str, list[Envelope]] = defaultdict(list)
    for envelope in envelopes:
        by_subject[envelope.subject].append(envelope)
    own = by_subject[statement.document_id]
    _check_streams(own, statement)
    if (document := fold_document(own)) is None:
        raise ArchiveError("It lacks the document's first events.")
    if document.state != "erased":
        archive.require_own_parts(document.id, own)
    parts = archive.parts({ref for envelope in envelopes for ref in envelope.parts})
    contents = Contents(lambda _: parts)
    record = DocumentRecord.fold(checkpoint.size - 1, document, by_subject, contents)
    attested = attestations.read_attestations(archive.read(attestations.FILE, b""), checkpoint)
    times = ((each.position, each.time) for each in own)
    assessed = assess(attested, checkpoint.origin, times, policy, size=checkpoint.size)
    signed = archive.read(CHECKPOINT).decode()
    return Bundle(statement, signed, record, len(envelopes), len(parts), assessed)


def _check_streams(envelopes: list[Envelope], statement: Statement) -> None:
    present = {(envelope.stream, envelope.stream_version) for envelope in envelopes}
    heads = statement.stream_heads
    if stream_heads(envelopes) != heads or len(present) != sum(heads.values()) + len(heads):
        raise ArchiveError("It lacks events that its statement says the document has.")
