from app.records.catalog import extractors
from tests.app.api.conftest import Client, problem
from tests.harness import BILL


def test_a_page_with_one_refused_document_stores_nothing(any_harness):
    harness = any_harness
    harness.register(BILL.replace("name: bill", "name: old"))
    harness.extract(), harness.extract(extractor="old")
    extractors.retire(harness.ledger, "old@1", "Replaced.", actor=harness.actor)
    with Client(harness, with_engine=False) as client:
        size = harness.ledger.size()
        response = client.post("/v1/extractions?all=true", json={})
        assert problem(response) == (409, "extractor_retired")
        assert harness.ledger.size() == size


def test_a_page_takes_each_conclusion_of_a_document_and_can_be_repeated(client):
    harness, key = client.harness, {"Idempotency-Key": "k"}
    harness.register(BILL.replace("name: bill", "name: other"))
    first, second = harness.extract(), harness.extract()
    harness.reextract(first, extractor="other")
    size = harness.ledger.size()
    page, again = (client.post("/v1/extractions?all=true", json={}, headers=key) for _ in range(2))
    assert [job["document_id"] for job in page.json()["items"]] == [first, first, second]
    assert again.json() == page.json() and harness.ledger.size() == size + 3
