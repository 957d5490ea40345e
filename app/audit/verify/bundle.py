"""Verifies a bundle: one document's record as a ZIP file. Needs no database, model or network."""

import base64
import hashlib
import io
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pydantic import ConfigDict, TypeAdapter

from app.audit.explain.explanation import Inclusion
from app.state.record import DocumentRecord
from ledger.format.contents import Contents
from ledger.format.envelope import Envelope
from ledger.format.events import SigningKeyRotated
from ledger.format.parts import SALT_BYTES, Part, PartRef
from ledger.format.value import Value
from onrecord.errors import Code, LedgerError, RefusalError
from onrecord.proofs import attestations, merkle
from onrecord.proofs.notes import Checkpoint, Note
from onrecord.proofs.policy import NO_POLICY, Assessment, Policy, assess
from onrecord.proofs.trust import Keyring, trusted_keys
from projections.document import fold_document

HEADER = "onrecord bundle v1"
STATEMENT = "statement.txt"
CHECKPOINT = "checkpoint.txt"
EVENTS = "events.jsonl"
PROOFS = "proofs.json"
REPORT = "report.html"
# Several times the largest document with its parts, and little enough to unpack in memory.
MAX_UNPACKED_BYTES = 2**30

Inclusions = TypeAdapter(list[Inclusion], config=ConfigDict(defer_build=True))


class Statement(Value):
    """The signer's claim that the bundle is complete, which inclusion proofs cannot show."""

    document_id: str
    tree_size: int
    key: str
    stream_heads: dict[str, int]
    """The last version of each of the document's streams."""
    withheld: tuple[str, ...]
    """Precedents whose turns of the prompt were left out on purpose."""
    files: dict[str, str]
    """The SHA-256 of every other file in the bundle."""


@dataclass(frozen=True)
class Bundle:
    """A bundle that has passed every check."""

    statement: Statement
    record: DocumentRecord
    num_events: int
    num_parts: int
    attested: Assessment


def part_name(ref: PartRef) -> str:
    return f"parts/{ref.commitment}"


def digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}


def stream_heads(envelopes: Iterable[Envelope]) -> dict[str, int]:
    return {envelope.stream: envelope.stream_version for envelope in envelopes}


def open_bundle(data: bytes, key: str | None = None, policy: Policy = NO_POLICY) -> Bundle:
    """Verifies and loads a bundle. Without `key`, it trusts the key that the bundle names."""
    try:
        return _verify(_unzip(data), key, policy)
    except LedgerError as error:
        raise _invalid(error.detail) from None
    except (KeyError, ValueError) as error:
        raise _invalid(f"It is incomplete or malformed ({type(error).__name__}).") from None


def _unzip(data: bytes) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                raise _invalid(f"It unpacks to more than {MAX_UNPACKED_BYTES:,} bytes.")
            files = {member.filename: archive.read(member) for member in members}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise _invalid(f"It is no intact ZIP file: {error}.") from None
    if len(files) != len(members):
        raise _invalid("Two of its files have the same name.")
    if STATEMENT not in files:
        raise _invalid(f"It has no {STATEMENT}, so it is no bundle.")
    return files


def _verify(files: dict[str, bytes], key: str | None, policy: Policy) -> Bundle:
    signed = files.pop(STATEMENT).decode()
    header, _, body = Note.from_text(signed).text.partition("\n")
    if header != HEADER:
        raise _invalid(f"It is of the format {header!r}, which needs another version of onrecord.")
    statement = Statement.model_validate_json(body)
    found = digests(files)
    for name in sorted(found.keys() | statement.files.keys()):
        if found.get(name) != statement.files.get(name):
            raise _invalid(f"{name} has been changed, added or removed.")

    envelopes = [Envelope.from_bytes(line) for line in files[EVENTS].splitlines()]
    keyring = _check_signer(signed, statement, envelopes, statement.key if key is None else key)
    checkpoint = keyring.checkpoint(files[CHECKPOINT].decode())
    if checkpoint.size != statement.tree_size:
        raise _invalid("Its statement and its checkpoint speak of different sizes of the ledger.")
    _check_inclusion(envelopes, Inclusions.validate_json(files[PROOFS]), checkpoint)

    by_subject: dict[str, list[Envelope]] = defaultdict(list)
    for envelope in envelopes:
        by_subject[envelope.subject].append(envelope)
    own = by_subject[statement.document_id]
    _check_streams(own, statement)
    if (document := fold_document(own)) is None:
        raise _invalid("It lacks the document's first events.")
    parts = _check_parts(envelopes, files)
    needed = {ref for envelope in own for ref in envelope.parts if ref.owner == document.id}
    if document.state != "erased" and not needed <= parts.keys():
        raise _invalid("A part of the document is missing, and no erasure accounts for it.")
    contents = Contents(lambda _: parts)
    record = DocumentRecord.fold(checkpoint.size - 1, document, by_subject, contents)
    attested = attestations.read_attestations(files.get(attestations.FILE, b""), checkpoint)
    times = ((each.position, each.time) for each in own)
    assessed = assess(attested, checkpoint.origin, times, policy, size=checkpoint.size)
    return Bundle(statement, record, len(envelopes), len(parts), assessed)


def _check_signer(
    signed: str, statement: Statement, envelopes: list[Envelope], key: str
) -> Keyring:
    """Requires the signature of the last key in the bundle's chain of rotations.

    Rotations are public, so whoever stole a retired key could otherwise pass it off as trusted.
    """
    rotations = [each.event for each in envelopes if isinstance(each.event, SigningKeyRotated)]
    keyring = trusted_keys(key, rotations)
    if keyring.current.to_text() != statement.key:
        raise _invalid(
            f"Its signer is {statement.key}, which the key you gave does not lead to. A bundle "
            "made before a rotation needs the key of its time: `onrecord signing-key list`."
        )
    keyring.current.verify(Note.from_text(signed))
    return keyring


def _check_inclusion(
    envelopes: list[Envelope], proofs: list[Inclusion], checkpoint: Checkpoint
) -> None:
    previous = -1
    for envelope, proof in zip(envelopes, proofs, strict=True):
        if envelope.position <= previous:
            raise _invalid(f"Event {envelope.position} is out of order.")
        path = [base64.b64decode(sibling) for sibling in proof.path]
        leaf = merkle.leaf_hash(envelope.raw)
        merkle.verify_inclusion(leaf, envelope.position, checkpoint.size, path, checkpoint.root)
        previous = envelope.position


def _check_streams(envelopes: list[Envelope], statement: Statement) -> None:
    present = {(envelope.stream, envelope.stream_version) for envelope in envelopes}
    heads = statement.stream_heads
    if stream_heads(envelopes) != heads or len(present) != sum(heads.values()) + len(heads):
        raise _invalid("It lacks events that its statement says the document has.")


def _check_parts(envelopes: list[Envelope], files: Mapping[str, bytes]) -> dict[PartRef, Part]:
    parts = {}
    for envelope in envelopes:
        for ref in envelope.parts:
            if (data := files.get(part_name(ref))) is not None:
                parts[ref] = Part(ref.owner, data[:SALT_BYTES], data[SALT_BYTES:])
                if parts[ref].ref != ref:
                    raise _invalid(
                        f"A part of event {envelope.position} does not match its commitment."
                    )
    return parts


def _invalid(detail: str) -> RefusalError:
    return RefusalError(Code.INVALID_BUNDLE, f"The bundle does not verify. {detail}")
