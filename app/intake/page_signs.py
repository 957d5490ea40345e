"""What a page's own text shows of its place in a document."""

import re
from dataclasses import dataclass
from typing import NamedTuple

# Letterheads, titles and reference numbers stand within so many lines of the top.
TOP_LINES = 15
MARGIN_LINES = 3
PROSE_WORDS = 9

_PAGE = r"(?:page|pg|p|seite|blatt|p[aá]gina|p[aá]g|blad|strona|strana|sida|side|sivu|sayfa|стр)"
_OUT_OF = r"\s*(?:/|[^\W\d]{1,3})\s*"
_NAMED_NUMBER = re.compile(rf"\b{_PAGE}\b[.:]?\s*(\d{{1,3}})(?:{_OUT_OF}(\d{{1,3}}))?\s*$", re.I)
_BARE_NUMBER = re.compile(r"[-\u2013\u2014 ]*(\d{1,3})(?: ?/ ?(\d{1,3}))?[-\u2013\u2014 ]*")
_DATE = re.compile(
    r"\b\d{1,4}([./-])(?:\d{1,2}|[^\W\d]{3})\1\d{2,4}\b"
    r"|\b\d{1,2}(?:\.|[a-z]{2})? [^\W\d]{3,10}\.?,? (?:19|20)\d\d\b"
    r"|\b[^\W\d]{3,10}\.? \d{1,2}(?:[a-z]{2})?, ?(?:19|20)\d\d\b"
)
_AMOUNT = re.compile(r"(?<![\w.,/-])\d[\d,.']{0,20}[.,]\d{2,3}(?![.,/-]?\w)")
_LABELLED = re.compile(
    r"((?:[^\W\d_]{1,20}[ .-]{1,2})?[^\W\d_]{2,30})[ \t.:#°º]{1,5}"
    r"((?=[\w/-]{0,30}\d\d)\w[\w/-]{2,30}\w)(?![.,]?\w)"
)
_CLAUSE = re.compile(r"(?:\(\w{1,4}\)|(?:[2-9]|\d\d)\.(?:\d{1,2}\.?)*|[a-z][.)])\s+[^\W\d]")


class PageNumber(NamedTuple):
    number: int
    total: int | None
    is_named: bool
    """False for a bare figure in the margin, which may be something else."""


@dataclass(frozen=True)
class PageSigns:
    lines: list[str]
    """Without blank lines and the page number."""
    number: PageNumber | None
    references: dict[str, str]
    """The codes near the top, by their label: `invoice number` gives `INV-5001`."""

    @classmethod
    def of(cls, text: str) -> "PageSigns":
        lines = [line.strip() for line in text.split("\n") if line.strip()]
        number = _take_page_number(lines)
        top = _DATE.sub(" ", "\n".join(line for line in lines[:TOP_LINES] if not is_prose(line)))
        found = reversed(_LABELLED.findall(top))
        return cls(lines, number, {label.casefold(): code for label, code in found})

    @property
    def has_date_at_top(self) -> bool:
        top = self.lines[:TOP_LINES]
        return any(_DATE.search(line) for line in top if not (is_row(line) or is_prose(line)))

    @property
    def opens_with_heading(self) -> bool:
        first = self.lines[0]
        return not (is_prose(first) or _AMOUNT.search(first) or self.opens_with_clause)

    @property
    def opens_with_clause(self) -> bool:
        return bool(_CLAUSE.match(self.lines[0]))

    @property
    def has_prose(self) -> bool:
        return sum(map(is_prose, self.lines)) >= MARGIN_LINES

    @property
    def ends_mid_sentence(self) -> bool:
        last = self.lines[-1]
        return is_prose(last) and (last[-1].isalpha() or last[-1] in ",;:")

    @property
    def long_words(self) -> set[str]:
        return set(re.findall(r"[^\W\d_]{5,}", " ".join(self.lines).casefold()))

    @property
    def has_amounts(self) -> bool:
        return any(map(_AMOUNT.search, self.lines))


def is_prose(line: str) -> bool:
    return "\t" not in line and sum(word.isalpha() for word in line.split()) >= PROSE_WORDS


def is_row(line: str) -> bool:
    """Whether it looks like an item of a table."""
    return line.count("\t") >= 2 and bool(_AMOUNT.search(line))


def _take_page_number(lines: list[str]) -> PageNumber | None:
    margins = [*lines[-MARGIN_LINES:], *lines[:TOP_LINES]]
    named = ((_NAMED_NUMBER.search(cell), line) for line in margins for cell in line.split("\t"))
    bare = ((_BARE_NUMBER.fullmatch(line), line) for line in (*lines[-1:], *lines[:1]))
    for found, line in (*named, *bare):
        if found and not is_prose(line) and 0 < int(found[1]) <= int(found[2] or found[1]):
            if found[0].strip() == line:
                lines.remove(line)
            total = int(found[2]) if found[2] else None
            return PageNumber(int(found[1]), total, found.re is _NAMED_NUMBER or bool(total))
    return None
