"""The sections of an extractor that say how the model is prompted, and their defaults."""

from typing import Annotated, Any

import pydantic
from pydantic import ConfigDict, StringConstraints, field_validator, model_validator

from ledger.format.value import Value

INSTRUCTIONS_TEMPLATE = "{{ instructions }} Copy each value exactly from the document."
QUESTION_TEMPLATE = """\
{% for field in fields %}
Extract "{{ field.name }}" ({{ field.about }}) as JSON.\
{{ "" if field.required else " Use null if the document does not give it." }}
{% endfor %}"""
# For a template with no question, under which one call asks for all the fields.
SYSTEM_TEMPLATE = """\
{{ instructions }} Answer in JSON. Copy each value exactly from the document, or write null if it \
is not there.
{% for field in fields %}
{{ field.name }}: {{ field.about }}
{% endfor %}"""

Paragraph = Annotated[str, StringConstraints(strip_whitespace=True, max_length=4000)]


class Definition(Value):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Template(Definition):
    """Jinja sources of the system turn, and of each turn that shows a document."""

    system: Paragraph = SYSTEM_TEMPLATE
    document: Paragraph = "{{ document }}"
    question: Paragraph = ""
    """What follows the document. With one, each field is asked for by itself."""

    @model_validator(mode="before")
    @classmethod
    def _leave_the_fields_to_the_question(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("question"):
            return {"system": INSTRUCTIONS_TEMPLATE, **given}
        return given


class Sampling(Definition):
    max_tokens: int | None = pydantic.Field(default=None, ge=1)
    """None sizes each call's limit to what it asks for."""
    temperature: float = 0.0

    @field_validator("temperature")
    @classmethod
    def _greedy(cls, temperature: float) -> float:
        if temperature != 0:
            raise ValueError("must be 0, since extraction decodes greedily")
        return temperature


class Retrieval(Definition):
    whole_tokens: int = pydantic.Field(default=2000, ge=0)
    """A document up to this long is shown whole, in one call."""
    passage_tokens: int = pydantic.Field(default=500, ge=50)
    """How much of a longer one is shown for each field, and the size of a list's windows."""
