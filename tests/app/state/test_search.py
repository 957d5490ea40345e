import itertools

from app.state import search as search_module
from app.state.search import Filter, newest_first, search, view_matches
from projections.document import fold_document
from tests.desk import ANSWER, BILL, TEXT


def search_ids(desk, position=None, **wanted):
    position = desk.head if position is None else position
    return [document.id for document in search(desk.ledger, Filter(**wanted), position)]


def test_each_filter_selects_its_documents(any_desk, monkeypatch):
    desk = any_desk
    monkeypatch.setattr(search_module, "BATCH", 2)
    first = desk.extract(reference="A-1")
    second = desk.extract(answer=ANSWER | {"total": "50.00", "date": None}, reference="A-2")
    desk.register(BILL + "description: second\n")
    third = desk.send().document_id
    arrival = desk.explain(second).document.received_at

    assert search_ids(desk) == [first, second, third]
    assert search_ids(desk, reference="A-2") == [second]
    assert search_ids(desk, reference="a-2") == []
    assert search_ids(desk, status="needs_review") == [second]
    assert search_ids(desk, extractor="bill@2") == [third]
    assert search_ids(desk, since=arrival) == [second, third]
    assert search_ids(desk, until=arrival) == [first, second]
    assert search_ids(desk, until=arrival[:10], since=arrival[:10])[-2:] == [second, third]
    assert search_ids(desk, values={"total": "9"}) == [first]
    assert search_ids(desk, values={"shop": " quince  CAFE", "total": "50.00"}) == [second]
    assert (
        search_ids(desk, values={"total": "5"}) == search_ids(desk, values={"shop": "%\x00"}) == []
    )
    assert search_ids(desk, extractor="bill\x00") == search_ids(desk, extractor="bill@\udcff") == []


def test_filters_apply_to_how_things_stood_then(any_desk):
    document_id = any_desk.extract(answer=ANSWER | {"date": None})
    then = any_desk.head
    any_desk.correct(document_id, total="50.00", date=None)
    any_desk.extract(answer=ANSWER | {"date": None})

    assert search_ids(any_desk, then, status="needs_review", values={"total": "9.00"}) == [
        document_id
    ]
    assert search_ids(any_desk, then, status="accepted") == []
    assert search_ids(any_desk, then, values={"total": "50.00"}) == []


def test_the_tables_hide_nothing_that_the_events_show(any_desk, monkeypatch):
    desk = any_desk
    monkeypatch.setattr(search_module, "BATCH", 2)
    ids = [desk.extract(answer=ANSWER | {"date": None}, reference=f"{n % 2}") for n in range(6)]
    positions = [desk.ledger.about(ids[3])[2].position, desk.head]
    for change in (desk.approve, desk.erase, lambda id_: desk.correct(id_, total="50.00")):
        change(ids[len(positions) - 1])
        positions.append(desk.head)
    desk.approve(ids[5])
    filters = [
        Filter(state="any"),
        Filter(status="needs_review"),
        Filter(status="pending", extractor="bill"),
        Filter(reference="1", status="needs_review", values={"total": "9"}),
        Filter(values={"total": "9", "shop": "Quince Cafe"}),
    ]
    for position, wanted in itertools.product([*positions, desk.head], filters):
        known = filter(None, (fold_document(desk.ledger.about(i, through=position)) for i in ids))
        expected = search_module._matches(desk.ledger, known, wanted)
        assert list(search(desk.ledger, wanted, position)) == expected, (position, wanted)
        if position == desk.head:
            assert newest_first(desk.ledger, wanted, 10) == expected[::-1]


def test_a_document_with_two_conclusions_is_found_once_at_any_border(any_desk, monkeypatch):
    desk = any_desk
    desk.register(BILL.replace("name: bill", "name: other"))
    ids = [desk.send(f"{TEXT}{n}\n").document_id for n in range(4)]
    for document_id in ids[:3]:
        desk.request(document_id, "other")
    then = desk.head
    desk.erase(ids[1])
    for batch in (1, 2, 3):
        monkeypatch.setattr(search_module, "BATCH", batch)
        assert search_ids(desk, then, status="pending") == ids
        assert search_ids(desk, then, extractor="other@1") == ids[:3]
        newest = newest_first(desk.ledger, Filter(status="pending"), 10)
        assert [document.id for document in newest] == [ids[3], ids[2], ids[0]]


def test_duplicates_point_at_the_first_copy_that_still_exists(desk):
    ids = [desk.extract(), desk.extract(TEXT + "Other\n"), desk.extract(), desk.extract()]

    def flags():
        documents = search(desk.ledger, Filter(), desk.head)
        return [view.duplicate_of for view in view_matches(desk.ledger, documents, Filter())]

    assert flags() == [None, None, ids[0], ids[0]]
    desk.erase(ids[0])
    assert flags() == [None, None, ids[2]]
