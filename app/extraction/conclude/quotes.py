"""From one value of an answer to a field, with its evidence and its confidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from app.extraction.choose.grammar import escape
from app.extraction.conclude.answers import JsonNode, ParsedOutput
from app.extraction.evidence.locate import cite, currency_of, find_quote, likeliest_first
from app.extraction.propose.candidates import offered, spellings
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan, collapse_whitespace, fold
from app.extraction.values.document import Candidate, TypedText
from app.reading.result import Reading
from ledger.format.fields import Field


@dataclass(frozen=True)
class Call:
    """An answer beside what it was asked about."""

    reading: Reading
    document: TypedText
    spans: Sequence[TextSpan]
    output: ParsedOutput

    def find(self, spec: FieldSpec, node: JsonNode, *, cells: bool = False) -> list[Candidate]:
        if spec.inferred or not isinstance(node.value, str):
            return []
        return find_quote(self.document, spec, node.value, self.spans, cells=cells)

    def single(self, spec: FieldSpec, node: JsonNode) -> Field:
        found = likeliest_first(self.document.text, spec, self.find(spec, node))
        if spec.label and found:
            # The label chose one place. Wherever else the amount stands is evidence too.
            quote = found[0].span.of(self.document.text)
            others = find_quote(self.document, spec, quote, self.spans)
            found += likeliest_first(self.document.text, spec, others)
        return self.field(spec, node, found)

    def field(self, spec: FieldSpec, node: JsonNode, found: Sequence[Candidate]) -> Field:
        written = node.value
        if isinstance(written, list | dict):
            raise self.output.invalid(f"gives {spec.name} more than one value")
        if written is None:
            field = Field(status="unread" if self.reading.unread_pages else "not_found")
        elif spec.inferred:
            field = _judgement(spec, written)
        elif not found:
            # Only an engine that ignores the grammar gets here. What it made up is not kept.
            field = Field(status="invalid")
        else:
            field = self._quotation(spec, found)
        confidence, closest = self.output.certainty(node, self._harmless(spec, node, found))
        return field.model_copy(update={"confidence": confidence, "closest": closest})

    def _quotation(self, spec: FieldSpec, found: Sequence[Candidate]) -> Field:
        field, values = cite(self.reading, [one.span for one in found]), found[0].values
        field = field.model_copy(update={"currency": currency_of(self.document, spec, found[0])})
        if len(values) == 1:
            return field.model_copy(update={"value": values[0]})
        status = "ambiguous" if values else "invalid"
        return field.model_copy(update={"status": status, "candidates": values})

    def _harmless(
        self, spec: FieldSpec, node: JsonNode, found: Sequence[Candidate]
    ) -> Callable[[bytes], bool]:
        """Tells whether another way to begin a quote could only have led to the same value."""
        if not found:
            return lambda _: False
        text = self.document.text
        if not spec.typed:
            same = fold(str(node.value))
            return lambda begun: _closed(begun) and fold(begun.decode(errors="ignore")) == same

        @cache
        def ways() -> list[tuple[bytes, bool]]:
            # A precedent may have lifted the field's hints from the grammar.
            narrowed = found[0] in offered(self.document, spec, self.spans)
            return [
                (f'"{escape(way)}"'.encode(), one.values == found[0].values)
                for one in offered(self.document, spec if narrowed else spec.unnarrowed, self.spans)
                for way in spellings(text, spec, one.span, self.spans)
            ]

        def harmless(begun: bytes) -> bool:
            ends = [same for way, same in ways() if way.startswith(begun) or begun.startswith(way)]
            return bool(ends) and all(ends)

        return harmless


def _closed(begun: bytes) -> bool:
    return begun.replace(b"\\\\", b"").replace(b'\\"', b"").count(b'"') >= 2


def _judgement(spec: FieldSpec, written: str | bool) -> Field:
    if spec.type == "boolean":
        allowed = isinstance(written, bool)
    else:
        allowed = isinstance(written, str) and bool(collapse_whitespace(written))
        allowed = allowed and (not spec.choices or written in spec.choices)
    if not allowed:
        return Field(status="invalid", inferred=True)
    return Field(status="found", value=written, inferred=True)
