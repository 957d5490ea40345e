from app.extraction.heads.fitting import ReviewedDocument, fit_heads
from app.extraction.heads.snippets import ENOUGH_REVIEWS, TYPES, make_snippets
from tests.app.extraction.heads.orders import ORDER, encoded
from tests.app.extraction.helpers import extractor


def test_every_made_up_value_is_a_quote_of_its_type():
    documents = make_snippets(extractor(**{f"the_{kind}": kind for kind in TYPES}), 0)

    fields = [field for one in documents for field in one.fields.values()]
    assert {field.status for field in fields} <= {"found", "not_found", "ambiguous"}
    assert all(field.evidence for field in fields if field.status != "not_found")
    assert len({one.reading.text for one in documents}) == len(documents)


def test_snippets_make_no_head_by_themselves_and_are_never_held_out(engine, documents):
    snippets = [
        ReviewedDocument("", encoded(engine, one.reading.text), one.fields)
        for one in make_snippets(ORDER, 3)
    ]

    assert fit_heads(ORDER, [], made_up=snippets) == {}
    total = fit_heads(ORDER, documents[:3], made_up=snippets, fields=["total"])["total"]
    ids = ("order-0", "order-1", "order-2")
    assert total.document_ids == tuple(one.document_id for one in total.answers) == ids


def test_none_are_made_where_they_would_not_help():
    assert make_snippets(ORDER, ENOUGH_REVIEWS) == make_snippets(extractor(name="text"), 0) == []
