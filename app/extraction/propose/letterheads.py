"""Finds runs of lines that look like a postal address or a business name.

A small model takes the first line for the name and the second for the address, whatever they say.
These patterns propose better candidates, like those for dates and amounts do.
"""

import re
from collections.abc import Sequence

from app.extraction.text.spans import TextSpan, lines

MAX_ADDRESS_LINES = 7
HEAD_LINES = 8
# A longer line is prose or noise, and the patterns below would be slow on it.
MAX_LINE_CHARACTERS = 1000

_STREET = (
    r"(?i)\b(street|st|road|rd|avenue|ave|lane|drive|boulevard|blvd|highway|hwy|way|square|place|"
    r"floor|flr|level|suite|unit|lot|block|blk|building|box|rue|chemin|route|via|viale|piazza|"
    r"calle|avenida|carrer|rua|ul|ulica|jalan|jln|jl|lorong|persiaran|taman|marg|nagar|đường)\b"
    r"|(straße|strasse|str\.|weg|platz|allee|gasse|straat|laan|plein|gatan|vej|veien) ?\d"
)
_PLACE = r"\b\w{1,30}(?= (?i:street|road|avenue|lane|drive|boulevard)\b|, [A-Z]{2} \d{5}\b)"
_HOUSE = r"(?i)^\W*((no|nr)\W{0,3})?[a-z]{0,3}[-. ]?\d{1,5}[a-z]?\b.*[^\W\d]{3}"
_ADDRESSEE = r"(?<=: )[^\d\n]+, (?=\d{1,5}[A-Za-z]? [^\W\d])"
_POSTCODE = (
    r"(?<![\w(/-])\d{4,6}(-\d{3,4})?[ ,]{1,3}[^\W\d]{2}|[^\W\d][ ,.]{1,3}\d{4,6}(-\d{4})?[.,]?\s*$"
    r"|\b[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}\b|\b[A-Z]\d[A-Z] ?\d[A-Z]\d\b|\b\d\d-\d{3} [^\W\d]"
)
# An amount, a time, a date, a telephone or registration number, a label, a rule.
_NOT_ADDRESS = (
    r"(?i)\d[.,]\d\d\s*[a-z*€]{0,3}$|(\b\d\d[ .]){4}\d\d\b|[¥￥] ?\d|\d円"
    r"|\d:\d\d|\d\d[/.-]\d\d[/.-]\d\d(\d\d)?\b|\d{7}|\d{5}-?[a-z]\b"
    r"|\d{2,4}[- ]+\d{3,4}[- ]\d{4}|(?<!^no)(?<=[^\W\d]{2}) ?:|[-=*_]{4}"
)
_GREETING = r"(?i)\W*(welcome( to\b|\W*$)|thank(s| you)( for \w+ (at|with)\b|.*))\s*"
_CUSTOMER = r"(?i)\b((bill(ed)?|sold|ship|invoice) to\b|(customer|client|kunde) ?:)"
_LEGAL_FORM = (
    r"(?i)\b(?:(?:ltd|limited|inc|incorporated|llc|llp|plc|corp|corporation|company|gmbh|ag|kg|sarl|"
    r"sas|srl|spa|oy|pty|pte|pvt|sdn|bhd|berhad|enterprises?|trading)\b\.?|s/b\b|co\.|& co\b|"
    r"[bn]\.v\.|s\.a\.|s\.l\.|s\.r\.l\.|s\.p\.a\.|sp\. z o\.o\.)(?![. ]*(?:no|reg|id)\b)"
)


def find_addresses(text: str, within: Sequence[TextSpan]) -> list[TextSpan]:
    """Each starts at a block's first address line, and ends at its postcode or after it."""
    found = []
    for span in within:
        for block in _blocks(text, span):
            openers = [at for at, line in enumerate(block) if _starts_address(line.of(text))]
            # Lines before the first with a number may name a building, or the business.
            numbered = [at for at in openers if re.search(r"\d", block[at].of(text))]
            for at in dict.fromkeys([*openers[:1], *numbered[:1]]):
                whole = _address_spans(text, block[at : at + MAX_ADDRESS_LINES])
                found += [*whole, *_without_addressee(text, whole)]
    return found


def _blocks(text: str, within: TextSpan) -> list[list[TextSpan]]:
    """The runs of lines that could be an address. A label starts a new one."""
    blocks: list[list[TextSpan]] = [[]]
    for whole in _short_lines(text, within):
        line = _skip_label(text, whole)
        is_plain = _is_plain(line.of(text))
        if line != whole or not is_plain:
            blocks.append([])
        if is_plain:
            blocks[-1].append(line)
    return blocks


def _without_addressee(text: str, addresses: Sequence[TextSpan]) -> list[TextSpan]:
    """In `To: Acme, 9 Kiln Road` the first words may name a business, or a building."""
    leads = ((re.compile(_ADDRESSEE).match(text, *span), span.end) for span in addresses)
    return [TextSpan(lead.end(), end) for lead, end in leads if lead]


def find_businesses(text: str, within: Sequence[TextSpan]) -> list[TextSpan]:
    """Names that end in a legal form. If the header has none, its other lines are added."""
    rows = [
        _skip_greeting(text, TextSpan(*cell.span()))
        for span in within
        for line in _short_lines(text, span)
        for cell in re.compile(r"[^\t]+").finditer(text, *line)
    ]
    addresses = find_addresses(text, within)
    found = []
    for index, line in enumerate(rows):
        forms = list(re.compile(_LEGAL_FORM).finditer(text, *line))
        if not forms or re.search(r"\d[.,]\d\d\b", line.of(text)):
            continue
        start = max(line.start, text.rfind(":", line.start, forms[0].start()) + 1)
        start += len(re.findall(r"^[#*\s]*(?:\d{5,}\s+)?", text[start : line.end])[0])
        ends = [forms[-1].end()]
        if re.fullmatch(r"( [^\W\d]+){1,3}\.?", text[ends[0] : line.end]):
            ends.append(line.end)
        starts = [start] if re.search(r"[^\W\d]", text[start : forms[0].start()]) else []
        # With at most one word before its legal form, the name may begin on a line above.
        for above in reversed(rows[max(0, index - 2) : index]):
            own = re.findall(r"[^\W\d]{2,}", text[start : forms[0].start()])
            joined = not text[above.end : start].strip() and _is_plain(above.of(text))
            if not joined or (len(own) > 1 and "&" not in text[above.end - 1 : start + 1]):
                break
            starts.append(start := above.start)
        found += [TextSpan(first, last) for first in starts for last in ends]
    head = [line for line in rows if not addresses or line.end <= addresses[0].start][-HEAD_LINES:]
    head = head if addresses and head else rows[:HEAD_LINES]
    customer = [
        line for line in head if re.search(_CUSTOMER, text[max(0, line.start - 20) : line.end])
    ]
    if not any(name.overlaps(line) for name in found for line in head if line not in customer):
        for line in head:
            bare = re.compile(r"(.*?[^\W\d]{2}.*?)(\s*\(?\w{0,3}\d{5}.*)?$").match(text, *line)
            if bare and _is_plain(bare[1]):
                found.append(TextSpan(*bare.span(1)))
    return found


def mask_place_names(line: str) -> str:
    """The line with the names of streets and towns blanked: `Bill Street` is no bill."""
    return re.sub(_PLACE, lambda name: " " * len(name[0]), line)


def _short_lines(text: str, within: TextSpan) -> list[TextSpan]:
    return [line for line in lines(text, within) if line.end - line.start <= MAX_LINE_CHARACTERS]


def _is_plain(line: str) -> bool:
    return bool(re.search(r"[^\W\d]{2}|^\W*\d{5}\W*$", line)) and not re.search(_NOT_ADDRESS, line)


def _starts_address(line: str) -> bool:
    if re.search(_LEGAL_FORM, line):
        return False
    return bool(re.search(_STREET, line) or re.search(_HOUSE, line) or line.rstrip().endswith(","))


def _skip_greeting(text: str, line: TextSpan) -> TextSpan:
    greeting = re.compile(_GREETING).match(text, *line)
    return TextSpan(greeting.end(), line.end) if greeting else line


def _skip_label(text: str, line: TextSpan) -> TextSpan:
    """Skips a leading label or name, as in `Address: 9 Kiln Road` or `Acme Ltd, 9 Kiln Road`."""
    lead = re.compile(
        rf"(?!no\b)[^:\d]*[^\W\d]{{2}} ?: ?|.*(?:{_LEGAL_FORM[4:]}) ?[,|·•–-] ?", re.IGNORECASE
    )
    if (match := lead.match(text, *line)) and re.search(_STREET, text[match.end() : line.end]):
        return TextSpan(match.end(), line.end)
    return line


def _address_spans(text: str, block: list[TextSpan]) -> list[TextSpan]:
    texts = [line.of(text) for line in block]
    postcodes = [at for at, line in enumerate(texts) if re.search(_POSTCODE, line)]
    if not (postcodes and (len(texts) > 1 or "," in texts[0])) and not (
        re.search(_STREET, " ".join(texts)) or (re.search(_HOUSE, texts[0]) and "," in texts[0])
    ):
        return []
    first = next((at for at in postcodes if at), postcodes[0] if postcodes else 0)
    ends = [at for at in range(first, len(block)) if not texts[at].rstrip().endswith(",")]
    return [TextSpan(block[0].start, block[at].end) for at in ends or [len(block) - 1]]
