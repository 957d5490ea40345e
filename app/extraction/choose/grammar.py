"""The grammar of an answer: JSON whose values can only be quotes of what the call shows."""

import json
import re
from collections.abc import Iterable, Sequence

from app.extraction.propose.candidates import lacks_codes, named, offered, quotable, spellings
from app.extraction.propose.rows import anchor_of, places
from app.extraction.spec.extractor import MAX_ITEMS, MAX_LENGTH, Example, FieldSpec
from app.extraction.text.spans import TextSpan, collapse_whitespace, lines, words
from app.extraction.values.document import TypedText

_QUOTE = json.dumps('"')
# Not blank, and no stray punctuation at either end. It is written with negations because those
# work on bytes: with `.`, whole characters for every line of a table exceed llguidance's limits.
_TIDY = r'~/[ ,:;()\[\]]*/ & ~(/[ ,:;)\]]/ ~"") & ~(~"" /[ ,:;(\[]/)'
_CHARACTER = r'([^"\\\x00-\x1f]|\\["\\])'


def escape(text: str) -> str:
    """Text as it stands inside a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1]


def build_grammar(
    document: TypedText,
    specs: Sequence[FieldSpec],
    spans: Sequence[TextSpan],
    examples: Sequence[Example],
) -> str:
    grammar = _Grammar(document)
    values = []
    for spec in specs:
        samples = [*spec.examples, *(example.fields.get(spec.name) for example in examples)]
        absent = spec.type == "text" and spec.quote and lacks_codes(document, samples, spans)
        values.append(_or_null("") if absent else grammar.field(spec, spans))
    return "\n".join([f"start: {_object(specs, values)}", *grammar.definitions()]) + "\n"


def chunks(text: str, span: TextSpan, extent: str) -> list[str]:
    """The pieces of a span. A text quote is a run of them."""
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


class _Grammar:
    def __init__(self, document: TypedText) -> None:
        self.document = document
        self._names: dict[str, str] = {}

    def definitions(self) -> list[str]:
        return [f"{name}: {body}" for body, name in self._names.items()]

    def field(self, spec: FieldSpec, spans: Sequence[TextSpan]) -> str:
        if spec.type != "list":
            return _or_null(self._value(spec, spans))
        if spec.swept:
            return self._items_in_order(spec, spans[0])
        cells = [self._value(column, spans, cells=True) for column in spec.columns]
        if not any(cells):
            return '"[]"'
        item = self._rule(cells[0] if spec.of else _object(spec.fields, map(_or_null, cells)))
        more = (spec.max_items or MAX_ITEMS) - 1
        return f'"[" ({item} (", " {item}){{0,{more}}})? "]"' if more else f'"[" {item}? "]"'

    def _items_in_order(self, spec: FieldSpec, window: TextSpan) -> str:
        """Items follow the document and keep to their own lines, so the model cannot loop."""
        anchor = anchor_of(spec)
        later = ""
        for place in reversed(places(self.document, spec, window)):
            cells = [
                self._value(column, [place.anchor], cells=True, in_row=True)
                if column == anchor
                else _or_null(self._value(column, [place.block], cells=True, in_row=True))
                for column in spec.columns
            ]
            item = self._rule(cells[0] if spec.of else _object(spec.fields, cells))
            if place.most > 1:
                item += f' (", " {item}){{0,{place.most - 1}}}'
            later = self._rule(f'{item} (", " {later})? | {later}' if later else item)
        return f'"[" {later}? "]"' if later else '"[]"'

    def _value(
        self,
        spec: FieldSpec,
        spans: Sequence[TextSpan],
        *,
        cells: bool = False,
        in_row: bool = False,
    ) -> str:
        """A terminal, or nothing if the spans hold no possible value."""
        text = self.document.text
        length = (spec.max_length or MAX_LENGTH) - 1
        if spec.type == "boolean":
            return self._terminal('"true" | "false"')
        if spec.type == "choice":
            return self._one_of(spec.choices)
        if spec.typed:
            found = offered(self.document, spec, spans, cells=cells)
            if cells:
                return self._one_of(collapse_whitespace(one.span.of(text)) for one in found)
            return self._one_of(
                way for one in found for way in spellings(text, spec, one.span, spans)
            )
        if not spec.quote:
            return self._terminal(rf'/"[^"\\\x00-\x20]{_CHARACTER}{{0,{length}}}"/')
        if found_spans := named(text, spec, spans):
            return self._one_of(collapse_whitespace(span.of(text)) for span in found_spans)
        runs = [
            self._terminal("%regex " + json.dumps({"substring_chunks": pieces}, ensure_ascii=False))
            for span in quotable(text, spec, spans)
            if (pieces := [escape(piece) for piece in chunks(text, span, spec.extent)])
        ]
        if not runs:
            return ""
        tidy = self._terminal(_TIDY)
        # A row's lines bound its cells, and a count for each of them would exhaust the matcher.
        if not in_row:
            tidy += f" & /.{{1,{length + 1}}}/"
        return self._terminal(f"{_QUOTE} (({' | '.join(runs)}) & {tidy}) {_QUOTE}")

    def _one_of(self, texts: Iterable[str]) -> str:
        options = " | ".join(_literal(f'"{escape(text)}"') for text in dict.fromkeys(texts))
        return self._terminal(options) if options else ""

    def _terminal(self, body: str) -> str:
        return self._names.setdefault(body, f"T{len(self._names)}")

    def _rule(self, body: str) -> str:
        return self._names.setdefault(body, f"r{len(self._names)}")


def _object(specs: Sequence[FieldSpec], values: Iterable[str]) -> str:
    keys = [f'{", " if index else "{"}"{spec.name}": ' for index, spec in enumerate(specs)]
    pairs = (f"{_literal(key)} {value}" for key, value in zip(keys, values, strict=True))
    return " ".join(pairs) + ' "}"'


def _or_null(terminal: str) -> str:
    return f'({terminal} | "null")' if terminal else '"null"'


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
