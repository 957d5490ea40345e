"""The extractor's schema: which fields to extract, and what must hold of them."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import (
    AfterValidator,
    JsonValue,
    StringConstraints,
    field_validator,
    model_validator,
)

from app.extraction.spec.patterns import check_pattern
from app.extraction.spec.prompting import (
    QUESTION_TEMPLATE,
    Definition,
    Paragraph,
    Retrieval,
    Sampling,
    Template,
)

ScalarType = Literal[
    "text",
    "identifier",
    "date",
    "time",
    "datetime",
    "money",
    "currency",
    "number",
    "integer",
    "percentage",
    "iban",
    "vat_number",
    "email",
    "duration",
    "boolean",
    "choice",
]
FieldType = ScalarType | Literal["list"]
NUMERIC_TYPES = ("money", "number", "integer", "percentage")
STRING_TYPES = ("text", "identifier", "iban", "vat_number", "email")
COMPUTED_TYPES = (*NUMERIC_TYPES, "date", "boolean", "text")

NAME_PATTERN = r"^[a-z0-9][a-z0-9_-]{0,63}$"
# No dot and no equals sign, which a correction's `items.2.amount=5` needs for itself.
FIELD_NAME_PATTERN = r"^[^\W\d][\w \-]{0,63}$"
# A member of a nested object is stored under its path.
FIELD_PATH_PATTERN = r"^[^\W\d][\w \-]*(\.[^\W\d][\w \-]*)*$"

# Default limits, which stop a model that would otherwise keep copying.
MAX_LENGTH = 400
MAX_ITEMS = 12
MAX_FIELDS = 100
# A list with a `max_items` up to this is retrieved, and a longer one is read window by window.
MAX_RETRIEVED_ITEMS = 100

# Until it is measured, an extractor accepts only what leaves almost no doubt.
CAUTIOUS_THRESHOLD = 0.99

Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Expression = Annotated[str, StringConstraints(max_length=500)]
Pattern = Annotated[str, StringConstraints(max_length=500), AfterValidator(check_pattern)]
# Kept as it was written, so that 0.1 is exact.
Bound = Annotated[
    str, StringConstraints(pattern=r"^[-+]?[0-9]{1,40}(\.[0-9]{1,40})?([eE][-+]?[0-9]{1,3})?$")
]


class FieldSpec(Definition):
    name: Annotated[str, StringConstraints(pattern=FIELD_PATH_PATTERN, max_length=200)]
    type: FieldType
    description: Paragraph = ""
    required: bool = True
    required_in: str | None = None
    """An optional object that needs this member, if the document has any of it."""
    examples: tuple[Phrase, ...] = pydantic.Field(default=(), max_length=10)
    """Values that the field might have, named in the prompt."""
    choices: tuple[Phrase, ...] = pydantic.Field(default=(), max_length=300)
    of: ScalarType | None = None
    fields: "tuple[FieldSpec, ...]" = pydantic.Field(default=(), max_length=20)
    quote: bool = True
    extent: Literal["words", "phrase", "lines"] = "words"
    """Where a text may start and end: at any word, at punctuation, or at the ends of lines."""
    looks_like: Literal["address", "business", "name"] | None = None
    """Ranks first the spans that look like this."""
    final: bool = False
    """Ranks down an amount that the next ones adjust, as tax adjusts a subtotal."""
    label: bool = False
    """Whether the model copies the words before a typed value, and so says which one it means."""
    max_length: int | None = pydantic.Field(default=None, ge=1, le=4000)
    max_items: int | None = pydantic.Field(default=None, ge=1)
    search: tuple[Phrase, ...] = pydantic.Field(default=(), max_length=50)
    """Words that occur near the value."""
    labels: tuple[Phrase, ...] = pydantic.Field(default=(), max_length=50)
    """Ranks first the typed values whose label has one of these words."""
    exclude: tuple[Phrase, ...] = pydantic.Field(default=(), max_length=50)
    """Words that rank down a typed value whose label has one, or the rest of a line of text."""
    near: Literal["start", "end"] | None = None
    term: Phrase | None = None
    """The business term of EN 16931, such as BT-112, by which an e-invoice states the value."""
    review_below: float | None = pydantic.Field(default=None, ge=0, le=1)
    """In place of the extractor's. Under a `max_error`, the least that the threshold may be."""
    max_error: float | None = pydantic.Field(default=None, gt=0, lt=1)
    """A bound for this field alone, in place of the extractor's."""
    pattern: Pattern | None = None
    min_length: int | None = pydantic.Field(default=None, ge=0)
    minimum: Bound | None = None
    maximum: Bound | None = None
    exclusive_minimum: Bound | None = None
    exclusive_maximum: Bound | None = None
    multiple_of: Bound | None = None
    min_items: int | None = pydantic.Field(default=None, ge=0)
    unique_items: bool = False
    compute: Expression | None = None
    """The expression that gives a computed field its value. No model is asked for such a field."""

    @model_validator(mode="before")
    @classmethod
    def _label_money(cls, given: Any) -> Any:
        # A page holds many amounts, and only their labels tell them apart.
        if isinstance(given, dict) and given.get("type") == "money":
            return {"label": True, **given}
        return given

    @model_validator(mode="after")
    def _options_suit_the_type(self) -> Self:
        if self.type == "list" and bool(self.of) == bool(self.fields):
            raise ValueError("a list needs either `of` (a type) or `fields` (the columns of a row)")
        if self.type != "list" and (self.of or self.fields or self.max_items):
            raise ValueError("`of`, `fields` and `max_items` belong to the type list")
        if any(column.type == "list" for column in self.fields):
            raise ValueError("a row cannot hold a list; make that list a field of its own")
        if any(column.review_below is not None or column.max_error for column in self.fields):
            raise ValueError("`review_below` and `max_error` belong to the list, not to a column")
        kind = self.of or self.type
        if (kind == "choice") != bool(self.choices):
            raise ValueError("the type choice needs `choices`, and no other type takes them")
        shaped = not self.quote or self.extent != "words" or self.looks_like
        if kind != "text" and shaped:
            raise ValueError("`quote`, `extent` and `looks_like` belong to text")
        if self.final and kind != "money":
            raise ValueError("`final` belongs to the type money")
        if (self.label or self.labels) and kind in ("text", "boolean", "choice", "list"):
            raise ValueError(f"`label` and `labels` do not apply to the type {kind}")
        _refuse_repeats([column.name for column in self.fields], "column")
        _refuse_repeats(list(self.choices), "choice")
        return self

    @model_validator(mode="after")
    def _constraints_suit_the_type(self) -> Self:
        kind = self.of or self.type
        if kind not in STRING_TYPES and (self.pattern or self.min_length or self.max_length):
            types = ", ".join(STRING_TYPES)
            raise ValueError(f"`pattern`, `min_length` and `max_length` belong to {types}")
        lowest = [float(one) for one in (self.minimum, self.exclusive_minimum) if one]
        highest = [float(one) for one in (self.maximum, self.exclusive_maximum) if one]
        if kind not in NUMERIC_TYPES and (lowest or highest or self.multiple_of):
            raise ValueError(f"bounds and `multiple_of` belong to {', '.join(NUMERIC_TYPES)}")
        if self.multiple_of and float(self.multiple_of) <= 0:
            raise ValueError("`multiple_of` must be more than 0")
        if lowest and highest and max(lowest) > min(highest):
            raise ValueError("its minimum is above its maximum")
        if self.type != "list" and (self.min_items or self.unique_items):
            raise ValueError("`min_items` and `unique_items` belong to the type list")
        return self

    @model_validator(mode="after")
    def _only_values_are_computed(self) -> Self:
        if any(column.compute is not None for column in self.fields):
            raise ValueError("a column cannot be computed; test the rows in `checks`")
        if self.compute is None:
            return self
        if self.type not in COMPUTED_TYPES:
            raise ValueError(f"a computed field has one of the types {', '.join(COMPUTED_TYPES)}")
        allowed = {"name", "type", "description", "required", "required_in", "label", "compute"}
        for key, value in self:
            if key not in allowed and value != FieldSpec.model_fields[key].default:
                raise ValueError(f"`{key}` does not apply to a computed field; use `checks`")
        return self

    @property
    def inferred(self) -> bool:
        return self.type in ("boolean", "choice") or not self.quote

    @property
    def typed(self) -> bool:
        """Whether the quote is chosen among spans that look like the type."""
        return self.type not in ("text", "boolean", "choice", "list")

    @property
    def without_hints(self) -> "FieldSpec":
        """The same field without the hints that rank its candidates."""
        hints = {"labels": (), "exclude": (), "looks_like": None, "final": False}
        columns = tuple(column.without_hints for column in self.fields)
        return self.model_copy(update={**hints, "fields": columns})

    @property
    def has_hints(self) -> bool:
        own = self.labels or self.exclude or self.looks_like or self.final
        return bool(own) or any(column.has_hints for column in self.fields)

    @property
    def columns(self) -> "tuple[FieldSpec, ...]":
        """The cells of one item of a list. An item that is a plain value is its only cell."""
        if self.of is None:
            return self.fields
        return (self.model_copy(update={"type": self.of, "of": None, "required": True}),)

    @property
    def is_windowed_list(self) -> bool:
        """Whether this is a list that is extracted from the whole document, window by window."""
        quoted = any(not column.inferred for column in self.columns)
        is_short = self.max_items and self.max_items <= MAX_RETRIEVED_ITEMS
        return quoted and not (self.search or self.near or is_short)

    @property
    def as_retrieved(self) -> Self:
        """The field as it is asked for in a few passages."""
        return self.model_copy(update={"max_items": MAX_ITEMS}) if self.is_windowed_list else self


class Example(Definition):
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]
    fields: dict[str, JsonValue]
    """Values as the text prints them. A field that is left out is absent."""


class Extractor(Definition):
    name: Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
    description: Paragraph = ""
    instructions: Paragraph = "Extract fields from the document."
    locale: str | None = None
    fields: tuple[FieldSpec, ...] = pydantic.Field(min_length=1, max_length=MAX_FIELDS)
    computed: tuple[FieldSpec, ...] = pydantic.Field(default=(), max_length=MAX_FIELDS)
    """The fields that have a `compute`, which a file gives among the others."""
    examples: tuple[Example, ...] = pydantic.Field(default=(), max_length=20)
    checks: tuple[Expression, ...] = pydantic.Field(default=(), max_length=50)
    key: tuple[str, ...] = ()
    """The fields that identify a document. A later one with the same values is flagged."""
    precedents: int = pydantic.Field(default=0, ge=0, le=5)
    """How many verified documents are shown as few-shot examples."""
    review_below: float = pydantic.Field(default=0.9, ge=0, le=1)
    """A field with a lower confidence needs review."""
    cautious: bool = False
    """Raises the threshold for generated values. On in a file that gives no `review_below`."""
    max_error: float | None = pydantic.Field(default=None, gt=0, lt=1)
    """The share of accepted values that may be wrong. Reviews then decide the threshold."""
    spot_check: float = pydantic.Field(default=0, ge=0, le=1)
    """The share of accepted documents that are drawn at random for review."""
    cascade: Phrase | None = None
    """A second model for fields in doubt. It must be one of ONRECORD_CASCADE_MODELS."""
    template: Template = Template(document="Document:\n{{ document }}", question=QUESTION_TEMPLATE)
    parameters: Sampling = Sampling()
    retrieval: Retrieval = Retrieval()

    @field_validator("fields")
    @classmethod
    def _distinct(cls, fields: tuple[FieldSpec, ...]) -> tuple[FieldSpec, ...]:
        _refuse_repeats([field.name for field in fields], "field")
        if any(field.compute is not None for field in fields):
            raise ValueError("in a list of fields, those with `compute` go under `computed`")
        return fields

    @field_validator("computed")
    @classmethod
    def _have_expressions(
        cls, computed: tuple[FieldSpec, ...], others: pydantic.ValidationInfo
    ) -> tuple[FieldSpec, ...]:
        _refuse_repeats([one.name for one in (*others.data.get("fields", ()), *computed)], "field")
        if any(field.compute is None for field in computed):
            raise ValueError("each needs `compute`")
        return computed

    @property
    def all_fields(self) -> tuple[FieldSpec, ...]:
        """The fields of a conclusion: those that are extracted, then those that are computed."""
        return (*self.fields, *self.computed)

    @property
    def field_names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    def field(self, name: str) -> FieldSpec:
        return self.fields[self.field_names.index(name)]

    @property
    def states_max_error(self) -> bool:
        return bool(self.max_error) or any(spec.max_error for spec in self.fields)

    def threshold_of(self, spec: FieldSpec) -> float:
        return self.review_below if spec.review_below is None else spec.review_below

    def generation_threshold(self, spec: FieldSpec | None = None) -> float:
        """The threshold for a generated value, which is higher while nothing has measured it."""
        if spec and (spec.review_below is not None or spec.max_error):
            return self.threshold_of(spec)
        return max(self.review_below, CAUTIOUS_THRESHOLD if self.is_unmeasured else 0)

    @property
    def is_unmeasured(self) -> bool:
        return self.cautious and not self.max_error

    def only(self, names: Collection[str]) -> Self:
        """The same extractor with some of its fields, for a stage that is asked no others."""
        return self.model_copy(update={"fields": tuple(f for f in self.fields if f.name in names)})


def _refuse_repeats(names: list[str], noun: str) -> None:
    for index, name in enumerate(names):
        if name in names[:index]:
            raise ValueError(f"the {noun} {name!r} is given twice")
        if any(other.startswith(f"{name}.") for other in names):
            raise ValueError(f"the {noun} {name!r} is also the name of an object")
