"""Spans of a stored text, and the normalisation of text for prompts and answers."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

# White space, plus what tokenizers silently drop: control characters and unassigned planes.
BLANK = r"[\s\x00-\x1f\x7f-\x9f\U00040000-\U000bffff]"
# Scripts that put no spaces between words, so that each character has to count as one.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
GAP = "\n...\n"

_BLANKS = re.compile(BLANK + "+")
_LINE = re.compile(r"[^\n]+")


class TextSpan(NamedTuple):
    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]

    def contains(self, other: "TextSpan") -> bool:
        return self.start <= other.start and other.end <= self.end

    def overlaps(self, other: "TextSpan") -> bool:
        return self.start < other.end and other.start < self.end


def collapse_whitespace(text: str) -> str:
    """Text as an answer writes it: on one line, with single spaces."""
    return _BLANKS.sub(" ", text).strip()


def join_spans(text: str, spans: Iterable[TextSpan]) -> str:
    """Joins spans for a prompt. Keeps line breaks and tabs, and marks each gap."""

    def one_blank(run: re.Match[str]) -> str:
        return "\n" if "\n" in run[0] else "\t" if "\t" in run[0] else " "

    return GAP.join(_BLANKS.sub(one_blank, span.of(text)).strip() for span in spans)


def fold(text: str) -> str:
    """Text without its case, white space and punctuation."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(letter for letter in folded if unicodedata.category(letter)[0] in "LNM")


def merge(text: str, spans: Iterable[TextSpan]) -> list[TextSpan]:
    """Sorts spans, and joins those that only white space separates."""
    merged: list[TextSpan] = []
    for span in sorted(spans):
        if merged and not text[merged[-1].end : span.start].strip():
            merged[-1] = TextSpan(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged


def lines(text: str, within: TextSpan) -> list[TextSpan]:
    return [
        TextSpan(*line.span())
        for line in _LINE.finditer(text, *within)
        if collapse_whitespace(line[0])
    ]


def line_around(text: str, span: TextSpan, reach: int = 300) -> TextSpan:
    """The lines that a span touches, up to `reach` characters on either side of it."""
    first = max(0, span.start - reach)
    last = min(len(text), span.end + reach)
    end = text.find("\n", span.end, last)
    return TextSpan(max(first, text.rfind("\n", first, span.start) + 1), last if end < 0 else end)


def occurrences(text: str, written: str, within: Sequence[TextSpan]) -> list[TextSpan]:
    """The occurrences of a quote, ignoring spacing. Whole-word matches are preferred."""
    if not (words := collapse_whitespace(written).split()):
        return []
    pattern = re.compile((BLANK + "+").join(map(re.escape, words)))
    found = [TextSpan(*match.span()) for span in within for match in pattern.finditer(text, *span)]
    return [span for span in found if on_word_edges(text, span)] or found


def on_word_edges(text: str, span: TextSpan) -> bool:
    return not any(
        0 < edge < len(text) and _in_word(text[edge - 1]) and _in_word(text[edge]) for edge in span
    )


def words(text: str) -> Iterator[str]:
    """Splits text losslessly into words, single spaces and single punctuation marks."""
    word = ""
    for piece in re.findall(rf"[^\W_{UNSPACED}]+|.", text, re.DOTALL):
        accent = unicodedata.category(piece[0])[0] == "M"
        if word and not (accent and word != " ") and not (_in_word(word[0]) and _in_word(piece[0])):
            yield word
            word = ""
        word += piece
    if word:
        yield word


def _in_word(letter: str) -> bool:
    return unicodedata.category(letter)[0] in "LNM" and not (
        letter >= "\u0e00" and re.match(f"[{UNSPACED}]", letter)
    )
