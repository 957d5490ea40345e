import asyncio

from app.extraction.evaluate.scoring import labelled_fields
from app.extraction.heads.calls import HeadCall, encode
from app.extraction.heads.fields import fields_of
from app.extraction.heads.fitting import ReviewedDocument, fit_heads
from app.extraction.heads.head import Head
from app.extraction.heads.scoring import HeadOutput, score_document
from app.extraction.rows.tables.columns import heading_key
from tests.app.extraction.heads.orders import GOODS, encoded
from tests.app.extraction.helpers import ROWS, extractor, reading
from tests.app.extraction.rows.lists import read, table, values

BILL = extractor(items=ROWS)


def receipt(seed):
    """Its reviewers strike out the deposit, which the rules take for an item."""
    rows = [(GOODS[(seed + n) % 8], f"{seed + n + 3}.25") for n in range(2)]
    lines = [f"2 {name} {amount}" for name, amount in rows]
    return "\n".join([*lines, "Bottle deposit 0.50", f"Total {2 * seed + 8}.00"]), rows


def price_list(seed, count=2):
    """Its reviewers want the first of two columns that the rules cannot tell apart."""
    rows = [(f"{GOODS[(seed + n) % 8]} roll", f"{seed + n + 3}.25") for n in range(count)]
    lines = [f"{name}|{amount}|{n + 700}.10" for n, (name, amount) in enumerate(rows)]
    return table("Tuote|Tukku|Ovh", *lines), rows


def fitted(engine, make):
    documents = []
    for seed in range(8):
        text, rows = make(seed)
        gold = {"items": [{"name": name, "amount": amount} for name, amount in rows]}
        fields = labelled_fields(BILL, reading(text), None, gold)
        documents.append(ReviewedDocument(str(seed), encoded(engine, text, BILL), fields))
    return fit_heads(BILL, documents)["items"]


def answered(engine, head, text):
    output = score_document([head], encoded(engine, text, BILL))
    return fields_of(
        BILL, reading(text), None, HeadOutput.model_validate_json(output.model_dump_json())
    )


def test_a_head_learns_which_lines_are_items(engine):
    head, (text, rows) = fitted(engine, receipt), receipt(20)
    assert len(read(text, ROWS).value) == 3
    field = answered(engine, head.head, text)["items"]
    assert values(field) == rows
    assert {cell.decided_by for row in field.value for cell in row.values()} == {"model"}
    assert head.accuracy == 1


def test_a_head_learns_columns_and_hands_a_long_table_to_the_rules_with_them(engine):
    head, (text, rows) = fitted(engine, price_list).head, price_list(20)
    assert values(read(text, ROWS)) != rows
    assert values(answered(engine, head, text)["items"]) == rows
    long = score_document([head], encoded(engine, price_list(1, 200)[0], BILL)).fields["items"].rows
    assert long.rows is None
    assert long.headings[heading_key("Tukku")] == "amount"


def test_a_stored_call_and_head_give_the_same_answer(engine):
    head, (text, _) = fitted(engine, receipt).head, receipt(20)
    assert fitted(engine, receipt).head.to_bytes() == head.to_bytes()
    document = encoded(engine, text, BILL)
    call = HeadCall.model_validate_json(document.call.model_dump_json())
    again = score_document(
        [Head.from_bytes(head.to_bytes())], asyncio.run(encode(call, text, engine))
    )
    assert again.model_dump_json() == score_document([head], document).model_dump_json()
