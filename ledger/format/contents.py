"""Part contents: a document's original file, or a value as zlib-compressed JSON."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from pydantic import BaseModel, JsonValue

from ledger.format.parts import Part, PartRef
from ledger.format.value import Value
from onrecord.errors import Code, LedgerError

V = TypeVar("V", bound=BaseModel)


class DocumentLabel(Value):
    """The sender's name, reference and metadata for a document, and its size and hash."""

    file_name: str | None
    reference: str | None
    metadata: dict[str, JsonValue]
    size: int
    sha256: str


class Report(Value):
    """What a caller says of a model call that it made elsewhere."""

    model: str
    prompt: str
    parameters: dict[str, JsonValue]
    raw_output: str


class Note(Value):
    """A reason, a name or a message."""

    text: str


class Terms(Value):
    terms: tuple[str, ...]


def pack(owner: str, value: BaseModel) -> Part:
    return Part.new(owner, zlib.compress(value.model_dump_json().encode()))


def unpack(part: Part, kind: type[V]) -> V:
    return kind.model_validate_json(zlib.decompress(part.content))


class Contents:
    """Loads and caches parts as values. An erased or withheld part reads as None."""

    def __init__(self, fetch: Callable[[Iterable[PartRef]], Mapping[PartRef, Part]]) -> None:
        self._fetch = fetch
        self._parts: dict[PartRef, Part | None] = {}

    def preload(self, refs: Iterable[PartRef]) -> None:
        if wanted := {ref for ref in refs if ref not in self._parts}:
            found = self._fetch(wanted)
            self._parts.update({ref: found.get(ref) for ref in wanted})

    def part(self, ref: PartRef) -> Part | None:
        if ref not in self._parts:
            self.preload([ref])
        return self._parts[ref]

    def get(self, ref: PartRef | None, kind: type[V]) -> V | None:
        part = self.part(ref) if ref else None
        return unpack(part, kind) if part else None

    def note(self, ref: PartRef | None) -> str | None:
        note = self.get(ref, Note)
        return note.text if note else None

    def require_part(self, ref: PartRef) -> Part:
        if (part := self.part(ref)) is None:
            raise LedgerError(Code.ERASED, f"The content of {ref.owner} has been erased.")
        return part

    def require(self, ref: PartRef, kind: type[V]) -> V:
        return unpack(self.require_part(ref), kind)
