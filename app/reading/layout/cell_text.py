"""What the shape of a cell's text says about it, in any language."""

import re
from collections.abc import Sequence

CURRENCY_SIGN = "[$¢-¥֏؋৳฿₠-₿﷼￥]"

_WORD = r"[^\W\d_]"
# A number, amount, quantity or date: digits, with at most a short word on each side.
_FIGURE = re.compile(
    rf"\W*(?:{_WORD}{{1,3}}\W+|[A-Z]{_WORD}{{0,2}}(?=[\d.,]+[.,]\d{{2,3}}\b))?"
    rf"\d[\d\W]*(?:{_WORD}{{1,9}}[\d\W]*)?"
)
_AMOUNT = re.compile(rf"(?<![\d./-])-?\d(?:[\d,.' ]*\d)?[.,]\d\d(?![\d./]|-\d)|{CURRENCY_SIGN}")
_RATE = re.compile(rf"\W*{_WORD}.*%\W*")
_DATE = re.compile(r"\d[./-]\d\d?[./-]\d")
_MAX_FIGURE_LENGTH = 32
_MAX_HEADING_WORDS = 6


def is_figure(text: str) -> bool:
    """Whether it is a number, amount, quantity or date. `VAT 20%` is a label."""
    is_short = len(text) <= _MAX_FIGURE_LENGTH
    return is_short and _FIGURE.fullmatch(text) is not None and not _RATE.fullmatch(text)


def is_number(text: str) -> bool:
    """Whether it is digits alone, and not a date."""
    return re.fullmatch(r"-?\d[\d,.' ]*", text) is not None and not _DATE.search(text)


def is_amount(text: str) -> bool:
    """Whether it is a figure with two decimals or a currency sign."""
    return is_figure(text) and _AMOUNT.search(text) is not None and not _DATE.search(text)


def are_headings(cells: Sequence[str], max_words: int = _MAX_HEADING_WORDS) -> bool:
    """Whether a line could name columns. Among many names, one may be a figure: `30 days`."""
    figures = [cell for cell in cells if is_figure(cell)]
    return (
        len(cells) >= 2
        and 4 * len(figures) < len(cells)
        and all(re.search(_WORD, cell) and not is_amount(cell) for cell in figures)
        and all(len(cell.split()) <= max_words for cell in cells)
        # These are labels with their values.
        and not any(re.search(r"\d{5}|: .*\d", cell) for cell in cells)
        and (not cells[0].endswith(":") or cells[1].endswith(":"))
    )


def is_labelled(text: str) -> bool:
    """Whether it opens with a label, as `Serial: 41` does."""
    return re.match(r"[^:：]{1,30}(?::\s|:$|：)", text) is not None


def reads_on(above: str, below: str) -> bool:
    """Whether the wording alone shows that a line continues the one above it."""
    is_open = above.endswith((",", "-", "&", "/", "+")) or above.count("(") > above.count(")")
    return (is_open or below[0].islower()) and not is_labelled(below)
