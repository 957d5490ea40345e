import pytest

from app.extraction.evaluate.scoring import labelled_fields
from app.extraction.evaluate.scoring import score_document as judge
from app.extraction.heads.fields import fields_of
from app.extraction.heads.fitting import ReviewedDocument, fit_heads
from app.extraction.heads.head import Head
from app.extraction.heads.scoring import HeadOutput, score_document
from tests.app.extraction.heads.orders import ORDER, encoded, order
from tests.app.extraction.helpers import extractor, reading


def extract(engine, fitted, text):
    """Heads and their output go through their stored forms."""
    heads = [Head.from_bytes(one.head.to_bytes()) for one in fitted.values()]
    stored = score_document(heads, encoded(engine, text)).model_dump_json()
    return fields_of(ORDER, reading(text), None, HeadOutput.model_validate_json(stored))


@pytest.mark.parametrize("name", ["buyer", "placed", "total", "tip", "urgent", "goods"])
def test_a_head_learns_its_field(engine, fitted, name):
    right = 0
    for text, gold in map(order, range(100, 112)):
        fields = extract(engine, {name: fitted[name]}, text)
        right += judge(ORDER, ("id", {name: gold[name]}, fields))[0].right
    assert right >= 10


def test_a_field_cites_its_quote_and_ranks_its_rivals(engine, fitted):
    text, gold = order(101)
    fields = extract(engine, fitted, text)

    assert "summary" not in fields
    assert fields["buyer"].value == gold["buyer"]
    total = fields["total"]
    assert text[total.evidence[0].start : total.evidence[0].end] == total.quote == gold["total"]
    assert (total.decided_by, total.confidence) == ("model", total.ranking[0].score)
    assert (total.ranking[0].label, total.ranking[0].model_choice) == ("Total", True)
    assert total.ranking[0].score > total.ranking[1].score >= total.ranking[2].score


@pytest.mark.parametrize("text", ["", " \n", "?!", "合計", "7"])
def test_a_text_with_next_to_nothing_is_scored(engine, fitted, text):
    assert extract(engine, fitted, text)["placed"].status == "not_found"


def test_held_out_answers_are_judged_as_eval_judges_them(documents, fitted):
    for name, own in fitted.items():
        for seed, (document, answer) in enumerate(zip(documents, own.answers, strict=True)):
            text, gold = order(seed)
            output = HeadOutput(fields={name: answer.scores})
            fields = fields_of(ORDER, reading(text), None, output)
            assert answer.document_id == document.id
            assert answer.right == judge(ORDER, ("id", {name: gold[name]}, fields))[0].right


def test_cross_validation_does_not_see_the_held_out_label(documents):
    """The labels are shuffled, and each document is there twice. Only memory could get them."""
    true, false = (documents[n].fields["urgent"] for n in (0, 1))
    noise = [
        one._replace(fields={"urgent": true if n * 7 % 11 < 5 else false})
        for n, one in enumerate(documents)
    ]
    assert fit_heads(ORDER, noise + noise[::-1])["urgent"].accuracy < 0.75


def test_only_labelled_fields_get_heads(documents):
    some = [documents[0]._replace(fields={"total": documents[0].fields["total"]})]
    assert fit_heads(ORDER, []) == {}
    [(name, fitted)] = fit_heads(ORDER, some).items()
    assert (name, fitted.document_ids, fitted.answers) == ("total", ("order-0",), ())


def test_a_choice_is_among_those_that_were_reviewed(engine):
    spec = extractor(sky="{type: choice, choices: [clear, foggy, stormy, green]}")
    skies = {"clear": "o o o o", "foggy": "~~~~~~~", "stormy": "#/#/#/#"}

    def read(sky, day):
        text = f"Day {day}: {skies[sky]}"
        fields = labelled_fields(spec, reading(text), None, {"sky": sky})
        return ReviewedDocument(text, encoded(engine, text, spec), fields)

    fitted = fit_heads(spec, [read(sky, day) for sky in skies for day in range(5)])["sky"]

    assert (fitted.head.outline.classes, fitted.accuracy) == (tuple(skies), 1)


def test_a_head_whose_values_are_never_in_the_text_is_unsure(documents):
    unseen = documents[0].fields["total"].model_copy(update={"value": "123456.78"})
    answers = fit_heads(ORDER, [one._replace(fields={"total": unseen}) for one in documents])
    assert all(not one.right and one.confidence < 0.2 for one in answers["total"].answers)
