from app.extraction.choose.planning import plan
from app.extraction.conclude.parsing import open_fields, parse
from tests.app.extraction.helpers import answer, extractor, reading, reason_codes
from tests.app.extraction.rows.lists import ITEMS, PAYMENTS, table, values

TOTAL = "{type: money, label: false}"
MEASURED = "review_below: 0.9\n"
ORDER = extractor(MEASURED, total=TOTAL, items=ITEMS)


def order(*rows, total):
    return table("Item|Qty|Price|Amount", *rows, f"Total|||{total}")


def concluded(engine, spec, text, *written):
    calls = plan(spec, reading(text), locale="en_GB", precedents=(), engine=engine)
    outputs = [(call.context, answer(one)) for call, one in zip(calls, written, strict=True)]
    return parse(spec, reading(text), locale="en_GB", outputs=outputs)


def test_a_table_needs_no_call_of_its_own(engine):
    text = order("Bolt|2|1.00|2.00", "Nut|3|1.00|3.00", total="5.00")
    findings = concluded(engine, ORDER, text, {"total": "5.00"})
    assert values(findings.fields["items"], "name") == [("Bolt",), ("Nut",)]
    assert (findings.fields["items"].decided_by, findings.reasons) == ("rule", ())


def test_a_reviewer_is_sent_to_two_rows_of_eighty(engine):
    rows = [f"Part {n}|{2 + (n in (7, 60))}|1.00|2.00" for n in range(80)]
    findings = concluded(engine, ORDER, order(*rows, total="160.00"), {"total": "160.00"})
    flagged = [n for n, row in enumerate(findings.fields["items"].value) if row["amount"].review]
    assert flagged == [7, 60]
    details = [one.detail for one in findings.reasons if one.code == "doubtful_row"]
    assert details == [f"items.{n} is in doubt: 3 times 1.00 is not 2.00" for n in flagged]


def test_a_failed_check_flags_the_rows_that_it_names(engine):
    spec = extractor(
        MEASURED + "checks: ['all(r.amount < 3 for r in items)']", total=TOTAL, items=ITEMS
    )
    text = order("Bolt|2|1.00|2.00", "Nut|3|1.00|3.00", total="5.00")
    findings = concluded(engine, spec, text, {"total": "5.00"})
    assert [row["name"].review for row in findings.fields["items"].value] == [False, True]


def test_rows_that_no_total_bears_out_need_review(engine):
    text = order("Bolt|2|1.00|2.00", "Nut|3|1.00|3.00", total="9.00")
    assert reason_codes(concluded(engine, ORDER, text, {"total": "9.00"})) == [
        ("items_missed", "items")
    ]


def test_the_model_decides_columns_that_the_rules_cannot_tell_apart(engine):
    spec = extractor(MEASURED, items=PAYMENTS)
    text = table("Pvm|Selite|Pano|Otto", "12/3/2024|Rent||400.00", "19/3/2024|Fees|25.00|")
    rows = [
        {"date": "12/3/2024", "text": "Rent", "paid_out": "400.00", "paid_in": None},
        {"date": "19/3/2024", "text": "Fees", "paid_out": None, "paid_in": "25.00"},
    ]
    first, second = concluded(engine, spec, text, {"items": rows}).fields["items"].value
    assert (first["paid_out"].value, second["paid_in"].value) == ("400.00", "25.00")
    assert (first["paid_out"].decided_by, first["date"].decided_by) == ("model", "rule")
    assert first["paid_out"].review


def test_only_rows_in_sentences_are_open_to_generation():
    def is_open(text):
        return "items" in open_fields(ORDER, reading(text), locale=None, outputs=[])

    assert not is_open("Bolt 2.00\nNut 3.00\nTotal 9.00")
    assert is_open("We sent a bolt at $2.00 and a nut at $3.00 by post.")
