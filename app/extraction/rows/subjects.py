"""Tells which of a document's lists a field means: the items, or its taxes, say."""

import re

from app.extraction.propose.keywords import relevance
from app.extraction.rows.candidates import Kind, RowList, effect
from app.extraction.rows.vocabulary import plain_words, role_of, wording_of
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan, line_around
from ledger.format.fields import RuleEffect

_MAIN_LIST = r"\b(lines?|rows?|entries|transactions?|positions?)\b"


def wanted_kind(spec: FieldSpec) -> Kind:
    """A list of `taxes` wants the lines that a list of items leaves out."""
    kind = wording_of(spec.name, ()).kind
    is_dated = any(column.type == "date" for column in spec.fields)
    return kind if kind in ("tax", "payment", "discount") and not is_dated else "item"


def subject_rule(spec: FieldSpec, found: RowList, text: str) -> RuleEffect | None:
    """Whether the words around some rows name the list. None if its name fits any rows."""
    kind, rows = wanted_kind(spec), found.rows
    if kind == "item" and (
        role_of(spec.name) == "name" or re.search(_MAIN_LIST, plain_words(spec.name))
    ):
        return None
    above, below = _line_above(text, rows[0].span), line_around(text, rows[-1].span).end + 1
    title = _line_above(text, above) if rows[0].grid else above
    closing = line_around(text, TextSpan(*[min(below, len(text))] * 2))
    around = [one.of(text).partition("\t")[0] for one in (title, above, closing)]
    named = spec.model_copy(update={"description": ""})
    if kind == "item":
        is_named = any(relevance(named, one) for one in around) and not _has_subtotal(found)
    else:
        is_named = any(wording_of(one, ()).kind == kind for one in (*around[:2], rows[0].label))
    if is_named:
        points = 5 if found.adds_up or kind != "item" else 1
        return effect("subject", points, f"the words around the rows name {spec.name}")
    return effect("subject", -1, f"nothing shows that these rows are {spec.name}")


def _has_subtotal(found: RowList) -> bool:
    """A title or a total then speaks of one section only."""
    between = set(found.candidates) - set(found.rows)
    inside = (row for row in between if found.extent.contains(row.span))
    return any(wording_of(row.label, ()).kind == "total" for row in inside)


def _line_above(text: str, span: TextSpan) -> TextSpan:
    end = max(0, line_around(text, span).start - 1)
    return line_around(text, TextSpan(end, end))
