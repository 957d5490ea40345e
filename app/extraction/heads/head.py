"""A fitted head, as it is stored."""

from typing import Literal, Self

import numpy as np
from pydantic import ConfigDict, Field

from app.extraction.heads.calls import SCHEME
from app.extraction.heads.linear.arithmetic import Weights
from ledger.format.value import Value

Kind = Literal["text", "typed", "number", "class", "rows"]


class Outline(Value):
    """Which candidates a head chooses among."""

    field: str
    kind: Kind
    is_list: bool = False
    min_items: int = 0
    """The fewest values that a reviewed document had."""
    max_words: int = 0
    """The longest run of words that a text may be."""
    marks_before: str = ""
    marks_after: str = ""
    """Punctuation that reviewers kept when it touched a text, such as the stop of `Inc.`"""
    classes: tuple[str | bool, ...] = ()
    """The choices or booleans that reviewed documents had. For rows, the columns."""
    headings: tuple[tuple[str, str], ...] = Field(default=(), exclude_if=lambda known: not known)
    """For rows: the hash of a table's heading, and the column that reviewers took from under it."""


class Settings(Value):
    """How a head was fitted. Scoring does not read them."""

    penalty: float = 0.01
    """What the squared parameters add to the loss."""
    trait_gain: float = 0.5
    document_gain: float = 0.3
    """How freely traits and the states that score "absent" move a score, against a span's."""
    absent_margin: float = 1.0
    """Taken off "absent" after fitting: a new document's value scores less than a fitted one's."""
    caution: float = 1.5
    """Scores are multiplied by n / (n + caution), since a few documents are fitted too well."""
    rounds: int = 4
    """How often each document's likeliest wrong candidates are added to those fitted to."""
    rivals: int = 16
    """How many are added in a round."""
    steps: int = 30
    snippets: int = 0
    """How many made-up documents there were beside the reviewed ones."""


class Head(Value):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    scheme: int = SCHEME
    layers: tuple[int, ...]
    outline: Outline
    settings: Settings
    step: float
    """What one step of a weight is worth."""
    biases: tuple[float, ...]
    terms: tuple[tuple[float, ...], ...]
    """[trait][level]"""
    width: int
    weights: bytes
    """[block][role][dimension], as little-endian 16-bit integers."""

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls.model_validate_json(content)

    @property
    def matrix(self) -> Weights:
        return np.frombuffer(self.weights, "<i2").reshape(len(self.biases), -1, self.width)
