import html
import re

import pytest

from app.audit.search.statistics import count_active, count_depending_on, ledger_statistics
from app.console.pages import documents, explanation
from app.console.view_models.tokens import tokens
from app.records.documents import retention
from app.state.search import Filter, newest_first, search
from projections.runner import catch_up
from tests.app.console.conftest import ORDER, UNDATED, Visitor, an_order, rows, send_file
from tests.app.reading.samples import column, pdf
from tests.harness import ANSWER, TEXT

LOST = "In the row “Tea, 3.00” of items, make amount “3.33”."


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def test_the_list_finds_what_the_api_finds_and_the_figures_agree(any_harness):
    harness = any_harness
    harness.extract(reference="A-1")
    harness.extract(answer=UNDATED | {"total": "50.00"})
    harness.send()
    harness.erase(harness.extract())
    retention.withdraw(
        harness.ledger, harness.extract(answer=UNDATED), "Wrong file.", actor=harness.actor
    )
    an_order(harness)
    for expected, wanted in [
        (4, Filter()),
        (1, Filter(reference="A-1")),
        (1, Filter(status="needs_review", extractor="bill")),
        (3, Filter(extractor="bill@1")),
        (0, Filter(extractor="bill\0")),
        (1, Filter(values={"total": "50"})),
        (5, Filter(state="any", with_withdrawn=False)),
        (1, Filter(state="erased")),
        (4, Filter(since="2001-01-01")),
        (0, Filter(until="2001-01-01")),
    ]:
        found = [document.id for document in newest_first(harness.ledger, wanted, 10)]
        assert found[::-1] == [each.id for each in search(harness.ledger, wanted, harness.head)]
        assert len(found) == expected, wanted

    assert count_active(harness.ledger, "pending", 10) == 1
    assert count_depending_on(harness.ledger, ["bill@1"]) == 5
    harness.service.signer.checkpoint()
    harness.send()
    found = ledger_statistics(harness.ledger, harness.service.signer)
    assert (found.events - found.signed, found.lag, sum(found.conclusions.values())) == (3, 3, 4)
    catch_up(harness.ledger)
    assert ledger_statistics(harness.ledger, harness.service.signer).conclusions["pending"] == 2


def test_a_search_is_paged_and_exported_with_its_filters(visitor, monkeypatch):
    monkeypatch.setattr(documents, "PAGE_SIZE", 1)
    older, newer = visitor.harness.extract(), visitor.harness.extract()
    other = visitor.harness.extract(answer=ANSWER | {"total": "50.00"})

    def follow(page, label):
        return visitor.get(html.unescape(re.search(rf'href="([^"]*)">{label}<', page.text)[1]))

    first = visitor.get("/console/documents?status=&since=&field=total&equals=9")
    assert newer in first.text and other not in first.text
    second = follow(first, "Older")
    assert older in second.text and "Older" not in second.text
    exported = follow(first, "Export CSV").text.splitlines()
    assert [line.split('"')[1] for line in exported[1:]] == [older, newer]


def test_the_page_opens_at_every_position_before_and_after_an_erasure(visitor):
    harness = visitor.harness
    job = harness.run(send_file(harness, pdf(column(50, 50, *TEXT.splitlines()))), '{"total":')
    path = f"/console/documents/{job.document_id}"
    assert "Nothing was concluded" in visitor.get(path).text
    harness.reextract(job.document_id)
    harness.reextract(job.document_id, ANSWER | {"total": "50.00"})
    assert "Extraction 3 against 2 1 different value" in words(visitor.get(path))
    assert visitor.get(f"{path}/pages/1").headers["Content-Type"] == "image/png"
    assert visitor.get(f"{path}/pages/2").status_code == 404

    def every_moment():
        first = harness.ledger.about(job.document_id)[1].position
        return [visitor.get(f"{path}?as_of={n}") for n in range(first, harness.head + 1)]

    assert all("This is the past" in p.text and "Quince" in p.text for p in every_moment())
    harness.erase(job.document_id)
    assert all("was erased on" in p.text and "Quince" not in p.text for p in every_moment())
    assert visitor.get(f"{path}/pages/1").status_code == 410
    assert "The proof holds" in visitor.submit(f"{path}/proof").text


def test_tokens_add_up_to_the_raw_output_though_one_ends_inside_a_character(harness):
    document_id = harness.extract(f"🧾合计\n{TEXT}", ANSWER | {"shop": "🧾合计"})
    call = harness.explain(document_id).extractions[0].calls[0]
    texts = [token.text for token in tokens(call)]
    assert "".join(texts) == call.raw_output and "" in texts[:-1]


@pytest.mark.parametrize(
    ("action", "typed", "message"),
    [
        ("correct", "nine-ish", "total cannot be 'nine-ish'"),
        ("approve", "8.00", "You have changed values"),
        ("correct", "9.00", "No value has been changed"),
    ],
)
def test_a_refused_form_keeps_what_was_typed(visitor, action, typed, message):
    document_id, head = visitor.harness.extract(), visitor.harness.head
    page = visitor.review(document_id, action, {"value:total": typed})
    assert (page.status_code, visitor.harness.head) == (422, head)
    assert message in words(page)
    assert f'value="{typed}"' in page.text and 'value="Misread."' in page.text


def test_only_what_was_changed_is_corrected(visitor):
    document_id = visitor.harness.extract(answer=UNDATED)
    form = {"value:shop": "Quince  Cafe", "value:date": "", "absent": "date", "value:total": ""}
    visitor.review(document_id, "correct", form)
    fields = visitor.harness.conclusion(document_id).fields
    assert [(each.source, each.value) for each in fields.values()] == [
        ("model", "Quince Cafe"),
        ("person", None),
        ("person", None),
    ]


def test_a_stale_edit_never_lands_on_a_row_that_has_moved(visitor):
    harness = visitor.harness
    document_id = an_order(harness)
    seen = harness.conclusion(document_id).revision
    harness.correct(document_id, **{"items.0": None})
    page = visitor.review(document_id, "correct", {"value:items.0.amount": "3.33"}, seen)
    assert page.status_code == 409
    assert LOST in words(page) and 'value="3.33"' not in page.text
    assert rows(harness, document_id) == [("Scone", "4.50")]


def test_a_failed_extraction_is_filled_in_by_hand_or_asked_for_again(visitor):
    document_id = visitor.harness.extract(answer='{"total":')
    assert document_id in visitor.get("/console/review?queue=failed").text
    visitor.review(document_id, "correct", {f"value:{k}": v for k, v in ANSWER.items()})
    assert visitor.harness.conclusion(document_id).status == "accepted"
    page = visitor.submit(f"/console/documents/{document_id}/extractions?extractor=bill")
    assert "No worker is in service" in page.text and "updates by itself" in page.text


def test_the_impact_of_a_retirement_is_shown_before_it(visitor):
    document_id = visitor.harness.extract()
    links = re.findall(r'href="/console/ledger/impact(.*?)"', visitor.get("/console/ledger").text)
    assert len(links) == 2
    for query in links:
        page = visitor.get(f"/console/ledger/impact{query}")
        assert "1 current conclusion." in page.text and document_id in page.text
        retired = visitor.submit(f"/console/ledger/retirement{query}", reason="Old.", stop="on")
        assert "Retired on" in retired.text


def test_rows_that_quote_one_price_are_not_taken_for_each_other(visitor):
    harness = visitor.harness
    harness.register(ORDER)
    items = [{"name": name, "amount": "3.00"} for name in ("Tea", "Scone")]
    answer = {"paid": True, "items": items}
    document_id = harness.extract("Tea\nScone\n3.00 each\n", answer, extractor="order")
    seen = harness.conclusion(document_id).revision
    harness.correct(document_id, **{"items.0": None})
    page = visitor.review(document_id, "correct", {"value:items.0.amount": "3.33"}, seen)
    assert LOST in words(page) and 'value="3.33"' not in page.text


def test_a_withdrawn_precedent_is_hidden_from_a_reviewer_and_not_called_erased(visitor):
    harness = visitor.harness
    precedent = harness.extract(f"{TEXT}Table of Marmalade")
    harness.correct(precedent, total="50.00")
    path = f"/console/documents/{harness.extract()}"
    retention.withdraw(harness.ledger, precedent, "Wrong file.", actor=harness.actor)
    assert "Marmalade" in visitor.get(path).text
    visitor.sign_in("reviewer")
    page = visitor.get(path).text
    assert "Marmalade" not in page and "Withdrawn or erased." in page


def test_nothing_is_said_of_near_ties_where_no_steps_were_recorded(visitor, monkeypatch):
    path = f"/console/documents/{visitor.harness.extract()}"
    assert "No near-tie" in visitor.get(path).text
    monkeypatch.setattr(explanation, "tokens", lambda _: ())
    page = visitor.get(path).text
    assert "No near-tie" not in page and "No margins were recorded" in page


def test_every_page_opens_on_each_database_and_odd_parameters_are_no_fault(any_harness):
    path = f"/console/documents/{any_harness.extract(answer=UNDATED)}"
    impact = "/console/ledger/impact?extractor=bill@1"
    lists = ("/console/documents", "/console/review", "/console/ledger")
    with Visitor(any_harness) as visitor:
        visitor.sign_in("admin")
        for address in (path, f"{path}/review", impact, *lists):
            assert visitor.get(address).status_code == 200, address
        for odd in ("%00", "9" * 30):
            for start in (f"{path}?as_of", f"{impact}&cursor", "/console/documents?before"):
                assert visitor.get(f"{start}={odd}").status_code < 500, start


def test_an_upload_takes_the_parameters_and_gives_the_answer_that_the_api_does(visitor):
    address = '/console/documents?extractor=bill&wait=0&metadata={"batch": 7}'
    headers = {"X-CSRF-Token": visitor.csrf, "Idempotency-Key": "once"}
    first, again = (visitor.post(address, content=TEXT, headers=headers) for _ in range(2))
    document = first.json()
    assert (first.status_code, document["metadata"]) == (202, {"batch": 7})
    assert [each["status"] for each in document["conclusions"]] == ["pending"]
    assert first.headers["Location"] == f"/v1/documents/{document['document_id']}"
    assert again.json() == document
