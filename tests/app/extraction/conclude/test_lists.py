import json
import re

import pytest

from app.extraction.choose.planning import plan
from app.extraction.conclude.parsing import parse
from tests.app.extraction.helpers import ROWS, answer, conclude, extractor, reading, reason_codes

ORDER = extractor(total="money", items=ROWS)
# With no amount among its columns, and no table, a list is written by the model.
PARTS = extractor(total="money", items="{type: list, fields: {name: text, size: number}}")
NUMBERED = [f"Part {number} {number}.50" for number in range(1, 87)]


def gathered(engine, rows, keep=lambda name: True):
    """Findings from a model that copies every row it is shown."""
    text = "\n".join(["Order", *rows, "Total 1.00"])
    outputs = []
    for call in plan(PARTS, reading(text), locale=None, precedents=(), engine=engine):
        shown = re.findall(r"(?m)^(Part.*) (\S+)$", call.context.spans[0].of(text))
        items = [{"name": name, "size": size} for name, size in shown if keep(name)]
        written = {"items": items} if call.context.method == "window" else {"total": "Total 1.00"}
        outputs.append((call.context, answer(written)))
    assert len(outputs) > 2
    return parse(PARTS, reading(text), locale=None, outputs=outputs)


def test_rows_in_the_overlap_of_windows_come_once(engine):
    findings = gathered(engine, NUMBERED)
    rows = findings.fields["items"].value
    assert [f"{row['name'].value} {row['size'].value}" for row in rows] == NUMBERED
    assert findings.reasons == ()


def test_equal_rows_all_come_each_with_its_own_evidence(engine):
    rows = gathered(engine, ["Part A 2.50"] * 86).fields["items"].value
    assert len(rows) == len({row["size"].evidence[0].start for row in rows}) == 86


@pytest.mark.parametrize("skipped", ["Part 1", "Part 40", "Part 86"])
def test_a_skipped_row_needs_review(engine, skipped):
    findings = gathered(engine, NUMBERED, lambda name: name != skipped)
    assert reason_codes(findings) == [("items_missed", "items")]


def test_an_empty_list_beside_a_table_needs_review_even_if_it_is_optional():
    optional = extractor(items=ROWS.replace("list,", "list, required: false,"))
    assert reason_codes(conclude(optional, "\n".join(NUMBERED), {"items": []})) == [
        ("items_missed", "items")
    ]
    assert reason_codes(conclude(optional, "Net 1.00\nTotal 1.20", {"items": []})) == []


def test_a_list_past_the_last_window_needs_review(engine, monkeypatch):
    monkeypatch.setattr("app.extraction.choose.planning.MAX_WINDOWS", 2)
    findings = gathered(engine, NUMBERED)
    assert ("partly_read", "items") in reason_codes(findings)


def test_a_row_written_twice_that_stands_once_comes_once():
    written = {"total": None, "items": [{"name": "Bolt", "amount": "2.00"}] * 2}
    assert len(conclude(ORDER, "Bolt 2.00", written).fields["items"].value) == 1


def test_a_doubtful_cell_flags_its_list():
    written = {"items": [{"name": "Bolt", "amount": "1.234"}]}
    findings = conclude(extractor(items=ROWS), "Bolt 1.234", written)
    assert findings.fields["items"].value[0]["amount"].review
    assert reason_codes(findings) == [("ambiguous", "items")]
    assert "items.0.amount" in findings.reasons[0].detail


def test_a_list_that_is_looked_up_drops_repeats():
    parties = extractor(party="{type: list, of: text, near: start}")
    findings = conclude(parties, "ACME and Bob; Acme", {"party": ["ACME", "Bob", "Acme"]})
    assert [one.value for one in findings.fields["party"].value] == ["ACME", "Bob"]


@pytest.mark.parametrize(
    ("rows", "allowed"),
    [
        ([("Bolt", "2.00"), ("Nut", "3.00")], True),
        ([("Nut", "3.00")], True),
        ([("Washer, wide", "4.00")], True),
        ([], True),
        ([("Nut", "3.00"), ("Bolt", "2.00")], False),
        ([("Bolt", "2.00"), ("Bolt", "2.00")], False),
        ([("Bolt", "3.00")], False),
        ([("", "2.00")], False),
    ],
)
def test_the_grammar_keeps_rows_in_order_and_cells_in_their_row(engine, rows, allowed):
    from llguidance import LLMatcher, LLTokenizer

    text = reading("Bolt 2.00\nNut 3.00\nWasher,\nwide\n4.00")
    (call,) = plan(extractor(items=ROWS), text, locale=None, precedents=(), engine=engine)
    matcher = LLMatcher(LLTokenizer("byte"), call.request.grammar, log_level=0)
    written = json.dumps({"items": [{"name": name, "amount": amount} for name, amount in rows]})
    assert not matcher.is_error()
    assert (matcher.consume_tokens(list(written.encode())) and matcher.is_accepting()) == allowed
