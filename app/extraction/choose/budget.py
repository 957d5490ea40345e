"""Estimates how many tokens an answer may need."""

from collections.abc import Sequence

from app.extraction.propose.rows import row_slots
from app.extraction.spec.extractor import MAX_ITEMS, MAX_LENGTH, FieldSpec
from app.extraction.text.spans import TextSpan
from app.extraction.values.typed_text import TypedText
from inference.engine import Engine

# The longest typed value with its label, and a typical cell of a row.
TYPED_CHARACTERS, CELL_CHARACTERS = 100, 24


def answer_budget(
    document: TypedText,
    specs: Sequence[FieldSpec],
    spans: list[TextSpan],
    shown: str,
    engine: Engine,
) -> int:
    """A generous estimate, in tokens. A quote takes more tokens than the same text in a prompt."""
    tokens = engine.count_tokens(shown)
    per_character = max(0.5, 1.5 * tokens / max(1, len(shown)))

    def longest(spec: FieldSpec, characters: int) -> float:
        if spec.inferred:
            characters = max(map(len, spec.choices or [""])) or spec.max_length or MAX_LENGTH
            characters = 5 if spec.type == "boolean" else characters
        return len(spec.name.encode()) + 8 + characters * per_character

    def size(spec: FieldSpec) -> int:
        return min(len(shown), TYPED_CHARACTERS if spec.typed else spec.max_length or MAX_LENGTH)

    total = 8.0
    for spec in specs:
        if spec.type != "list":
            total += longest(spec, size(spec))
            continue
        count = spec.max_items or MAX_ITEMS
        if spec.is_windowed_list:
            count = sum(slot.max_items for slot in row_slots(document, spec, spans[0]))
        item = sum(longest(column, CELL_CHARACTERS) for column in spec.columns)
        total += longest(spec, 0) + count * item + 2 * tokens
    return int(total)
