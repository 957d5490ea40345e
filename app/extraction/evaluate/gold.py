"""Turns reviewed fields into labels, and deals labelled documents into folds."""

import hashlib
from collections.abc import Mapping, Sequence

from app.extraction.evaluate.scoring import Gold, to_json
from app.extraction.text.spans import collapse_whitespace
from ledger.format.fields import Field


def gold_of(fields: Mapping[str, Field]) -> Gold:
    """Leaves out a field that was approved while it had no definite value."""
    definite = ("found", "not_found")
    return {name: to_json(field) for name, field in fields.items() if field.status in definite}


def text_key(text: str) -> bytes:
    """Equal for copies of a document, however their white space was saved."""
    return hashlib.sha256(collapse_whitespace(text).strip().encode()).digest()


def assign_folds(texts: Sequence[str], num_folds: int) -> list[int]:
    """Each text's fold. Copies share one, so that neither can be the other's example."""
    keys = [text_key(text) for text in texts]
    folds = {key: index % num_folds for index, key in enumerate(sorted(set(keys)))}
    return [folds[key] for key in keys]
