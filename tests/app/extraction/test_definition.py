import json
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from typing import Literal

import pydantic
import pytest

from app.extraction.builtin import BUILT_IN, built_in, starter_file
from app.extraction.definition import parse_extractor
from app.extraction.spec.extractor import Extractor
from onrecord.errors import RefusalError
from tests.app.extraction.helpers import extractor

CAFE = """\
name: cafe
instructions: Lisez le reçu du café, s'il vous plaît, à côté de l'hôtel.
fields:
  total: money
  date: {type: date, description: la date de la dépense}
"""
HEAD = "name: x\nfields:\n  total: money\n"
EXAMPLE = HEAD + "examples:\n- text: Total 5.00\n  fields: "


def refusal(source):
    with pytest.raises(RefusalError) as caught:
        parse_extractor(source if isinstance(source, bytes) else source.encode(), "x.yaml")
    assert caught.value.code == "invalid_extractor"
    assert "\n" not in caught.value.detail
    return caught.value.detail


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_encoding_and_line_ends_change_nothing(encoding, ending):
    saved = CAFE.replace("\n", ending).encode(encoding)
    assert parse_extractor(saved, "a") == parse_extractor(CAFE.encode(), "b")


def test_json_with_tabs_and_escapes_is_read():
    source = json.dumps(
        {"name": "x", "instructions": "🧾 a/b", "fields": {"b": "text"}}, indent="\t"
    )
    assert parse_extractor(source.encode(), "x.json").instructions == "🧾 a/b"


def test_field_order_is_part_of_an_extractor():
    assert extractor(a="text", b="text") != extractor(b="text", a="text")


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_stored_form_says_everything_and_reads_back(name):
    stored = built_in(name).model_dump_json()
    assert "{{ document }}" in stored
    assert Extractor.model_validate_json(stored) == built_in(name)
    assert parse_extractor(stored.encode(), "stored") == built_in(name)


@pytest.mark.parametrize("name", ["orders", "2024", "no", "null"])
def test_the_starter_is_a_working_extractor(name):
    assert parse_extractor(starter_file(name).encode(), "starter").name == name


def test_yaml_scalars_stay_as_they_were_typed():
    example = """examples:
    - text: no 000123 9.00 2024-03-04
      fields: {a: no, b: 000123, c: 9.00, d: 2024-03-04}"""
    parsed = extractor(
        example, a="text", b="text", c="money", d="date", e="{type: choice, choices: [yes, no]}"
    )
    assert list(parsed.examples[0].fields.values()) == ["no", "000123", "9.00", "2024-03-04"]
    assert parsed.field("e").choices == ("yes", "no")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("", "is empty"),
        ("- a", "must be a mapping"),
        ("name: x", "fields is missing"),
        ("name: My Shop\nfields: {a: text}", "line 1: name must be"),
        (HEAD + "  date: {type: dat}", "line 4: fields.date.type cannot be 'dat'"),
        (HEAD + "  date: {typ: date}", "date.typ is not a known key; did you mean type"),
        (HEAD + "  a: {type: text, description: this, or so}", "holds a comma"),
        (HEAD + "  total: date", "line 4: fields.total is already given on line 3"),
        (HEAD + "  a.b: text", "line 4: fields.a.b"),
        (HEAD + "  a:\n    type: object\n    fields:\n      b: sum", "line 7: fields.a.fields.b"),
        (HEAD + "  a: {type: object, fields: {b: text}, label: true}", "a.label does not apply"),
        (HEAD + "  a: {type: date, minimum: 1}", "line 4: fields.a is wrong: bounds"),
        (HEAD + "  a: {type: number, minimum: 2, maximum: 1}", "above its maximum"),
        (HEAD + "  a: {type: money, compute: totl}", "line 4: fields.a.compute names 'totl'"),
        (HEAD + "  a: {type: money, compute: a + 1}", "fields.a.compute names 'a'"),
        (HEAD + "  a: {type: date, compute: total}", "does not give a value of the type date"),
        (HEAD + "  a: {type: money, compute: total, near: end}", "`near` does not apply"),
        (HEAD + "  a:", "line 4: fields.a needs a type"),
        (HEAD + "\ta: text", "line 4: the file is not valid YAML or JSON: indent with spaces"),
        (HEAD + "  a: choice", "line 4: fields.a is wrong: the type choice needs `choices`"),
        (HEAD + "  a: {type: text, required: maybe}", "fields.a.required should be a valid bool"),
        (HEAD + "  a:\n    type: list\n    fields:\n      b: sum", "line 7: fields.a.fields.b"),
        (HEAD + "locale: klingon", "line 4: locale 'klingon' is not a known locale"),
        (HEAD + "instructions: Find order #12", "line 4: instructions loses what follows its #"),
        (HEAD + "checks:\n- totl > 0", "line 5: checks.0 names 'totl'"),
        (HEAD + "checks: total > 0", "line 4: checks must be a list"),
        (HEAD + "template: Extract.", "line 4: template.document must hold {{ document }}"),
        (HEAD + "template: '{{ documnt }}'", "'documnt' is undefined"),
        (HEAD + "template: '{{ document * 9 }}'", "cannot use *"),
        (HEAD + "parameters: {temperature: 0.7}", "parameters.temperature is wrong: must be 0"),
        (EXAMPLE + "{total: 6.00}", "line 6: examples.0.fields.total has '6.00'"),
        (EXAMPLE + "{sum: 5.00}", "line 6: examples.0.fields.sum is not"),
        (HEAD + "x: &a [*a]", "nested too deeply"),
        pytest.param("- " * 3000, "nested too deeply", id="deep"),
        pytest.param(HEAD + "#" * 600_000, "larger than the limit", id="large"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1", "not a text file"),
    ],
)  # fmt: skip
def test_a_mistake_is_named_with_its_line_and_field(source, expected):
    detail = refusal(source)
    assert detail.startswith("x.yaml")
    assert expected in detail


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Line(pydantic.BaseModel):
    name: str
    price: Decimal = pydantic.Field(json_schema_extra={"format": "money"})


class PurchaseOrder(pydantic.BaseModel):
    """Read the order."""

    buyer: str = pydantic.Field(description="who orders", max_length=50)
    placed: date
    lead_time: timedelta | None
    total: Decimal | None = None
    count: int = 0
    urgent: bool
    size: Size
    kind: Literal["goods", "services"] | None
    tags: list[str]
    lines: list[Line]


def test_json_schema_is_read_as_pydantic_writes_it():
    parsed = parse_extractor(json.dumps(PurchaseOrder.model_json_schema()).encode(), "x.json")
    written = extractor(
        buyer="{type: text, description: who orders, max_length: 50}",
        placed="date",
        lead_time="{type: duration, required: false}",
        total="{type: number, required: false}",
        count="{type: integer, required: false}",
        urgent="boolean",
        size="{type: choice, choices: [small, large]}",
        kind="{type: choice, choices: [goods, services], required: false}",
        tags="{type: list, of: text}",
        lines="{type: list, fields: {name: text, price: money}}",
    )
    assert (parsed.name, parsed.instructions) == ("purchase_order", "Read the order.")
    assert parsed.fields == written.fields


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": "string", "not": {}}, "line 5: properties.a.not is a keyword"),
        ({"type": "string", "format": "emial"}, "line 5: properties.a.format 'emial' is not"),
        ({"anyOf": [{"type": "string"}, {"type": "integer"}]}, "properties.a.anyOf is supported"),
        ({"type": "object", "properties": {}}, "properties.a is an object, and needs"),
        ({"type": "string", "pattern": "(?=a)"}, "line 5: properties.a.pattern is wrong: it is no"),
        ({"type": "number", "minimum": "low"}, "line 5: properties.a.minimum must be a number"),
        ({"type": "array", "items": {"type": "array"}}, "properties.a.items is a list inside"),
        ({"$ref": "other.json"}, "properties.a.$ref must point into"),
        ({"type": "string", "x-extent": "page"}, "line 5: properties.a.x-extent should be"),
    ],
)
def test_an_unsupported_keyword_is_named(schema, expected):
    assert expected in refusal(json.dumps({"properties": {"a": schema}}, indent=1))


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        ("{{ 'a' | center(9999999999) }}", "No filter named 'center'"),
        ("{{ fields | map('center', 9999999999) | join }}", "No filter named 'center'"),
        ("{{ '%9999999999s' % 'a' }}", "cannot use %"),
        ("{{ 'a'.ljust(9999999999) }}", "cannot use a call"),
        ("{% set a = document ~ document %}", "cannot use set"),
        ("{% macro f() %}{% endmacro %}", "cannot use macro"),
        ("{% for a in document %}{% endfor %}", "loop only over fields"),
        ("{% for a in fields %}{% for b in fields %}{% endfor %}{% endfor %}", "inside a loop"),
        ("{{ instructions | join(instructions) }}", "join takes"),
        ("{{ document[:50] }}", "cannot use slice"),
        ("{{ document.__class__ }}", "unsafe"),
    ],
)
def test_a_template_can_neither_run_long_nor_fill_memory(template, problem):
    assert problem in refusal(HEAD + "template: " + json.dumps("{{ document }}" + template))


@pytest.mark.parametrize("source", ["%YAML 1.9\n---\nname: a", 'name: "\\U99999999"'])
def test_yaml_that_trips_the_library_is_refused(source):
    assert "is not valid YAML" in refusal(source)
