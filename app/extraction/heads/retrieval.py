"""Chooses what heads read of a long document: its opening, and each field's best passages."""

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest

from app.extraction.propose.passages import PASSAGE_CHARACTERS, has_candidate, score_passages, split
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import GAP, TextSpan, merge
from app.extraction.values.typed_text import TypedText
from inference.hidden_states import StatesEngine

WHOLE_TOKENS = 1200
"""A text up to this long is read whole."""
MIN_TOKENS, OPENING_TOKENS, FIELD_TOKENS = 900, 300, 120
"""How much of a longer one is read: at least, of its opening, and for each field."""
# No text has more characters to a token, so a longer one need not be tokenised to be too long.
TOKEN_CHARACTERS = 12


def select_passages(
    specs: Sequence[FieldSpec],
    document: TypedText,
    engine: StatesEngine,
    room: int,
) -> list[TextSpan]:
    """Passages in the document's order, of at most `room` tokens. Empty if none fits."""
    text = document.text

    def length(span: TextSpan) -> int:
        return len(engine.tokenize(span.of(text)).ids)

    budget = min(room, max(MIN_TOKENS, OPENING_TOKENS + FIELD_TOKENS * len(specs)))
    whole = min(room, max(WHOLE_TOKENS, budget))
    if len(text) <= TOKEN_CHARACTERS * whole and length(document.whole) <= whole:
        return [document.whole]
    # In some scripts a passage of the usual length would take the whole budget.
    density = max(1, length(TextSpan(0, PASSAGE_CHARACTERS)) / OPENING_TOKENS)
    pieces, gap = split(text, int(PASSAGE_CHARACTERS / density)), len(engine.tokenize(GAP).ids)
    opening: list[TextSpan] = []
    while sum(map(length, opening)) < min(OPENING_TOKENS, budget // 2) and pieces[len(opening) :]:
        opening.append(pieces[len(opening)])
    turns = zip_longest(*(_best_first(document, pieces, spec) for spec in specs))
    chosen: set[TextSpan] = set()
    for piece in chain(opening, chain.from_iterable(turns)):
        if piece and piece not in chosen:
            if (budget := budget - length(piece) - gap) < 0:
                break
            chosen.add(piece)
    return merge(text, chosen)


def _best_first(
    document: TypedText, pieces: Sequence[TextSpan], spec: FieldSpec
) -> Iterator[TextSpan]:
    kind = spec.columns[0] if spec.of else spec
    scores = score_passages(document.text, pieces, spec)
    for _, piece in sorted(zip((-score for score in scores), pieces, strict=True)):
        if not kind.typed or has_candidate(document, kind, piece):
            yield piece
