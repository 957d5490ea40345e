import json
from datetime import date

import pytest

from app.extraction.conclude.reported import parse_reported
from app.extraction.definition import parse_extractor
from app.extraction.expressions.operands import Arrival
from app.reading.read import read
from tests.harness import reasons, refused

ORDER = parse_extractor(
    b"""
name: order
fields:
  shop: {type: text}
  date: {type: date}
  total: {type: money}
  note: {type: text, required: false}
  urgent: {type: boolean, required: false}
  items:
    type: list
    required: false
    max_items: 9
    fields: {name: {type: text}, amount: {type: money}}
""",
    "order.yaml",
)
TEXT = "Café Quitte\n14.03.2023\nRohr 15 mm  4,00 €\nKessel  1.230,00 €\nSumme 1.234,00 €\n"
RIGHT = {"shop": "Café Quitte", "date": "2023-03-14", "total": 1234}
PLAIN = json.dumps(RIGHT)
ROW = {"name": "Kessel", "amount": 1230}


def parse(output, text=TEXT, locale="de_DE"):
    output = output if isinstance(output, str) else json.dumps(RIGHT | output)
    arrival = Arrival(date(2031, 1, 1), {})
    return parse_reported(ORDER, read(text.encode()), output, locale=locale, arrival=arrival)


@pytest.mark.parametrize(
    "output",
    [
        PLAIN,
        f"[{PLAIN}]",
        f"Here it is: {PLAIN} Anything else?",
        f"I used {{braces}}.\r\n```json\r\n{PLAIN}\r\n```\r\nDone {{}}.",
        f'<think>Perhaps {{"total": 4}}.</think>\n{PLAIN}',
        PLAIN.replace("1234", "1.234e3"),
        {"shop": "CAFÉ  quitte", "date": "14.03.2023", "total": "1.234,00 €", "note": ""},
        {"note": None, "urgent": None, "items": [ROW | {"why": "It says so."}], "reasoning": "x"},
    ],
)
def test_a_value_is_what_the_document_prints_however_it_was_reported(output):
    findings = parse(output)
    fields = [findings.fields[name] for name in RIGHT]
    assert [each.value for each in fields] == ["Café Quitte", "2023-03-14", "1234.00"]
    assert all(each.quote == TEXT[each.evidence[0].start : each.evidence[0].end] for each in fields)
    assert findings.reasons == ()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"total": 1243}, ("not_in_document", "total")),
        ({"total": 1.234}, ("not_in_document", "total")),
        ({"total": -1234}, ("not_in_document", "total")),
        ({"total": "1234,00 USD"}, ("not_in_document", "total")),
        ({"shop": "Café Birne"}, ("not_in_document", "shop")),
        ({"note": "Rohr 1.5 mm"}, ("not_in_document", "note")),
        ({"note": "\ud800"}, ("not_in_document", "note")),
        ({"items": [ROW | {"amount": 7}]}, ("not_in_document", "items")),
        ({"items": [ROW, ROW]}, ("not_in_document", "items")),
        ({"items": ["Kessel"]}, ("invalid", "items")),
        ({"total": "N/A"}, ("invalid", "total")),
        ({"total": float("nan")}, ("invalid", "total")),
        ({"total": {"amount": 1234}}, ("invalid", "total")),
        ({"total": None}, ("missing", "total")),
        ({"urgent": True}, ("reported_judgement", "urgent")),
        ({"notes": "Kessel"}, ("unknown_key", None)),
    ],
)
def test_what_the_document_does_not_support_is_flagged(changes, expected):
    findings = parse(changes)
    assert set(reasons(findings)) == {expected}
    assert findings.model_validate_json(findings.model_dump_json()) == findings


def test_the_caller_does_not_settle_what_the_document_leaves_open():
    findings = parse({"date": "2021-04-03"}, "Café Quitte\n03/04/2021\nTotal 1234.00\n", None)
    assert reasons(findings) == [("ambiguous", "date")]


@pytest.mark.parametrize(
    "output",
    [
        "",
        PLAIN[:-1],
        f'{{"order": {PLAIN}',
        f"{PLAIN}\nOr rather: {PLAIN}",
        f"[{PLAIN}, {PLAIN}]",
        '{"total": 4, "total": 1234}',
        json.dumps({"choices": [{"message": {"content": PLAIN}}]}),
        pytest.param("[" * 100_000, id="deep"),
    ],
)
def test_an_output_that_is_not_one_answer_fails(output):
    with refused("output_invalid"):
        parse(output)
