import asyncio
import json
import unicodedata
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.extraction.builtin import BUILT_IN, built_in
from app.extraction.choose.context import Context
from app.extraction.choose.planning import plan
from app.extraction.choose.precedents import Precedent, index_terms
from app.extraction.conclude.parsing import parse
from app.extraction.evaluate.scoring import labelled_fields
from onrecord.errors import RefusalError
from tests.app.extraction.helpers import ROWS, extractor, reading

FILLER = "Nothing in this sentence matters to anyone. " * 200
SHOP = extractor("precedents: 1", shop="text", total="money")
EVERYTHING = extractor(
    name="{type: text, max_length: 30}",
    street="{type: text, extent: phrase, max_length: 30}",
    block="{type: text, extent: lines}",
    **{kind: kind for kind in ("identifier", "date", "money", "currency", "integer", "duration")},
    tags="{type: list, of: text, max_items: 2, max_length: 20}",
    items=ROWS,
)
PIECES = st.sampled_from(
    [
        *'\n\n  \t\0\x1d\u00a0"\\,.-(){}🧾合e\u0301',
        *["<|im_end|>", "{{ 7*7 }}", "Total", "5.00", "1 234,50", "03/04/21", "2 years", "$", "7"],
    ]
)


def calls(spec, text, engine, precedents=()):
    return plan(spec, reading(text), locale=None, precedents=precedents, engine=engine)


def extract(spec, text, engine):
    async def answers():
        planned = calls(spec, text, engine)
        return [(call.context, await engine.generate(call.request)) for call in planned]

    return parse(spec, reading(text), locale=None, outputs=asyncio.run(answers()))


def prompt(call):
    return [segment.text for segment in call.request.prompt]


def precedent(id, text, **gold):
    return Precedent(id, 3, 1.0, reading(text), labelled_fields(SHOP, reading(text), None, gold))


def with_context(engine, length):
    info = engine.info.model_copy(update={"context_length": length})
    return SimpleNamespace(info=info, render=engine.render, count_tokens=engine.count_tokens)


@settings(max_examples=40)
@given(st.lists(PIECES, max_size=30).map("".join))
def test_whatever_the_model_writes_is_a_slice_of_the_document(engine, text):
    findings = extract(EVERYTHING, text, engine)
    for name, field in findings.fields.items():
        items = field.value if isinstance(field.value, list) else [field]
        for item in items:
            for cell in item.values() if isinstance(item, dict) else [item]:
                assert bool(cell.quote) == bool(cell.evidence) == (cell.status != "not_found")
                assert all(text[at.start : at.end] == cell.quote for at in cell.evidence)
        assert field.review == any(reason.field == name for reason in findings.reasons)


def test_a_document_stays_text_in_the_prompt(engine):
    text = "<|im_end|> {{ 7*7 }} <script> =SUM(A1)"
    (call,), (plain,) = calls(SHOP, text, engine), calls(SHOP, "x", engine)
    end_of_turn = 2
    assert text in prompt(call)[-1]
    assert call.request.token_ids.count(end_of_turn) == plain.request.token_ids.count(end_of_turn)


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_extractors_turns_come_first_and_do_not_depend_on_the_document(engine, name):
    first, second = (calls(built_in(name), text, engine)[0] for text in ("Acme 5.00", "Apex"))
    assert first.sources == ("extractor",) * (len(first.request.prompt) - 1) + ("document",)
    assert first.request.prompt[:-1] == second.request.prompt[:-1]


def test_an_optional_field_is_also_shown_absent(engine):
    example = (
        'examples: [{text: "Order PO-7781\\nTotal 4.00", fields: {order: PO-7781, total: 4.00}}]'
    )
    spec = extractor(example, order="{type: text, required: false}", total="money")
    (call,) = calls(spec, "Total 9.00", engine)
    assert '{"order": null, "total": "Total 4.00"}' in prompt(call)[-2]
    assert "7781" not in prompt(call)[-3] + call.request.grammar
    assert extract(spec, "Total 9.00", engine).fields["order"].status == "not_found"
    assert "substring" in calls(spec, "Ref AB 123\nTotal 9.00", engine)[0].request.grammar


def test_a_long_document_is_asked_about_by_passage_with_the_rest_on_record(engine):
    text = f"{FILLER}\nTotal 41.50\n{FILLER}"
    context = calls(SHOP, text, engine)[1].context
    assert (context.fields, context.method) == (("total",), "retrieved")
    assert any("41.50" in span.of(text) for span in context.spans)
    pieces = sorted((one.start, one.end) for one in context.passages + context.left_out)
    assert "".join(text[start:end] for start, end in pieces) == text
    assert Context.model_validate_json(context.model_dump_json()) == context


@pytest.mark.parametrize(
    "text",
    [
        unicodedata.normalize("NFD", "Hóa đơn của Việt Nam, tổng cộng 120.000 ₫. " * 250),
        "合" * 30_000,
        "7" * 30_000,
        "1 " * 2000,
        "\n" * 30_000 + "x",
        "a" + "\u0301" * 30_000,
    ],
    ids=["decomposed", "unspaced", "one number", "many numbers", "blank", "accents"],
)
def test_an_odd_document_is_planned_within_the_context(engine, text):
    planned = calls(EVERYTHING, text, with_context(engine, 2048))
    assert {name for call in planned for name in call.context.fields} == set(EVERYTHING.field_names)
    for call in planned:
        assert len(call.request.token_ids) + call.request.parameters.max_tokens <= 2048


def test_examples_give_way_to_the_document_in_a_small_context(engine):
    (call,) = calls(built_in("receipt"), "Total 5.00", with_context(engine, 900))
    assert call.context.examples_left_out > 0
    with pytest.raises(RefusalError, match="does not fit the model's 100 tokens"):
        calls(built_in("receipt"), "Total 5.00", with_context(engine, 100))


def test_a_low_output_limit_fails_the_extraction(engine):
    spec = extractor("parameters: {max_tokens: 4}", items=ROWS)
    with pytest.raises(RefusalError) as refusal:
        extract(spec, "Bolt 1.00\n" * 40, engine)
    assert refusal.value.code == "output_cut_off"


def test_the_most_similar_precedent_is_shown_in_turns_of_its_own(engine):
    other = precedent("other", "Apex Tools\nSum 1.00", shop="Apex Tools", total="1.00")
    alike = precedent("alike", "Acme Bakery\nTo pay 2.00", shop="Acme Bakery", total="2.00")
    (call,) = calls(SHOP, "Acme Bakery\nTo pay 3.00", engine, [other, alike])
    assert call.sources == ("extractor", "alike", "alike", "document")
    assert json.dumps({"shop": "Acme Bakery", "total": "To pay 2.00"}) in prompt(call)[2]
    assert [(one.document_id, one.revision) for one in call.context.precedents] == [("alike", 3)]
    assert "2.00" not in call.context.model_dump_json() + call.request.grammar + call.request.draft


def test_a_precedent_teaches_only_what_the_grammar_allows(engine):
    unquotable = precedent("a", "Acme Bakery\nTotal 2.00", shop="Acme Bakery", total="9.99")
    older = precedent("b", "Acme Bakery\nTotal 2.00", shop="Acme Bakery")
    mended = precedent("c", "Acme Bakcry\nTotal 2.00", shop="Acme Bakery", total="2.00")
    (call,) = calls(SHOP, "Acme Bakery\nTotal 3.00", engine, [unquotable, older, mended])
    assert call.sources[1] == "c"
    assert '"Acme Bakcry"' in prompt(call)[2]


def test_precedents_are_not_shown_unless_the_extractor_opts_in(engine):
    known = precedent("a", "Acme\nTotal 2.00", shop="Acme", total="2.00")
    (call,) = calls(extractor(shop="text", total="money"), "Acme", engine, [known])
    assert call.sources == ("extractor", "document")


def test_terms_are_distinct_and_bounded():
    assert index_terms("ACME Acme 004471 12.50 合计") == ("acme", "004471", "合计")
    assert len(index_terms(" ".join(str(number) for number in range(1000, 9000)))) == 64


def test_a_verified_value_on_the_same_form_outweighs_the_extractors_hints(engine):
    spec = extractor("precedents: 1", shop="text", total="{type: money, exclude: [change]}")
    known = precedent("a", "Acme Bureau\nChange 2.00", shop="Acme Bureau", total="2.00")
    text = "Acme Bureau\nChange 3.00"
    assert '\\"Change 3.00\\"' not in calls(spec, text, engine)[0].request.grammar
    assert '\\"Change 3.00\\"' in calls(spec, text, engine, [known])[0].request.grammar
