"""Writes a pack. It is put together in a temporary folder, so its size costs no memory."""

import base64
import zipfile
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from app.audit.explain.explain import prove_inclusion, to_base64
from app.audit.pack.pages import Evidence, digest_folder, renderer, write_pages
from app.audit.pack.period import CATALOG_SUBJECTS, Period
from app.audit.pack.schedule import Schedule
from app.audit.pack.tables import Summary, write_tables
from app.audit.pack.terms import FINDINGS, HEADER, PERIOD, PackRequest, Statement
from app.audit.verify import archive
from app.audit.verify.archive import part_name, split_part
from app.audit.verify.bundle_writer import relevant_events
from app.audit.verify.links import require_prefix
from app.state.intake import examples_used
from ledger.attest import export
from ledger.format.contents import Contents
from ledger.format.events import CLOCK, EXTRACTORS
from ledger.format.parts import Part, PartRef
from ledger.signing.signer import CheckpointSigner
from ledger.store.ledger import Ledger
from ledger.store.tree import Tree
from onrecord.errors import Code, ConflictError, LedgerError, RefusalError
from onrecord.proofs import attestations
from onrecord.proofs.notes import read_checkpoint
from projections.folds.catalog import fold_extractors
from projections.folds.document import fold_document

BATCH_EVENTS = 1000


def write_pack(
    ledger: Ledger, signer: CheckpointSigner, request: PackRequest, file: IO[bytes]
) -> tuple[Statement, Summary]:
    terms = request.terms()
    kept = [require_prefix(ledger, each) for each in request.checkpoints]
    signed, key = signer.attested_checkpoint(), signer.verifier_key()
    checkpoint, tree = read_checkpoint(signed)[1], Tree(ledger)
    first = min([_anchor(ledger, terms.since, checkpoint.size), *kept])
    frontier = tree.frontier(first)
    hashes = tuple(map(to_base64, frontier.hashes))
    with TemporaryDirectory(prefix="onrecord-") as name, Path(name, PERIOD).open("w+b") as spool:
        draft = _Draft(ledger, Path(name))
        period = Period(terms, frontier, spool)
        for start in range(first, checkpoint.size, BATCH_EVENTS):
            for envelope in ledger.read(start - 1, min(BATCH_EVENTS, checkpoint.size - start)):
                period.add(envelope)
        spool.flush()
        if period.frontier.root() != checkpoint.root:
            detail = "The events do not match their checkpoint. Run `onrecord verify`."
            raise LedgerError(Code.DAMAGED, detail)
        evidence = draft.add_catalogs(period, signed, key)
        if attested := export.for_range(ledger, first, checkpoint.size):
            (draft.folder / attestations.FILE).write_bytes(attested)
        summary = draft.add_tables(evidence)
        withheld = draft.add_sample(evidence, summary.sample, request.includes_precedents)
        write_pages(draft.folder, evidence, summary)
        statement = Statement(
            tree_size=checkpoint.size,
            key=key,
            withheld=withheld,
            files=digest_folder(draft.folder),
            terms=terms,
            first_position=first,
            frontier=hashes,
            renderer=renderer(),
        )
        note = signer.sign(f"{HEADER}\n{statement.model_dump_json()}")
        if signer.verifier_key() != key:
            raise ConflictError("The signing key changed while the pack was made. Make it again.")
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped:
            zipped.writestr(archive.STATEMENT, note)
            for member in statement.files:
                zipped.write(draft.folder / member, member)
    return statement, summary


def _anchor(ledger: Ledger, since: str, size: int) -> int:
    """The position before the first event that is stamped `since` or later, or else 0."""

    def time_of(position: int) -> str:
        return ledger.read(position - 1, 1)[0].time

    # Times are in order from one reset of the clock to the next.
    resets = [each.position for each in ledger.about(CLOCK, through=size - 1)]
    for start, stop in pairwise([0, *resets, size]):
        if (found := bisect_left(range(size), since, start, stop, key=time_of)) < stop:
            return max(found - 1, 0)
    return max(size - 1, 0)


class _Draft:
    """The pack's files, in a folder."""

    def __init__(self, ledger: Ledger, folder: Path) -> None:
        self._ledger, self.folder = ledger, folder
        (folder / archive.PARTS).mkdir()

    def add_catalogs(self, period: Period, signed: str, key: str) -> Evidence:
        """Adds the events of extractors, engines, people and keys from before the period."""
        found = self._ledger.about_many(CATALOG_SUBJECTS, through=period.first - 1).values()
        earlier = sorted((x for each in found for x in each), key=lambda x: x.position)
        proofs = [prove_inclusion(Tree(self._ledger), each, period.size) for each in earlier]
        (self.folder / archive.EVENTS).write_bytes(b"".join(x.raw + b"\n" for x in earlier))
        (self.folder / archive.PROOFS).write_bytes(archive.Inclusions.dump_json(proofs))
        (self.folder / archive.CHECKPOINT).write_bytes(signed.encode())
        evidence = Evidence(period, period.catalogs(earlier), self._read_parts, signed, key)
        self._add_parts(evidence.name_parts().values())
        return evidence

    def add_tables(self, evidence: Evidence) -> Summary:
        terms = evidence.period.terms
        if not terms.schedule:
            return write_tables(self.folder, evidence.period, None)
        with (self.folder / FINDINGS).open("wb") as findings:

            def add_findings(ref: PartRef) -> Part:
                if (part := self._ledger.parts([ref]).get(ref)) is None:
                    raise _erased_meanwhile(ref.owner)
                findings.write(b'"%s"\n' % base64.b64encode(part.salt + part.content))
                return part

            def add_definition(ref: PartRef) -> Part:
                return self._add_parts([ref])[ref]

            extractors = fold_extractors(evidence.catalogs.get(EXTRACTORS, ()))
            schedule = Schedule(extractors, add_findings, add_definition, terms.by_amount)
            summary = write_tables(self.folder, evidence.period, schedule)
        if terms.by_amount is not None and summary.documents and not schedule.units:
            names = ", ".join(sorted({each.field for each in summary.totals or ()})) or "none"
            raise RefusalError(
                Code.INVALID_REQUEST,
                f"No document of the period has an amount in {terms.by_amount!r}. "
                f"The fields that have amounts are: {names}.",
            )
        return summary

    def add_sample(
        self, evidence: Evidence, sample: Sequence[str], with_precedents: bool
    ) -> tuple[str, ...]:
        """Adds the sampled documents' content. Returns the precedents that were withheld."""
        withheld: set[str] = set()
        for document_id in sample:
            record = evidence.record(document_id)
            refs = {ref for each in relevant_events(self._ledger, record) for ref in each.parts}
            examples = examples_used(record.document, Contents(self._ledger.parts))
            refs |= {each.reading for each in examples}
            quoted = record.precedents | {each.document_id for each in examples}
            others = set() if with_precedents else quoted - set(sample)
            added = self._add_parts(ref for ref in refs if ref.owner not in others)
            if record.document.state != "erased" and record.document.reading not in added:
                raise _erased_meanwhile(document_id)
            withheld |= others
        found = map(fold_document, self._ledger.about_many(withheld).values())
        return tuple(sorted(each.id for each in found if each and each.state != "erased"))

    def _add_parts(self, refs: Iterable[PartRef]) -> dict[PartRef, Part]:
        parts = self._ledger.parts(refs)
        for ref, part in parts.items():
            (self.folder / part_name(ref)).write_bytes(part.salt + part.content)
        return parts

    def _read_parts(self, refs: Iterable[PartRef]) -> dict[PartRef, Part]:
        """Pages are written from the pack's own parts, so they show nothing that is withheld."""
        paths = {ref: self.folder / part_name(ref) for ref in refs}
        return {x: split_part(x.owner, y.read_bytes()) for x, y in paths.items() if y.exists()}


def _erased_meanwhile(document_id: str) -> ConflictError:
    return ConflictError(f"{document_id} was erased while the pack was made. Make it again.")
