"""What the client returns: the parts of the API's schemas that it promises to keep.

Statuses and codes are plain strings, and unknown keys are ignored, so a later server can add both.
"""

from collections.abc import Sequence
from copy import deepcopy
from datetime import datetime
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from onrecord.client.transport import ClientError
from onrecord.errors import Code

Data = TypeVar("Data", covariant=True)


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Evidence(_Model):
    """Where a quote stands: code point offsets into the document's text, and boxes on its page."""

    start: int
    end: int
    page: int = 1
    boxes: tuple[tuple[float, float, float, float], ...] = ()


class Field(_Model):
    status: str
    value: "str | bool | list[Field] | list[dict[str, Field]] | None" = None
    quote: str | None = None
    currency: str | None = None
    decided_by: str | None = None
    confidence: float | None = None
    review: bool = False
    evidence: tuple[Evidence, ...] = ()
    candidates: tuple[str, ...] = ()


class Reason(_Model):
    code: str
    field: str | None = None
    detail: str


class Conclusion(_Model, Generic[Data]):
    document_id: str
    extractor: str
    extractor_version: int
    extraction_id: str
    revision: int
    status: str
    """`pending`, `accepted`, `needs_review` or `failed`."""
    approved: bool
    reported: bool = False
    """Whether it rests on an answer that a caller got elsewhere, with no guarantee."""
    reasons: tuple[Reason, ...]
    fields: dict[str, Field]
    """Each value with its evidence, by its dotted path."""
    values: dict[str, Any]
    """The values alone, nested, with numbers and dates as text."""
    _into: type[BaseModel] | None = None

    @property
    def data(self) -> Data:
        """The values as an instance of the class that was given, or else as a dictionary.

        Raises ClientError if there are none yet, or if they do not fit the class.
        """
        if not self.fields:
            why = "".join(f" {reason.detail}" for reason in self.reasons)
            detail = f"{self.document_id} has no values. Its status is {self.status}.{why}"
            raise ClientError(Code.NOT_CONCLUDED, detail)
        try:
            data: Any = _validate(self._into, self.values) if self._into else self.values
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            detail = f"{self.document_id} does not fit {error.title}. {'; '.join(faults)}."
            raise ClientError(Code.INVALID_VALUE, detail) from error
        return data  # type: ignore[no-any-return]  # The overloads of `Client` tie it to `_into`.


def _validate(into: type[BaseModel], values: dict[str, Any]) -> BaseModel:
    """An absent value is None where the class allows that, and otherwise takes its default."""
    try:
        return into.model_validate(values, strict=False)
    except ValidationError as error:
        values = deepcopy(values)
        for fault in error.errors():
            if fault["input"] is None:
                _remove(values, fault["loc"])
    return into.model_validate(values, strict=False)


def _remove(values: Any, path: Sequence[str | int]) -> None:
    for step in path[:-1]:
        values = values.get(step) if isinstance(values, dict) else values and values[step]
    if isinstance(values, dict):
        values.pop(path[-1], None)


class Document(_Model):
    document_id: str
    state: str
    received_at: datetime
    file_name: str | None
    reference: str | None
    metadata: dict[str, Any]
    conclusions: tuple[Conclusion[Any], ...]


class FieldAccount(_Model):
    extractor: str
    field: str
    summary: str
    """What was concluded and why, in words."""
    decided_by: str | None
    candidates: tuple[str, ...]


class Explanation(_Model):
    document_id: str
    position: int
    answers: tuple[FieldAccount, ...]
    conclusions: tuple[Conclusion[Any], ...]


class ExportedConclusion(Conclusion[Any]):
    """A conclusion in the feed, which also says whose it is."""

    received_at: datetime
    file_name: str | None
    reference: str | None
    metadata: dict[str, Any]
    sha256: str | None
    """Of the file. Documents that share it are copies of each other."""
    approved_by: str | None
    approved_at: datetime | None


class Change(_Model):
    position: int
    """Store it with what you do about the change, and give it as `after` to go on from there."""
    time: datetime
    document_id: str
    cause: str
    conclusions: tuple[ExportedConclusion, ...]
    """They replace all that you hold of the document. If there is none, delete what you hold."""
