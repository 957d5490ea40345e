"""What a document can be found by. The index and the check of each candidate both go by this."""

from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property

from pydantic import BaseModel

from ledger.format.contents import Contents, DocumentLabel
from ledger.format.fields import Field, Findings
from projections import keys
from projections.document import Document
from projections.search.ranges import keyed_points
from projections.search.words import indexed_words


class _StoredText(BaseModel):
    """The one member of a reading that is searched."""

    text: str


class Searchable:
    def __init__(self, document: Document, contents: Contents) -> None:
        self._document, self._contents = document, contents
        self._label = contents.get(document.received.event.label, DocumentLabel)
        refs = (conclusion.current.findings for conclusion in document.conclusions)
        found = (contents.get(ref.part, Findings) for ref in refs if ref)
        self._fields = [findings.fields for findings in found if findings]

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
        reading, label = self._contents.get(self._document.reading, _StoredText), self._label
        texts = [text for _, value, field in self._values() for text in (value, field.currency)]
        texts += [reading.text] if reading else []
        texts += [label.file_name, label.reference] if label else []
        return indexed_words(filter(None, texts))

    def _values(self) -> Iterator[tuple[str, str, Field]]:
        for fields in self._fields:
            for name, field in keys.scalar_fields(fields):
                if isinstance(field.value, str):
                    yield name, field.value, field
