"""Verifies a pack by deriving its tables, sample and pages again. Needs no database or network."""

import base64
import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from app.audit.pack.pages import Evidence, digest_folder, renderer, write_pages
from app.audit.pack.period import Period
from app.audit.pack.schedule import Schedule
from app.audit.pack.tables import Summary, write_tables
from app.audit.pack.terms import FINDINGS, HEADER, PERIOD, Statement, Terms
from app.audit.verify import archive as names
from app.audit.verify.archive import Archive, ArchiveError, refusing, split_part
from app.audit.verify.links import NOTHING_KEPT, Kept, check_kept, describe_kept
from app.audit.verify.unpack import unpacking, write_original
from app.state.intake import examples_used
from app.state.record import DocumentRecord
from ledger.format.contents import Contents
from ledger.format.envelope import Envelope
from ledger.format.events import EXTRACTORS
from ledger.format.parts import Part, PartRef
from onrecord.errors import Code
from onrecord.proofs import attestations, merkle
from onrecord.proofs.notes import Checkpoint
from onrecord.proofs.policy import NO_POLICY, Assessment, Policy, assess
from projections.folds.catalog import fold_extractors

EVIDENCE_FILES = {names.CHECKPOINT, names.EVENTS, names.PROOFS, PERIOD, attestations.FILE}


class PackVerified(Summary):
    verified: bool = True
    terms: Terms
    events: int
    first_position: int
    tree_size: int
    key: str
    signatures_checked: bool
    checkpoints: int
    withheld: tuple[str, ...]
    attested: Assessment
    caveats: tuple[str, ...]


@dataclass(frozen=True)
class Pack:
    """A pack that has passed every check, but for `other_pages`."""

    statement: Statement
    checkpoint: Checkpoint
    summary: Summary
    evidence: Evidence
    archive: Archive
    derived: Path
    """A temporary folder with the tables and pages, as this onrecord derives them."""
    other_pages: tuple[str, ...]
    """Those of its pages that differ from the derived ones, and that it says another version wrote.
    That is the operator's word, so whoever shows this pack must show the derived ones."""

    def sample(self) -> Iterator[DocumentRecord]:
        return map(self.evidence.record, self.summary.sample)

    def unerased_inputs(self) -> set[str]:
        """The owners of what the sample's calls need, less those whose erasure is on record.

        If such a part is absent, it was withheld, whatever the statement says.
        """
        owners: set[str] = set()
        for record in self.sample():
            owners |= {ref.owner for each in record.document.envelopes for ref in each.parts}
            owners |= {each.document_id for each in examples_used(record.document, record.contents)}
            owners |= record.heads.keys()
        return owners - self.evidence.period.erased


def is_pack(file: IO[bytes]) -> bool:
    """Tells a pack, of any version, from a bundle. It verifies nothing."""
    with refusing(Code.INVALID_BUNDLE, "file"):
        return Archive(file).header.startswith("onrecord pack ")


@contextlib.contextmanager
def open_pack(file: IO[bytes], key: str | None = None, kept: Kept = NOTHING_KEPT) -> Iterator[Pack]:
    """Verifies and loads a pack. Without `key`, it trusts the key that the pack names."""
    sizes = kept.sizes
    with TemporaryDirectory(prefix="onrecord-") as folder, TemporaryFile() as spool:
        with refusing(Code.INVALID_PACK, "pack"):
            archive = Archive(file)
            statement = Statement.model_validate_json(archive.statement(HEADER))
            archive.check_files(statement)
            period = Period(statement.terms, _frontier(statement), spool, set(sizes))
            evidence, checkpoint = _check_events(archive, statement, period, key, kept)
            summary = _derive(archive, evidence, Path(folder))
            other_pages = _compare(statement, Path(folder))
        yield Pack(statement, checkpoint, summary, evidence, archive, Path(folder), other_pages)


def verify_pack(
    file: IO[bytes],
    key: str | None = None,
    kept: Kept = NOTHING_KEPT,
    policy: Policy = NO_POLICY,
    unpack_to: Path | None = None,
    seed: str | None = None,
) -> PackVerified:
    """`unpack_to` is a new folder for the derived tables and pages, and the sampled files.

    `seed` is the one that the auditor sent.
    """
    with open_pack(file, key, kept) as pack:
        statement, period = pack.statement, pack.evidence.period
        with refusing(Code.INVALID_PACK, "pack"):
            if seed not in (None, drawn_by := statement.terms.seed):
                raise ArchiveError(f"Its sample is from the seed {drawn_by!a}, not {seed!a}.")
            if pack.other_pages and not unpack_to:
                raise ArchiveError(
                    f"{pack.other_pages[0]} is not the page that its events give. The pack says "
                    "that another version of onrecord wrote it, which cannot be checked. "
                    "Verify it with --unpack FOLDER, and read only the pages in that folder."
                )
            data = pack.archive.read(attestations.FILE, b"")
            found = attestations.read_attestations(data, pack.checkpoint)
            attested = assess(
                found, pack.checkpoint.origin, period.times(), policy, size=period.size
            )
        if unpack_to:
            _unpack(pack, unpack_to)
        caveats = [
            *names.describe_trust(key, statement),
            *describe_kept(kept, period.size, bool(policy.witnesses)),
            *_describe_bounds(period, kept),
            *_describe_contents(pack),
            *attested.caveats,
        ]
    return PackVerified(
        **vars(pack.summary),
        terms=statement.terms,
        events=period.size - period.first,
        first_position=period.first,
        tree_size=period.size,
        key=statement.key,
        signatures_checked=key is not None,
        checkpoints=len(kept.checkpoints),
        withheld=statement.withheld,
        attested=attested,
        caveats=tuple(caveats),
    )


def _unpack(pack: Pack, folder: Path) -> None:
    with unpacking(folder):
        shutil.copytree(pack.derived, folder, dirs_exist_ok=True)
        for number, record in enumerate(pack.sample(), 1):
            write_original(record, folder / "sample", f"{number}-original")


def _frontier(statement: Statement) -> merkle.Frontier:
    first, hashes = statement.first_position, list(map(base64.b64decode, statement.frontier))
    if first < 0 or list(map(len, hashes)) != [merkle.HASH_BYTES] * first.bit_count():
        raise ArchiveError("Its statement has the wrong hashes for the events before it.")
    return merkle.Frontier(first, hashes)


def _check_events(
    archive: Archive, statement: Statement, period: Period, key: str | None, kept: Kept
) -> tuple[Evidence, Checkpoint]:
    for line in archive.lines(PERIOD):
        period.add(Envelope.from_bytes(line))
    earlier = archive.envelopes()
    keyring, checkpoint = archive.check_signer(statement, [*earlier, *period.catalog], key)
    if period.size != checkpoint.size or period.first == period.size > 0:
        raise ArchiveError(f"Its events end at {period.size}, and not at its checkpoint.")
    if period.frontier.root() != checkpoint.root:
        raise ArchiveError("Its events are not the ones that its checkpoint signs for.")
    if earlier and earlier[-1].position >= period.first:
        raise ArchiveError(f"Event {earlier[-1].position} is out of order.")
    archive.check_inclusion(earlier, checkpoint)
    check_kept(kept, checkpoint, keyring, period.roots)
    signed = archive.read(names.CHECKPOINT).decode()
    evidence = Evidence(period, period.catalogs(earlier), archive.parts, signed, statement.key)
    return evidence, checkpoint


def _derive(archive: Archive, evidence: Evidence, folder: Path) -> Summary:
    terms, schedule = evidence.period.terms, None
    lines = archive.lines(FINDINGS) if terms.schedule else iter(())

    def next_findings(ref: PartRef) -> Part:
        part = split_part(ref.owner, base64.b64decode(next(lines, b"").strip(b'"')))
        if part.ref != ref:
            raise ArchiveError(
                f"The values of {ref.owner} are missing, or are not those on record."
            )
        return part

    if terms.schedule:
        extractors = fold_extractors(evidence.catalogs.get(EXTRACTORS, ()))
        definition = Contents(archive.parts).require_part
        schedule = Schedule(extractors, next_findings, definition, terms.by_amount)
    summary = write_tables(folder, evidence.period, schedule)
    if next(lines, None) is not None:
        raise ArchiveError(f"{FINDINGS} has values of no document in the population.")
    for document in map(evidence.period.document, summary.sample):
        if document.state != "erased":
            archive.require_own_parts(document.id, document.envelopes)
    write_pages(folder, evidence, summary)
    return summary


def _compare(statement: Statement, derived: Path) -> tuple[str, ...]:
    """Raises unless the pack's files are those derived. Returns `Pack.other_pages`."""
    expected, other_pages = digest_folder(derived), []
    evidence = EVIDENCE_FILES | ({FINDINGS} if statement.terms.schedule else set())
    given = {name for name in statement.files if not name.startswith(names.PARTS)} - evidence
    for name in sorted(given | expected.keys()):
        if name not in expected:
            raise ArchiveError(f"{name} does not belong in it.")
        if statement.files.get(name) == expected[name]:
            continue
        if not (name.endswith(".html") and name in given and statement.renderer != renderer()):
            raise ArchiveError(f"{name} is missing, or is not what its events give.")
        other_pages.append(name)
    return tuple(other_pages)


def _describe_bounds(period: Period, kept: Kept) -> Iterator[str]:
    sizes = kept.sizes
    if period.first and not any(period.first <= size <= period.start for size in sizes):
        yield (
            f"That no event before {period.first} belongs to the period rests on the operator's "
            "clock. A pack made with a checkpoint that you kept before the period settles it."
        )
    if period.terms.until and not period.is_closed:
        yield "No event shows that the period was over, so more documents may have come in it."
    if sizes and (changed := period.num_changed_since(sizes[-1])):
        yield (
            f"{changed:,} of its documents arrived or changed after your newest checkpoint. "
            "An operator who knew the seed by then could have steered the sample."
        )


def _describe_contents(pack: Pack) -> Iterator[str]:
    if not pack.statement.terms.schedule:
        yield "It has no schedule of values, so no control totals."
    sample = map(pack.evidence.period.document, pack.summary.sample)
    if erased := [each.id for each in sample if each.state == "erased"]:
        yield f"These sampled documents were erased, and have only an outline: {', '.join(erased)}."
    if pages := pack.other_pages:
        yield (
            f"Do not open the pages in the ZIP file: {len(pages)} of them, such as {pages[0]}, "
            "differ from what this onrecord writes. Read those that were unpacked."
        )
