"""The stored record of which passages and precedents a model call was shown."""

from typing import Literal

from app.extraction.text.spans import TextSpan
from ledger.format.fields import Stage
from ledger.format.value import Value

RETRIEVER = "passages/1"

Method = Literal["whole", "retrieved", "window", "sample"]
"""A `sample` is a list's first rows. Its answer only advises the rules on the columns."""
Offered = Literal["all", "shortlist"]


class Passage(Value):
    """Code point offsets into a stored text."""

    start: int
    end: int
    score: float | None = None
    """How well it matched the field, if it was retrieved."""


class ShownPrecedent(Value):
    document_id: str
    revision: int
    score: float
    """The score that the precedent index gave it."""
    similarity: float
    """Similarity of the two texts, from 0 to 1. The most similar precedents are shown."""
    passages: tuple[Passage, ...]


class PassedOver(Value):
    """A precedent that would have been shown, and why it was not."""

    document_id: str
    revision: int
    reason: Literal["unquotable", "too_long", "no_room"]
    field: str | None = None
    """The first field whose reviewed value the model could not have quoted."""

    @property
    def summary(self) -> str:
        why = {
            "unquotable": f"it has no value of {self.field} that the model could have quoted",
            "too_long": "the lines around its values are too long to show",
            "no_room": "it did not fit the model's context",
        }
        return f"{self.document_id} was passed over, because {why[self.reason]}"


class Context(Value):
    fields: tuple[str, ...]
    """The fields that the call asks for."""
    method: Method
    passages: tuple[Passage, ...]
    left_out: tuple[Passage, ...] = ()
    """The rest of the document, which this call did not see."""
    unswept_from: int | None = None
    """The offset at which the windows stop, if a list needs more than the limit allows."""
    precedents: tuple[ShownPrecedent, ...] = ()
    passed_over: tuple[PassedOver, ...] = ()
    examples_left_out: int = 0
    """How many examples and precedents did not fit the model's context."""
    retriever: str = RETRIEVER
    stage: Stage = "generation"
    offered: Offered | None = None
    """Every candidate, or those that the hints rank first. None if that was not recorded."""
    rules_lifted: tuple[str, ...] = ()
    """The fields that no rule ranks, since the rules were wrong on a precedent of this form."""

    def generates(self, name: str) -> bool:
        """Whether the model writes this field's value in the call."""
        return name in self.fields and self.stage != "head" and self.method != "sample"

    @property
    def spans(self) -> list[TextSpan]:
        return [TextSpan(passage.start, passage.end) for passage in self.passages]
