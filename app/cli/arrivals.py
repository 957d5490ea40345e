"""Turns the files that a command is given into items to extract."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, NoReturn

from pydantic import JsonValue
from typer import Option

from app.cli import options as o
from app.cli.batch import Item
from app.cli.files import read_file
from app.cli.render.output import print_note
from app.queue.protocol import Job
from app.records.append import replace_surrogates
from app.records.documents.ingest import ExtractionOptions, ingest
from app.records.documents.refusals import record_refusal, recording_refusal
from app.records.documents.submission import make_label, read_submission
from app.records.intake.options import auto_names, kind_options
from app.records.intake.receive import receive
from app.records.retention.schedules import make_periods
from app.state.intake import Origin, found_in, left_out_of
from app.state.record import load_document
from app.wiring import Service
from ledger.format.contents import Contents
from ledger.format.events import KindOptions, Periods
from onrecord.errors import Code, RefusalError

KeepDays = Annotated[int | None, Option(help="Nothing erases it sooner after its arrival.")]
EraseAfterDays = Annotated[int | None, Option(help="It then falls due for erasure.")]


def resolve_options(
    service: Service, extractor: str, locale: str | None, actor: str
) -> ExtractionOptions | KindOptions:
    """Reads --extractor: a name, a file, or `auto` with any of those after a colon."""
    if (names := auto_names(service.ledger, extractor)) is None:
        return ExtractionOptions(o.resolve_extractor(service, extractor, actor), locale)
    versions = [o.resolve_extractor(service, name, actor) for name in names]
    return kind_options(service.ledger, versions, locale)


@dataclass(frozen=True)
class Arrivals:
    """How a command stores each of its files."""

    service: Service
    actor: str
    options: ExtractionOptions | KindOptions
    reference: str | None = None
    metadata: str | None = None
    password: str | None = None
    encoding: str | None = None
    keep_days: int | None = None
    erase_after_days: int | None = None

    @property
    def periods(self) -> Periods:
        least = self.service.settings.min_retention_days
        return make_periods(self.keep_days, self.erase_after_days, least)

    def items(self, path: Path, file: bytes | None = None, key: str | None = None) -> list[Item]:
        """An item for each document in a file. Under the same `key`, it is stored only once."""
        about: dict[str, JsonValue] = {"path": replace_surrogates(str(path))}
        if isinstance(self.options, ExtractionOptions):
            store = recording_refusal(self.service.ledger, self.actor)(self._ingest)
            return [Item(about, partial(store, self.options, path, file, key))]
        try:
            file = read_file(path) if file is None else file
            label = make_label(file, path.name, self.reference, self.metadata)
            id_ = receive(
                self.service.ledger,
                file,
                label,
                self.options,
                actor=self.actor,
                password=self.password,
                charset=self.encoding,
                idempotency_key=key,
                periods=self.periods,
            )
        except RefusalError as refusal:
            record_refusal(self.service.ledger, refusal, self.actor)
            return [Item(about, partial(_refuse, refusal.code, refusal.detail))]
        return list(items_in(self.service, id_, about))

    def _ingest(
        self, options: ExtractionOptions, path: Path, file: bytes | None, key: str | None
    ) -> Job:
        submission = read_submission(
            read_file(path) if file is None else file,
            file_name=path.name,
            reference=self.reference,
            metadata=self.metadata,
            password=self.password,
            charset=self.encoding,
        )
        # The model is loaded only now, so that a bad file is refused at once.
        return ingest(
            self.service.ledger,
            submission,
            options,
            actor=self.actor,
            worker=self.service.prepare_worker(),
            idempotency_key=key,
            periods=self.periods,
        )


def items_in(service: Service, document_id: str, about: dict[str, JsonValue]) -> Iterator[Item]:
    """An item for each document in a stored file, and for each member that was refused."""
    ledger = service.ledger
    file = load_document(ledger, document_id)
    for document in found_in(ledger, file):
        found = document.intake.found.event if document.intake.found else None
        origin = Contents(ledger.parts).get(found.origin, Origin) if found else None
        place: dict[str, JsonValue] = {
            "document_id": document.id,
            "parent_id": document.intake.parent_id,
            "member": " / ".join(origin.path) or None if origin else None,
            "pages": list(found.pages) if found and found.pages else None,
        }
        if document.state == "active":
            yield Item(about | place, partial(_classify, service, document.id))
    for member in left_out_of(file, Contents(ledger.parts)):
        name = " / ".join([str(about.get("path", document_id)), *member.path])
        if member.is_refused:
            refuse = partial(_refuse, Code(member.code), f"{name}: {member.detail}")
            yield Item(about | {"parent_id": file.id, "member": " / ".join(member.path)}, refuse)
        else:
            print_note(f"Left out {name}: {member.detail}")


def _classify(service: Service, document_id: str) -> Job | None:
    worker = service.prepare_worker()
    return asyncio.run(service.classifier.classify(service.engine, document_id, worker))


def _refuse(code: Code, detail: str) -> NoReturn:
    raise RefusalError(code, detail)
