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
from app.extraction.spec.extractor import Extractor
from onrecord.errors import RefusalError
from tests.app.extraction.helpers import ROWS, extractor, reading

FILLER = "Nothing in this sentence matters to anyone. " * 200
TOGETHER = 'template: "{{ document }}"\n'
SHOP = extractor(TOGETHER + "precedents: 1", shop="text", total="money")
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


def extract(spec, text, engine, precedents=()):
    async def answers():
        planned = calls(spec, text, engine, precedents)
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
    spec = extractor(TOGETHER + example, order="{type: text, required: false}", total="money")
    (call,) = calls(spec, "Total 9.00", engine)
    assert '{"order": null, "total": "Total 4.00"}' in prompt(call)[-2]
    assert "7781" not in prompt(call)[-3] + call.request.grammar
    order = extract(spec, "Total 9.00", engine).fields["order"]
    assert (order.status, order.ranking[0].rules[0].rule) == ("not_found", "examples")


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
    asked = {name for call in planned for name in call.context.fields}
    assert asked | {"items"} == set(EVERYTHING.field_names)  # Rules may read the rows.
    for call in planned:
        assert len(call.request.token_ids) + call.request.parameters.max_tokens <= 2048


def test_examples_give_way_to_the_document_in_a_small_context(engine):
    call, *_ = calls(built_in("receipt"), "Total 5.00", with_context(engine, 900))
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
    passed_over = [(one.document_id, one.reason, one.field) for one in call.context.passed_over]
    assert passed_over == [("a", "unquotable", "total"), ("b", "unquotable", "total")]


def test_a_precedent_that_is_too_long_or_does_not_fit_is_on_record_as_passed_over(engine):
    def passed_over(words, context_length):
        name = " ".join(f"w{number}" for number in range(words))
        known = precedent("a", f"{name}\nTotal 2.00", shop=name, total="2.00")
        spec = extractor(
            TOGETHER + "precedents: 1",
            shop="{type: text, extent: lines, max_length: 4000}",
            total="money",
        )
        info = engine.info.model_copy(update={"context_length": context_length})
        small = SimpleNamespace(info=info, render=engine.render, count_tokens=engine.count_tokens)
        (call,) = calls(spec, "Acme\nTotal 3.00", small, [known])
        return [one.reason for one in call.context.passed_over]

    assert passed_over(100, 8192) == []
    assert passed_over(100, 700) == ["no_room"]
    assert passed_over(700, 8192) == ["too_long"]


def test_precedents_are_not_shown_unless_the_extractor_opts_in(engine):
    known = precedent("a", "Acme\nTotal 2.00", shop="Acme", total="2.00")
    (call,) = calls(extractor(TOGETHER, shop="text", total="money"), "Acme", engine, [known])
    assert call.sources == ("extractor", "document")


def test_terms_are_distinct_and_bounded():
    assert index_terms("ACME Acme 004471 12.50 合计") == ("acme", "004471", "合计")
    assert len(index_terms(" ".join(str(number) for number in range(1000, 9000)))) == 64


def test_a_verified_value_on_the_same_form_outweighs_the_extractors_hints(engine):
    spec = extractor("precedents: 1", shop="text", total="{type: money, exclude: [change]}")
    known = precedent("a", "Acme Bureau\nChange 2.00", shop="Acme Bureau", total="2.00")
    text = "Acme Bureau\nChange 3.00"
    assert [call.context.rules_lifted for call in calls(spec, text, engine)] == [(), ()]
    assert calls(spec, text, engine, [known])[1].context.rules_lifted == ("total",)
    for precedents, is_ranked_down in ([], True), ([known], False):
        ranking = extract(spec, text, engine, precedents).fields["total"].ranking
        assert any(one.rules for one in ranking) == is_ranked_down


def test_each_field_has_a_question_of_its_own_after_the_same_turns(engine):
    spec = extractor("precedents: 1", shop="text", total="{type: money, required: false}")
    known = precedent("a", "Acme\nTotal 2.00", shop="Acme", total="2.00")
    shop, total = calls(spec, "Acme\nTotal 3.00", engine, [known])
    assert shop.request.prompt[:-1] == total.request.prompt[:-1]
    assert shop.sources == ("extractor", *["a"] * 4, "document")
    assert '{"total": "Total 2.00"}' in prompt(shop)[4]
    assert prompt(shop)[-1].index("Total 3.00") < prompt(shop)[-1].index('"shop"')
    assert ("null" in prompt(shop)[-1], "null" in prompt(total)[-1]) == (False, True)


def test_a_hosted_model_is_asked_once(engine):
    hosted = with_context(engine, 2048)
    hosted.info = hosted.info.model_copy(update={"engine": "openai", "cache_mode": "its own"})
    spec = extractor(shop="text", total="{type: money, labels: [total]}")
    (call,) = calls(spec, "Acme\nCash 5.00\nTotal 2.99\nTotal 3.00", hosted)
    assert call.context.fields == ("shop", "total")
    assert prompt(call)[-1].index("Total 3.00") < prompt(call)[-1].index('"shop"')


def test_the_model_is_offered_what_hints_rank_down_and_then_their_shortlist(engine):
    spec = extractor(total="{type: money, labels: [total]}")
    free, second = calls(spec, "Cash 5.00\nTotal 2.99\nTotal 3.00", engine)
    assert (free.context.offered, second.context.offered) == ("all", "shortlist")
    assert free.request.prompt == second.request.prompt
    assert ("5.00" in free.request.grammar, "5.00" in second.request.grammar) == (True, False)
    assert len(calls(spec, "Cash 5.00\nTotal 3.00", engine)) == 1


def test_an_extractor_of_the_first_release_is_asked_as_it_was(engine):
    stored = SHOP.model_dump(exclude={"template": {"question"}, "cautious": True})
    old = Extractor.model_validate(stored)
    (call,) = calls(old, "Acme\nTotal 3.00", engine)
    assert "shop: shop\ntotal: total" in prompt(call)[0]
    assert not old.cautious


def test_a_total_with_service_and_a_tip_is_offered_and_concluded(engine):
    text = "Subtotal 20.00\nService 2.50\nTip 3.00\nAmount paid 25.50"
    assert "Amount paid 25.50" in calls(built_in("receipt"), text, engine)[0].request.grammar
    total = extract(built_in("receipt"), text, engine).fields["total"]
    assert (total.value, total.ranking[0].label) == ("25.50", "Amount paid")
    assert (total.decided_by == "model") == total.ranking[0].model_choice


def test_a_field_with_no_hint_of_its_place_also_sees_the_opening(engine):
    text = f"LEASE OF A BOAT\n{FILLER * 2}The title passes to nobody.\n{FILLER}"

    def shown(field):
        (call,) = calls(extractor(title=field), text, engine)
        return " ".join(span.of(text) for span in call.context.spans)

    assert "LEASE OF A BOAT" in shown("text")
    assert "title passes" in shown("text")
    assert "LEASE OF A BOAT" not in shown("{type: text, search: [passes]}")


def test_names_in_long_running_text_are_retrieved_and_flagged_as_partly_read(engine):
    text = f"A deed between Ash Ltd and Birch plc.\n{FILLER * 2}"
    parties = extractor(parties="{type: list, of: text, max_length: 12}")
    asked_for_all = extractor(parties="{type: list, of: text, max_items: 500}")

    def methods(spec, text):
        return {call.context.method for call in calls(spec, text, engine)}

    assert methods(parties, text) == {"retrieved"}
    assert "partly_read" in {reason.code for reason in extract(parties, text, engine).reasons}
    assert methods(asked_for_all, text) == methods(parties, "Ash Ltd\n" * 1200) == {"window"}
