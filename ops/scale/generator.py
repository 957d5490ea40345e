"""Generates copies of real extractions, each with ids, salts and search keys of its own."""

import hashlib
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from app.records.append import new_id
from app.state.record import CATALOGS
from ledger.format.contents import DocumentLabel, pack, unpack
from ledger.format.envelope import Envelope
from ledger.format.events import DocumentReceived, Event, ExtractionConcluded
from ledger.format.fields import Findings
from ledger.format.parts import Part, PartRef
from ledger.store.ledger import Ledger

_ID = re.compile(r"(?:doc|ext|try)_[0-9a-f]{24}")


@dataclass(frozen=True)
class Transaction:
    events: list[Event]
    parts: list[Part]
    actor: str

    def append_to(self, ledger: Ledger) -> None:
        ledger.append(self.events, actor=self.actor, parts=self.parts)


class DocumentGenerator:
    def __init__(self, original: Ledger) -> None:
        subjects = original.about_many(original.subjects())
        envelopes = [envelope for each in subjects.values() for envelope in each]
        parts = original.parts(ref for envelope in envelopes for ref in envelope.parts)
        self.catalogs = [
            Transaction([each.event], [parts[ref] for ref in each.parts], each.actor)
            for subject in CATALOGS
            for each in subjects.pop(subject, [])
        ]
        named = {ref for each in subjects.values() for envelope in each for ref in envelope.parts}
        self.template = [parts[ref] for ref in named if ref.owner not in subjects]
        """The prompt template's parts: appended with the first answers, shared by the rest."""
        self._originals = [_Original(each, parts) for each in subjects.values()]
        self._rng = random.Random()
        self.file_bytes = sum(len(each.file) for each in self._originals) / len(subjects)
        self.events_per_document = sum(map(len, subjects.values())) / len(subjects)

    def documents(self, count: int) -> Iterator[list[Transaction]]:
        for number in range(count):
            yield self._originals[number % len(self._originals)].copy(self._rng)


class _Original:
    def __init__(self, envelopes: list[Envelope], parts: dict[PartRef, Part]) -> None:
        subject = envelopes[0].subject
        self._parts = {ref: part for ref, part in parts.items() if ref.owner == subject}
        # The events of one append share their time.
        self._appends = [
            (actor, [(type(e.event), e.event.model_dump_json(), e.parts) for e in together])
            for (_, actor), together in groupby(envelopes, lambda e: (e.time, e.actor))
        ]
        self._ids = set(_ID.findall("".join(each.raw.decode() for each in envelopes)))
        events = [envelope.event for envelope in envelopes]
        [received] = (event for event in events if isinstance(event, DocumentReceived))
        [concluded] = (event for event in events if isinstance(event, ExtractionConcluded))
        self._label, self._findings = received.label, concluded.findings.part
        self.file = parts[received.file].content

    def copy(self, rng: random.Random) -> list[Transaction]:
        owner = new_id("doc")
        parts = {ref: Part.new(owner, part.content) for ref, part in self._parts.items()}
        parts |= self._unique_parts(owner, rng)
        names = {old.commitment: new.ref.commitment for old, new in parts.items()}
        names |= {id_: new_id(id_.partition("_")[0]) for id_ in self._ids}
        names[self._label.owner] = owner
        transactions = []
        for actor, events in self._appends:
            transactions.append(copy := Transaction([], [], actor))
            for kind, data, refs in events:
                renamed = '"'.join([names.get(text, text) for text in data.split('"')])
                copy.events.append(kind.model_validate_json(renamed))
                copy.parts.extend(parts.pop(ref) for ref in refs if ref in parts)
        return transactions

    def _unique_parts(self, owner: str, rng: random.Random) -> dict[PartRef, Part]:
        """Gives a copy its own reference, hash and total: a few keys would flatter the indexes."""
        own = {"reference": new_id("ref"), "sha256": hashlib.sha256(owner.encode()).hexdigest()}
        label = unpack(self._parts[self._label], DocumentLabel).model_copy(update=own)
        findings = unpack(self._parts[self._findings], Findings)
        amount = f"{rng.randrange(100, 10_000_000) / 100:.2f}"
        findings.fields["total"] = findings.fields["total"].model_copy(update={"value": amount})
        return {self._label: pack(owner, label), self._findings: pack(owner, findings)}
