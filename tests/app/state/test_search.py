import itertools
import json

from app.state import search as search_module
from app.state.search import Filter, newest_first, search, view_matches
from projections.folds.document import fold_document
from tests.harness import ANSWER, BILL, TEXT


def search_ids(harness, position=None, **wanted):
    position = harness.head if position is None else position
    return [document.id for document in search(harness.ledger, Filter(**wanted), position)]


def test_each_filter_selects_its_documents(any_harness, monkeypatch):
    harness = any_harness
    monkeypatch.setattr(search_module, "BATCH", 2)
    first = harness.extract(reference="A-1")
    second = harness.extract(answer=ANSWER | {"total": "50.00", "date": None}, reference="A-2")
    harness.register(BILL + "description: second\n")
    third = harness.send().document_id
    arrival = harness.explain(second).document.received_at

    assert search_ids(harness) == [first, second, third]
    assert search_ids(harness, reference="A-2") == [second]
    assert search_ids(harness, reference="a-2") == []
    assert search_ids(harness, status="needs_review") == [second]
    assert search_ids(harness, extractor="bill@2") == [third]
    assert search_ids(harness, since=arrival) == [second, third]
    assert search_ids(harness, until=arrival) == [first, second]
    assert search_ids(harness, until=arrival[:10], since=arrival[:10])[-2:] == [second, third]
    assert search_ids(harness, values={"total": "9"}) == [first]
    assert search_ids(harness, values={"shop": " quince  CAFE", "total": "50.00"}) == [second]
    assert (
        search_ids(harness, values={"total": "5"})
        == search_ids(harness, values={"shop": "%\x00"})
        == []
    )
    assert (
        search_ids(harness, extractor="bill\x00")
        == search_ids(harness, extractor="bill@\udcff")
        == []
    )


def test_filters_apply_to_how_things_stood_then(any_harness):
    document_id = any_harness.extract(answer=ANSWER | {"date": None})
    then = any_harness.head
    any_harness.correct(document_id, total="50.00", date=None)
    any_harness.extract(answer=ANSWER | {"date": None})

    assert search_ids(any_harness, then, status="needs_review", values={"total": "9.00"}) == [
        document_id
    ]
    assert search_ids(any_harness, then, status="accepted") == []
    assert search_ids(any_harness, then, values={"total": "50.00"}) == []


def test_the_tables_hide_nothing_that_the_events_show(any_harness, monkeypatch):
    harness = any_harness
    monkeypatch.setattr(search_module, "BATCH", 2)
    ids = [harness.extract(answer=ANSWER | {"date": None}, reference=f"{n % 2}") for n in range(6)]
    positions = [harness.ledger.about(ids[3])[2].position, harness.head]
    for change in (harness.approve, harness.erase, lambda id_: harness.correct(id_, total="50.00")):
        change(ids[len(positions) - 1])
        positions.append(harness.head)
    harness.approve(ids[5])
    filters = [
        Filter(state="any"),
        Filter(status="needs_review"),
        Filter(status="pending", extractor="bill"),
        Filter(reference="1", status="needs_review", values={"total": "9"}),
        Filter(values={"total": "9", "shop": "Quince Cafe"}),
    ]
    for position, wanted in itertools.product([*positions, harness.head], filters):
        known = filter(
            None, (fold_document(harness.ledger.about(i, through=position)) for i in ids)
        )
        expected = search_module.select_matches(harness.ledger, known, wanted)
        assert list(search(harness.ledger, wanted, position)) == expected, (position, wanted)
        if position == harness.head:
            assert newest_first(harness.ledger, wanted, 10) == expected[::-1]


def test_a_document_with_two_conclusions_is_found_once_at_any_border(any_harness, monkeypatch):
    harness = any_harness
    harness.register(BILL.replace("name: bill", "name: other"))
    ids = [harness.send(f"{TEXT}{n}\n").document_id for n in range(4)]
    for document_id in ids[:3]:
        harness.request(document_id, "other")
    then = harness.head
    harness.erase(ids[1])
    for batch in (1, 2, 3):
        monkeypatch.setattr(search_module, "BATCH", batch)
        assert search_ids(harness, then, status="pending") == ids
        assert search_ids(harness, then, extractor="other@1") == ids[:3]
        newest = newest_first(harness.ledger, Filter(status="pending"), 10)
        assert [document.id for document in newest] == [ids[3], ids[2], ids[0]]


def test_duplicates_point_at_the_first_copy_that_still_exists(harness):
    ids = [
        harness.extract(),
        harness.extract(TEXT + "Other\n"),
        harness.extract(),
        harness.extract(),
    ]

    def flags():
        documents = search(harness.ledger, Filter(), harness.head)
        return [view.duplicate_of for view in view_matches(harness.ledger, documents, Filter())]

    assert flags() == [None, None, ids[0], ids[0]]
    harness.erase(ids[0])
    assert flags() == [None, None, ids[2]]


def test_metadata_selects_by_its_exact_value_at_any_position(any_harness):
    given = {"client": "Acme", "year": 2031, "tags": ["a", "b"], "erp": {"posted": True}}
    first = any_harness.send(metadata=json.dumps(given)).document_id
    second = any_harness.send(metadata='{"client": "Acme", "year": "2031"}').document_id
    then = any_harness.head
    any_harness.correct(any_harness.extract(), total="1")
    any_harness.request(first)

    for position in (None, then):
        for wanted, ids in [
            ({"client": "Acme", "year": "2031"}, [first, second]),
            ({"client": "Acme", "tags": "b", "erp.posted": "true"}, [first]),
            ({"client": "acme"}, []),
            ({"posted": "true"}, []),
        ]:
            assert search_ids(any_harness, position, metadata=wanted) == ids
    any_harness.erase(first)
    assert search_ids(any_harness, then, metadata={"client": "Acme"}, state="any") == [second]
