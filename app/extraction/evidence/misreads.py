"""Finds values that are quoted rightly, but from a place where the text may mislead."""

import re
from collections.abc import Iterator

from app.extraction.evidence.fields import rows_of
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan
from app.extraction.values.conversions import Currencies
from app.extraction.values.currencies import CURRENCY
from ledger.format.fields import Field

# A font with no Unicode map gives the replacement character, or one for private use.
_UNREAD = "\ufffd"
_UNREAD_INSIDE = re.compile(f"[{_UNREAD}\ue000-\uf8ff]")
# What stands there may be a minus, a digit or the rest of a word.
_UNREAD_BEFORE = re.compile(rf"{_UNREAD}(?:[.,]|(?:{CURRENCY}) ?)?\Z")
_UNREAD_AFTER = re.compile(f"{_UNREAD}|[.,]{_UNREAD}")


def misreads(spec: FieldSpec, field: Field, text: str) -> Iterator[tuple[str, str]]:
    """Each reason's code and detail."""
    cells = [cell for row in rows_of(spec, field) for cell in row.values()]
    if damaged := next((one for one in (field, *cells) if _is_damaged(one, text)), None):
        yield (
            "unread_character",
            f"{spec.name} has {damaged.quote!r}, in or beside which a character could not be read",
        )
    if spec.type == "money" and field.evidence and field.decided_by != "document":
        span = TextSpan(field.evidence[0].start, field.evidence[0].end)
        if sign := Currencies(text, spec).other(span):
            yield (
                "second_currency",
                f"{spec.name} is in {sign}, and the document has amounts in another currency too; "
                "it may be a conversion",
            )


def _is_damaged(field: Field, text: str) -> bool:
    return any(
        _UNREAD_INSIDE.search(text, at.start, at.end)
        or _UNREAD_BEFORE.search(text, max(0, at.start - 8), at.start)
        or _UNREAD_AFTER.match(text, at.end)
        for at in field.evidence[:1]
    )
