"""Decides by rule at which pages of a PDF or a scan a new document starts.

Each rule adds or takes points. No rule's wording quotes the text, because a boundary is stored
with the documents on both sides of it, and either may be erased.
"""

from collections.abc import Iterator, Sequence

from app.intake.page_signs import MARGIN_LINES, PageSigns, is_prose, is_row
from app.reading.formats.mailbox import MAILBOX
from app.reading.pages import split_pages
from app.reading.result import Reading
from ledger.format.fields import RuleEffect
from ledger.format.value import Value

RULES_VERSION = 1
# A wrong split costs a document its last page, so a page needs more than a tie to start one.
START_POINTS = -1.5
SURE_POINTS = 1.5
# A full page has text in this band, which lies above any footer.
FOOT_OF_TEXT = (0.0, 0.78, 1.0, 0.86)
LOWER_HALF = (0.0, 0.6, 1.0, 0.86)
# Pages of one document share a quarter or more of their long words, as a rule.
FEW_SHARED = 0.07
MIN_WORDS = 15


class Boundary(Value):
    """Whether a page starts a document."""

    page: int
    points: float
    """Above zero it does."""
    rules: tuple[RuleEffect, ...]

    @property
    def is_start(self) -> bool:
        return self.points > 0

    @property
    def is_doubtful(self) -> bool:
        return abs(self.points) < SURE_POINTS


class Boundaries(Value):
    rules_version: int = RULES_VERSION
    boundaries: tuple[Boundary, ...] = ()


def can_split(reading: Reading) -> bool:
    return reading.has_page_images and len(reading.page_starts) > 1 and not reading.e_invoice


def seems_several(reading: Reading) -> bool:
    """Whether a file that is read as one document surely holds more."""
    if reading.media_type == MAILBOX:
        return True
    is_mail = reading.reader.startswith(("email/", "msg/"))
    if not (can_split(reading) or (is_mail and not reading.e_invoice)):
        return False
    # A message's first attachment starts on page 2, and is what the message is read for.
    first = 3 if is_mail else 2
    return any(x.page >= first and x.points >= SURE_POINTS for x in find_boundaries(reading))


def find_boundaries(reading: Reading) -> list[Boundary]:
    """A boundary for each page after the first. Blank pages go with the page before them."""
    pages = [PageSigns.of(page.text) for page in split_pages(reading)]
    boundaries, document, last = [], list[PageSigns](), 0
    for number, page in enumerate(pages, 1):
        if number in reading.unread_pages and not page.lines:
            rules = [_rule("unread", 1, "it could not be read")]
        elif not page.lines or not document:
            rules = [_rule("blank", -3, "it is blank, or only blank pages come before it")]
        else:
            filling = _filling(reading, last)
            rules = [*_compare(document, page), filling]
            rules += _after_full_page(document, page) if filling.points < 0 else ()
        points = START_POINTS + sum(rule.points for rule in rules)
        boundaries.append(Boundary(page=number, points=points, rules=tuple(rules)))
        if page.lines:
            document = [page] if points > 0 else [*document[:1], page]
            last = number
    return boundaries[1:]


def page_runs(starts: Sequence[int], num_pages: int) -> list[tuple[int, int]]:
    """The first and last page of each document, given the pages after the first that start one."""
    return list(zip([1, *starts], [*(page - 1 for page in starts), num_pages], strict=True))


def _compare(document: list[PageSigns], page: PageSigns) -> Iterator[RuleEffect]:
    """`document` is the first and the latest page of the document so far."""
    first, before = document[0], document[-1]
    yield from _page_numbers(before, page)
    yield from _references(first, before, page)
    yield from _flow(before, page)
    if page.opens_with_heading:
        yield _rule("heading", 0.5, "it opens with a heading")
        if page.has_date_at_top:
            yield _rule("dated", 1.5, "it has a date near the top")
        if page.has_amounts and before.has_amounts:
            yield _rule("own_amounts", 0.5, "it has amounts of its own")
    if page.has_prose != before.has_prose and page.has_amounts != before.has_amounts:
        yield _rule("other_content", 0.5, "one of the two pages is prose, and the other figures")
    # Terms and annexes name their sender, as the letterhead did, but have no date of their own.
    if not page.has_date_at_top and any(first.lines[0] in line for line in page.lines):
        yield _rule("same_sender", -2, "it is undated, and repeats the document's first line")


def _page_numbers(before: PageSigns, page: PageSigns) -> Iterator[RuleEffect]:
    own, last = page.number, before.number
    if own and last and own.number == last.number + 1 and own.total == last.total:
        yield _rule("numbered_on", -8, "its page number follows the one before")
    elif own and own.number == 1:
        yield _rule("numbered_first", 6 if own.is_named else 3, "it is numbered as a first page")
    elif own and own.is_named:
        yield _rule("numbered_later", -6, "it is numbered as a later page")
    elif last and last.total == last.number:
        yield _rule("after_last", 4, "the page before it is numbered as the last")
    elif last and last.total:
        yield _rule("more_to_come", -3, "the page before it is numbered as not the last")
    elif last and not own:
        yield _rule("numbering_ends", 1, "the page numbers stop before it")


def _references(first: PageSigns, before: PageSigns, page: PageSigns) -> Iterator[RuleEffect]:
    earlier = before.references | first.references
    same = [earlier[label] == code for label, code in page.references.items() if label in earlier]
    # A seller's tax number is on all of its invoices, so one change outweighs any repeats.
    if not all(same):
        yield _rule("other_reference", 3, "a label near the top has another number than before")
    elif same and page.lines == first.lines:
        yield _rule("copy", 3, "it is a copy of the first page of the document before")
    elif same:
        yield _rule("same_reference", -3.5, "the numbers near the top are the same as before")
    elif any(code in line for code in earlier.values() for line in page.lines[:MARGIN_LINES]):
        yield _rule("same_reference", -2, "it opens with a number from the page before")


def _flow(before: PageSigns, page: PageSigns) -> Iterator[RuleEffect]:
    opening = page.lines[0]
    if opening[0].islower() and before.has_prose:
        yield _rule("lower_case", -3, "it opens in the middle of a sentence")
    elif page.opens_with_clause:
        yield _rule("later_clause", -2, "it opens with a numbered clause")
    if before.ends_mid_sentence:
        yield _rule("unfinished", -1.5, "the page before it ends in the middle of a sentence")
    if any(map(is_row, page.lines[:MARGIN_LINES])) and any(map(is_row, before.lines)):
        yield _rule("table_goes_on", -3, "it opens with the rows of a table")


def _after_full_page(document: list[PageSigns], page: PageSigns) -> Iterator[RuleEffect]:
    """A full page says little about whether its document has ended, so the wording is compared."""
    if is_prose(page.lines[0]) and document[-1].has_prose:
        yield _rule("prose_goes_on", -1, "it opens with prose, as the page before has")
    earlier, own = document[0].long_words | document[-1].long_words, page.long_words
    fewest = min(len(earlier), len(own))
    if fewest >= MIN_WORDS and len(earlier & own) < FEW_SHARED * fewest:
        yield _rule("other_words", 2.5, "it shares hardly a word with the document before")


def _filling(reading: Reading, page_before: int) -> RuleEffect:
    if reading.text_in_box(page_before, FOOT_OF_TEXT):
        return _rule("full_page", -1, "the page before it is full")
    if reading.text_in_box(page_before, LOWER_HALF):
        return _rule("short_page", 1.25, "the page before it ends early")
    return _rule("half_page", 1.75, "the page before it is half empty")


def _rule(name: str, points: float, detail: str) -> RuleEffect:
    return RuleEffect(rule=name, points=points, detail=detail)
