"""Finds identifiers, whether printed in one piece or in groups, and e-mail addresses."""

import re
from collections.abc import Iterator

from app.extraction.text.spans import UNSPACED, TextSpan
from app.extraction.values import accounts

MAX_IDENTIFIER_LENGTH = 100
# Fewer digits in groups are more often a house number and a postcode, or a count and a size.
MIN_GROUPED_DIGITS = 8

_LETTER = rf"[^\W{UNSPACED}]"
# The `No.` of `No.1042` is its label.
_UNBROKEN = rf"(?!(?i:no|nr)\.)(?<!{_LETTER}){_LETTER}+(?:[-/.]{_LETTER}+)*"
_AMOUNT = r"\d{1,3}\.\d\d"
_GROUP = rf"(?=[A-Z]{{0,5}}[0-9])[A-Z0-9]{{2,6}}(?!{_LETTER}|[-/.,:]{_LETTER}|%)"
_GROUPS = rf"(?<!{_LETTER})(?<![0-9][-/.,:]){_GROUP}(?:[ \u00a0\u2009\u202f]{_GROUP}){{1,9}}"
_EMAIL = (
    rf"(?<!{_LETTER})(?<![.+-]){_LETTER}(?:{_LETTER}|[.%+'-]){{0,63}}@"
    rf"(?:{_LETTER}(?:{_LETTER}|-){{0,62}}\.){{1,8}}[^\W\d_{UNSPACED}]{{2,24}}(?!{_LETTER})"
)


def find_identifiers(text: str, within: TextSpan) -> list[tuple[TextSpan, str]]:
    """Each identifier with its value, which has no spaces.

    Groups may be several identifiers or one, so both are listed. An IBAN is known to be one.
    """
    ibans = [one.span for one in accounts.find_ibans(text, within)]
    spans = {one.span for one in accounts.find_vat_numbers(text, within, None) if one.values}
    spans |= {
        TextSpan(*run.span())
        for run in re.compile(_GROUPS).finditer(text, *within)
        if sum(map(str.isdigit, run[0])) >= MIN_GROUPED_DIGITS
    }
    broken = [iban for iban in ibans if len(iban.of(text).split()) > 1]
    spans |= set(_unbroken(text, within))
    spans = {span for span in spans if not any(map(span.overlaps, broken))} | set(broken)
    return [(span, "".join(span.of(text).split())) for span in sorted(spans)]


def find_emails(text: str, within: TextSpan) -> Iterator[tuple[TextSpan, str]]:
    """Each address with its domain in lower case. The part before the `@` may depend on case."""
    for match in re.compile(_EMAIL).finditer(text, *within):
        mailbox, _, domain = match[0].partition("@")
        yield TextSpan(*match.span()), f"{mailbox}@{domain.lower()}"


def _unbroken(text: str, within: TextSpan) -> Iterator[TextSpan]:
    for run in re.compile(_UNBROKEN).finditer(text, *within):
        has_digit = len(run[0]) <= MAX_IDENTIFIER_LENGTH and re.search(r"\d", run[0])
        if has_digit and not re.fullmatch(_AMOUNT, run[0]):
            yield TextSpan(*run.span())
