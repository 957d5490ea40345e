"""Builds an answer's grammar: JSON whose values can only be quotes of the text shown."""

import json
import re
from collections.abc import Iterable, Sequence

from app.extraction.propose.candidates import (
    candidates_of,
    lookalikes,
    quotable_spans,
    quote_forms,
)
from app.extraction.propose.rows import anchor_column, row_slots
from app.extraction.spec.extractor import MAX_ITEMS, MAX_LENGTH, FieldSpec
from app.extraction.text.spans import TextSpan, collapse_whitespace, lines, words
from app.extraction.values.typed_text import TypedText
from inference.grammar import (
    Concat,
    Expression,
    FreeText,
    Grammar,
    OneOf,
    Quote,
    Ref,
    Repeat,
    Substrings,
    Trimmed,
)

_NO_VALUE = Concat(())


def escape(text: str) -> str:
    """Escapes text for the inside of a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1]


def build_grammar(
    document: TypedText, specs: Sequence[FieldSpec], spans: Sequence[TextSpan]
) -> Grammar:
    """A field with hints is offered only the candidates that they rank first."""
    builder = _GrammarBuilder(document)
    values = [builder.field(spec, spans) for spec in specs]
    rules = {ref.name: body for body, ref in builder.refs.items()}
    return Grammar({"start": _object(specs, values), **rules})


def chunks(text: str, span: TextSpan, extent: str) -> list[str]:
    """Splits a span into chunks. A text quote is a run of consecutive chunks."""
    if extent == "words":
        return list(words(collapse_whitespace(span.of(text))))
    pieces: list[str] = []
    for line in lines(text, span):
        cells = [collapse_whitespace(cell) for cell in line.of(text).split("\t")]
        for cell in filter(None, cells):
            phrases = re.split(r"( ?(?:[(),:;.|\[\]<>*]| -(?= )) ?)", cell)
            if extent == "lines":
                pieces.append(cell)
            else:
                pieces += [
                    part for phrase in phrases for part in re.split("(^ | $)", phrase) if part
                ]
            pieces.append(" ")
    return pieces[:-1]


class _GrammarBuilder:
    def __init__(self, document: TypedText) -> None:
        self.document = document
        self.refs: dict[Expression, Ref] = {}

    def field(self, spec: FieldSpec, spans: Sequence[TextSpan]) -> Expression:
        if spec.type != "list":
            return _or_null(self._value(spec, spans))
        if spec.is_windowed_list:
            return self._items_in_order(spec, spans[0])
        cells = [self._value(column, spans, cells=True) for column in spec.columns]
        if all(cell == _NO_VALUE for cell in cells):
            return "[]"
        item = self._rule(cells[0] if spec.of else _object(spec.fields, map(_or_null, cells)))
        return Concat(("[", Repeat(_up_to(spec.max_items or MAX_ITEMS, item)), "]"))

    def _items_in_order(self, spec: FieldSpec, window: TextSpan) -> Expression:
        """Items follow the document and keep to their own lines, so the model cannot loop."""
        anchor = anchor_column(spec)
        later = None
        for slot in reversed(row_slots(self.document, spec, window)):
            cells = [
                self._value(column, [slot.anchor], cells=True, in_row=True)
                if column == anchor
                else _or_null(self._value(column, [slot.block], cells=True, in_row=True))
                for column in spec.columns
            ]
            # An excluded word can leave the anchor, which is never null, nothing to quote.
            if _NO_VALUE in cells:
                continue
            item = self._rule(cells[0] if spec.of else _object(spec.fields, cells))
            items = _up_to(slot.max_items, item)
            if later:
                items = OneOf((Concat((items, Repeat(Concat((", ", later))))), later))
            later = self._rule(items)
        return Concat(("[", Repeat(later), "]")) if later else "[]"

    def _value(
        self,
        spec: FieldSpec,
        spans: Sequence[TextSpan],
        *,
        cells: bool = False,
        in_row: bool = False,
    ) -> Expression:
        """A terminal, or `_NO_VALUE` if the spans hold no possible value."""
        text, max_length = self.document.text, spec.max_length or MAX_LENGTH
        if spec.type == "boolean":
            return self._terminal(OneOf(("true", "false")))
        if spec.type == "choice":
            return self._one_of(spec.choices)
        if spec.typed:
            found = [one for span in spans for one in self.document.candidates(spec.type, span)]
            if cells or spec.has_hints:
                found = candidates_of(self.document, spec, spans, cells=cells)
            if cells:
                return self._one_of(collapse_whitespace(one.span.of(text)) for one in found)
            return self._one_of(
                form for one in found for form in quote_forms(text, spec, one.span, spans)
            )
        if not spec.quote:
            return self._terminal(FreeText(max_length))
        if found_spans := lookalikes(text, spec, spans):
            return self._one_of(collapse_whitespace(span.of(text)) for span in found_spans)
        sources = tuple(
            self._terminal(Substrings(escaped))
            for span in quotable_spans(text, spec, spans)
            if (escaped := tuple(map(escape, chunks(text, span, spec.extent))))
        )
        if not sources:
            return _NO_VALUE
        # A row's lines bound its cells, and a count for each of them would exhaust the matcher.
        limit = None if in_row else max_length
        return self._terminal(Quote(sources, self._terminal(Trimmed()), limit))

    def _one_of(self, texts: Iterable[str]) -> Expression:
        options = tuple(f'"{escape(text)}"' for text in dict.fromkeys(texts))
        return self._terminal(OneOf(options)) if options else _NO_VALUE

    def _terminal(self, body: Expression) -> Ref:
        return self.refs.setdefault(body, Ref(f"T{len(self.refs)}"))

    def _rule(self, body: Expression) -> Ref:
        return self.refs.setdefault(body, Ref(f"r{len(self.refs)}"))


def _object(specs: Sequence[FieldSpec], values: Iterable[Expression]) -> Concat:
    keys = [f'{", " if index else "{"}"{spec.name}": ' for index, spec in enumerate(specs)]
    return Concat((*map(Concat, zip(keys, values, strict=True)), "}"))


def _up_to(count: int, item: Ref) -> Expression:
    """From one to `count` items, separated by commas."""
    return Concat((item, Repeat(Concat((", ", item)), (0, count - 1)))) if count > 1 else item


def _or_null(value: Expression) -> Expression:
    return "null" if value == _NO_VALUE else OneOf((value, "null"))
