"""What a document can be found by. The index and the check of each candidate both go by this."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property

from pydantic import BaseModel

from ledger.format.contents import Contents, DocumentLabel
from ledger.format.fields import Field, Findings
from projections import keys
from projections.folds.document import Document
from projections.search.ranges import keyed_points
from projections.search.words import indexed_words, missing_words


class _StoredText(BaseModel):
    """The one member of a reading that is searched."""

    text: str


class Searchable:
    def __init__(self, document: Document, contents: Contents) -> None:
        self._document, self._contents = document, contents
        self._label = contents.get(document.received.event.label, DocumentLabel)

    @cached_property
    def _fields(self) -> list[dict[str, Field]]:
        refs = (conclusion.current.findings for conclusion in self._document.conclusions)
        found = (self._contents.get(ref.part, Findings) for ref in refs if ref)
        return [findings.fields for findings in found if findings]

    @cached_property
    def keys(self) -> set[str]:
        found = {key for fields in self._fields for key in keys.value_keys(fields)}
        if label := self._label:
            found.add(keys.content_key(label.sha256))
            found.update(keys.metadata_keys(label.metadata))
            if label.reference is not None:
                found.add(keys.reference_key(label.reference))
        return found

    @cached_property
    def points(self) -> set[tuple[str, Decimal]]:
        return set(keyed_points((name, value) for name, value, _ in self._values()))

    @cached_property
    def words(self) -> str:
        return indexed_words([*self._received_texts(), *self._value_texts()])

    def has_words(self, query: Sequence[str]) -> bool:
        """Whether each starts one of its `words`. Most are printed, so the values come last."""
        missing = missing_words(self._received_texts(), query)
        return not (missing and missing_words(self._value_texts(), missing))

    def _received_texts(self) -> Iterator[str]:
        if reading := self._contents.get(self._document.reading, _StoredText):
            yield reading.text
        if label := self._label:
            yield from filter(None, (label.file_name, label.reference))

    def _value_texts(self) -> Iterator[str]:
        for _, value, field in self._values():
            yield from filter(None, (value, field.currency))

    def _values(self) -> Iterator[tuple[str, str, Field]]:
        for fields in self._fields:
            for name, field in keys.scalar_fields(fields):
                if isinstance(field.value, str):
                    yield name, field.value, field
