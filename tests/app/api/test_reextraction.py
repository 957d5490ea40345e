from app.records.catalog import extractors
from tests.app.api.conftest import Client, problem
from tests.desk import BILL


def test_a_page_with_one_refused_document_stores_nothing(any_desk):
    desk = any_desk
    desk.register(BILL.replace("name: bill", "name: old"))
    desk.extract(), desk.extract(extractor="old")
    extractors.retire(desk.ledger, "old@1", "Replaced.", actor=desk.actor)
    with Client(desk, with_engine=False) as client:
        size = desk.ledger.size()
        response = client.post("/v1/extractions?all=true", json={})
        assert problem(response) == (409, "extractor_retired")
        assert desk.ledger.size() == size


def test_a_page_takes_each_conclusion_of_a_document_and_can_be_repeated(client):
    desk, key = client.desk, {"Idempotency-Key": "k"}
    desk.register(BILL.replace("name: bill", "name: other"))
    first, second = desk.extract(), desk.extract()
    desk.reextract(first, extractor="other")
    size = desk.ledger.size()
    page, again = (client.post("/v1/extractions?all=true", json={}, headers=key) for _ in range(2))
    assert [job["document_id"] for job in page.json()["items"]] == [first, first, second]
    assert again.json() == page.json() and desk.ledger.size() == size + 3
