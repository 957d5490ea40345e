"""Writes a pack's report and a page for each sampled document, from the pack's own files."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from app.audit.explain.explain import explain_record
from app.audit.explain.narration import narrate
from app.audit.explain.report import NO_PROOF, render_page, render_report
from app.audit.pack.period import Period
from app.audit.pack.tables import Summary, outcomes_of
from app.audit.verify.archive import REPORT
from app.state.record import DocumentRecord
from ledger.format.contents import Contents
from ledger.format.envelope import Envelope
from ledger.format.events import PRINCIPALS
from ledger.format.parts import Part, PartRef
from projections.folds.catalog import fold_principals

# A browser chokes on more, and exceptions.csv has them all.
MAX_EXCEPTIONS_SHOWN = 500


@dataclass(frozen=True)
class Evidence:
    """What a pack holds, whether it is being written or has been read."""

    period: Period
    catalogs: Mapping[str, Sequence[Envelope]]
    parts: Callable[[Iterable[PartRef]], Mapping[PartRef, Part]]
    checkpoint: str
    key: str

    def record(self, document_id: str) -> DocumentRecord:
        document, position = self.period.document(document_id), self.period.size - 1
        return DocumentRecord.fold(position, document, self.catalogs, Contents(self.parts))

    def name_parts(self) -> dict[str, PartRef]:
        """The part that names each actor of an exception."""
        actors = {each.envelope.actor for each in self.period.exceptions()}
        principals = fold_principals(self.catalogs.get(PRINCIPALS, ()))
        return {id_: principals[id_].name for id_ in sorted(actors & principals.keys())}


def write_pages(folder: Path, evidence: Evidence, summary: Summary) -> None:
    (folder / "sample").mkdir()
    sample = []
    for number, document_id in enumerate(summary.sample, 1):
        record, page = evidence.record(document_id), f"sample/{number}.html"
        explanation = explain_record(record, NO_PROOF)
        report = render_report(record, explanation, evidence.checkpoint, evidence.key)
        (folder / page).write_bytes(report)
        outcomes = [(x and x.extractor, outcome) for x, outcome in outcomes_of(record.document)]
        sample.append((page, explanation.document, outcomes))
    contents, shown = Contents(evidence.parts), evidence.period.exceptions()
    report = render_page(
        "pack/report.html",
        evidence=evidence,
        terms=evidence.period.terms,
        summary=summary,
        sample=sample,
        exceptions=[(*x, narrate(x.envelope.event)) for x in islice(shown, MAX_EXCEPTIONS_SHOWN)],
        names={id_: contents.note(ref) for id_, ref in evidence.name_parts().items()},
    )
    (folder / REPORT).write_bytes(report)


def digest_folder(folder: Path) -> dict[str, str]:
    digests = {}
    for path in sorted(each for each in folder.rglob("*") if each.is_file()):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digests[path.relative_to(folder).as_posix()] = digest.hexdigest()
    return digests


@cache
def renderer() -> str:
    """A digest of the source that pages depend on. A page's wording may change between releases,
    so only the same source can be expected to write the same bytes."""
    root, digest = Path(__file__).parents[3], hashlib.sha256()
    for package in ("app", "inference", "ledger", "projections"):
        found = (each for each in (root / package).rglob("*") if each.suffix in (".py", ".html"))
        for path in sorted(found, key=Path.as_posix):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()
