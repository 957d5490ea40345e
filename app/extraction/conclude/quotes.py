"""Turns one value of an answer into a field, with its evidence and confidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from app.extraction.choose.context import Context
from app.extraction.choose.grammar import escape
from app.extraction.conclude.answers import JsonNode, ParsedOutput
from app.extraction.evidence.locate import cite, currency_of, find_quote, rank_occurrences
from app.extraction.propose.candidates import quote_forms
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan, collapse_whitespace, fold
from app.extraction.values.typed_text import Candidate, TypedText
from app.reading.result import Reading
from ledger.format.fields import Field


@dataclass(frozen=True)
class AnsweredCall:
    """A parsed answer, with the document and the spans that the call was shown."""

    reading: Reading
    document: TypedText
    spans: Sequence[TextSpan]
    output: ParsedOutput
    context: Context

    def find(self, spec: FieldSpec, node: JsonNode, *, cells: bool = False) -> list[Candidate]:
        if spec.inferred or not isinstance(node.value, str):
            return []
        return find_quote(self.document, spec, node.value, self.spans, cells=cells)

    def occurrences(self, spec: FieldSpec, node: JsonNode) -> list[Candidate]:
        """Where a scalar's quote stands in the text, the likeliest place first."""
        found = rank_occurrences(self.document.text, spec, self.find(spec, node))
        if spec.label and found:
            # The label picks one occurrence. The amount's other occurrences are evidence too.
            quote = found[0].span.of(self.document.text)
            others = find_quote(self.document, spec, quote, self.spans)
            found += rank_occurrences(self.document.text, spec, others)
        return found

    def field(self, spec: FieldSpec, node: JsonNode, found: Sequence[Candidate]) -> Field:
        written = node.value
        if isinstance(written, list | dict):
            raise self.output.invalid(f"gives {spec.name} more than one value")
        if written is None:
            field = absent_field(self.reading)
        elif spec.inferred:
            field = _inferred_field(spec, written)
        elif not found:
            # Only an engine that ignores the grammar gets here. What it made up is not kept.
            field = Field(status="invalid")
        else:
            field = quoted_field(self.reading, self.document, spec, found)
        confidence, closest = self.output.certainty(node, self.harmless(spec, node, found))
        return field.model_copy(update={"confidence": confidence, "closest": closest})

    def harmless(
        self, spec: FieldSpec, node: JsonNode, found: Sequence[Candidate]
    ) -> Callable[[bytes], bool]:
        """Returns a test of whether a runner-up's prefix could only have led to the same value."""
        if not found:
            return lambda _: False
        text = self.document.text
        if not spec.typed:
            same = fold(str(node.value))
            return lambda start: _is_whole(start) and fold(start.decode(errors="ignore")) == same

        @cache
        def forms() -> list[tuple[bytes, bool]]:
            return [
                (f'"{escape(form)}"'.encode(), one.values == found[0].values)
                for span in self.spans
                for one in self.document.candidates(spec.type, span)
                for form in quote_forms(text, spec, one.span, self.spans)
            ]

        def harmless(start: bytes) -> bool:
            ends = [
                same for form, same in forms() if form.startswith(start) or start.startswith(form)
            ]
            return bool(ends) and all(ends)

        return harmless


def absent_field(reading: Reading) -> Field:
    return Field(status="unread" if reading.unread_pages else "not_found")


def quoted_field(
    reading: Reading, document: TypedText, spec: FieldSpec, found: Sequence[Candidate]
) -> Field:
    field, values = cite(reading, [one.span for one in found]), found[0].values
    field = field.model_copy(update={"currency": currency_of(document, spec, found[0])})
    if len(values) == 1:
        return field.model_copy(update={"value": values[0]})
    status = "ambiguous" if values else "invalid"
    return field.model_copy(update={"status": status, "candidates": values})


def _is_whole(start: bytes) -> bool:
    return start.replace(b"\\\\", b"").replace(b'\\"', b"").count(b'"') >= 2


def _inferred_field(spec: FieldSpec, written: str | bool) -> Field:
    if spec.type == "boolean":
        allowed = isinstance(written, bool)
    else:
        allowed = isinstance(written, str) and bool(collapse_whitespace(written))
        allowed = allowed and (not spec.choices or written in spec.choices)
    if not allowed:
        return Field(status="invalid", inferred=True)
    return Field(status="found", value=written, inferred=True)
