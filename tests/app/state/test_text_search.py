"""Search by words and by ranges, on both databases."""

import itertools
import random
from decimal import Decimal

import pytest
from sqlalchemy import select

from app.records.documents.retention import scrub_erased
from app.state import index_query
from app.state import search as search_module
from app.state.search import Filter, newest_first, search
from projections import tables
from projections.search.ranges import parse_range, rank
from projections.search.words import indexed_words, missing_words, query_words
from tests.app.api.conftest import client, problem  # noqa: F401
from tests.app.cli.conftest import onrecord  # noqa: F401
from tests.harness import ANSWER, TEXT, refused
from tests.ledger.facts import drop_triggers, rows, run
from tests.ledger.maintenance.test_scrub import MARKER, traces


def find(harness, text=None, *ranges, position=None, **more):
    wanted = Filter(text=text, ranges=tuple(map(parse_range, ranges)), **more)
    position = harness.head if position is None else position
    return [document.id for document in search(harness.ledger, wanted, position)]


@pytest.fixture
def through_indexes(monkeypatch):
    """So few documents are probed that the full-text and range indexes have to answer."""
    monkeypatch.setattr(index_query, "_PROBE_SIZE", 1)


@pytest.mark.parametrize(
    ("printed", "finds", "misses"),
    [
        ("Café MÜLLER", ["cafe", "CAFÉ mu", "cafe\u0301", "müll"], ["afe", "cafes", "cafe x"]),
        ("Straße Łódź Søren İZMİR", ["strasse", "lodz", "soren", "izmir"], ["asse"]),
        ("Rech\u00adnung ﬁnal ＡＢＣ", ["rechnung", "final", "abc"], ["nung"]),
        ("Total £154.80, paid", ["154.80", "£154.8", "154,80", "154"], ["54.80", "154.81"]),
        ("154 pens at 80p", ["154 80"], ["154.80"]),
        ("RM9.00", ["9.00", "rm9"], ["m9"]),
        ("INV-2031-0042 scan_07.pdf", ["inv-2031-00", "0042", "scan 07", "pdf"], ["2031-0043"]),
        ("2031-03-04", ["2031-03", "2031/03/04"], ["2031-04-03"]),
        ("Ελλάδας Счёт", ["ΕΛΛΑΔΑΣ", "счет"], ["чет"]),
        ("請求書東京都", ["東京", "請求書", "都"], ["京東"]),
        ("किताब", ["किता"], ["ताब"]),
        ("x" * 5000, ["x" * 3000], ["y"]),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_words_match_by_their_start_whatever_the_case_and_accents(printed, finds, misses):
    assert indexed_words([printed]).isascii()
    found = [each for each in finds + misses if not missing_words([printed], query_words(each))]
    assert found == finds


def test_the_check_of_a_candidate_agrees_with_the_index():
    rng, alphabet = random.Random(2), "ab109.,-~\\ \n\x1c\x85\u00a0\u00ad\u0301\u200bßÉщ東京£"
    for _ in range(2000):
        text, start = "".join(rng.choices(alphabet, k=14)), rng.randrange(12)
        indexed, query = indexed_words([text]).split(), query_words(text[start : start + 4])
        missing = [word for word in query if not any(x.startswith(word) for x in indexed)]
        assert missing_words([text], query) == missing, (text, query)


def test_text_values_file_names_and_references_are_searched(any_harness, through_indexes):
    harness = any_harness
    other = harness.extract()
    text = "Café Müller Счёт\n14 Mar 2023\nTotal £154.80\n"
    answer = ANSWER | {"shop": "Café Müller", "total": "154.80"}
    cafe = harness.extract(text, answer, file_name="Lunch_0042.txt", reference="PO-77")

    for words in ("cafe MULL", "счет", "154.80 GBP", "lunch 0042", "po-77", '"muller*" -(lunch)'):
        assert find(harness, words) == [cafe], words
    assert find(harness, "2023-03-14 caf") == [other, cafe]
    assert find(harness, values={"total": "154.8 gbp"}) == [cafe]
    for words in ("uller", "muller OR quince", "154.80 EUR", "%", "", "'\\:*\0\udcff"):
        assert find(harness, words) == [], words
    with refused("invalid_request"):
        find(harness, " ".join(map(str, range(51))))

    then = harness.head
    harness.correct(other, shop="Medlar House")
    assert find(harness, "medlar") == [other]
    assert find(harness, "medlar", position=then) == []
    assert find(harness, None, "total=..9", position=then) == [other]
    harness.assert_consistent()


def test_the_command_and_the_routes_take_words_and_ranges(client, onrecord):  # noqa: F811
    harness = client.harness
    harness.extract()
    dear = harness.extract(f"{TEXT}Crème brûlée\n", ANSWER | {"total": "50.00"})
    for option, given in (("text", "CREME bru"), ("range", "total=10..")):
        assert onrecord("list", f"--{option}", given, "--json").json["document_id"] == dear
        assert onrecord("export", f"--{option}", given).json["document_id"] == dear
        [found] = client.get("/v1/documents", params={option: given}).json()["items"]
        assert found["document_id"] == dear
    assert problem(client.get("/v1/export?range=shop=1.."))[1] == "unknown_field"


def test_every_way_through_the_indexes_gives_what_the_values_say(any_harness, monkeypatch):
    harness, facts = any_harness, {}
    monkeypatch.setattr(search_module, "BATCH", 2)
    for number, total in enumerate(["9.00", "10.00", "100.50", "-4.00", "10.00", "2500.00"]):
        word, month = ("apple", "pear")[number % 2], 1 + number // 2
        text = f"Quince Cafe {word}\n2023-0{month}-28\nTotal {total}\n"
        answer = ANSWER | {"date": f"2023-0{month}-28", "total": total}
        facts[harness.extract(text, answer)] = word, Decimal(total), month
    ranges = {
        (): lambda *_: True,
        ("total=10..100.5",): lambda total, _: 10 <= total <= 100.5,
        ("total=10.00001..",): lambda total, _: total > 10,
        ("total=..0",): lambda total, _: total < 0,
        ("date=2023-02..2023-02",): lambda _, month: month == 2,
        ("date=2023-02-28..", "total=..10"): lambda total, month: month >= 2 and total <= 10,
    }
    for probe, text, given in itertools.product((1, 3), (None, "pea"), ranges):
        monkeypatch.setattr(index_query, "_PROBE_SIZE", probe)
        expected = [
            id_
            for id_, (word, *values) in facts.items()
            if ranges[given](*values) and (text != "pea" or word == "pear")
        ]
        assert find(harness, text, *given, extractor="bill") == expected, (probe, text, given)
        wanted = Filter(text=text, ranges=tuple(map(parse_range, given)))
        assert [each.id for each in newest_first(harness.ledger, wanted, 3)] == expected[::-1][:3]


@pytest.mark.parametrize(
    ("given", "code", "says"),
    [
        ("total=10", "invalid_request", "no range"),
        ("total=..", "invalid_request", "no end"),
        ("total=1,250..", "invalid_request", "like 1234.50"),
        ("total=20..3", "invalid_request", "before it starts"),
        ("date=2023-02-30..", "invalid_request", "no date"),
        ("date=5..2023-02", "invalid_request", "a number at one end"),
        ("date=2022..2023", "unknown_field", "These do: total"),
        ("totl=1..", "unknown_field", "These do: total"),
    ],
)
def test_a_range_that_cannot_be_meant_is_refused(harness, given, code, says):
    with refused(code) as caught:
        find(harness, None, given)
    assert says in caught.value.detail


def test_ranks_keep_the_order_of_numbers():
    rng = random.Random(1)
    numbers = sorted(
        Decimal(rng.randint(-999, 999)).scaleb(rng.randint(-9, 30)) for _ in range(999)
    )
    ranks = [rank(each) for each in (Decimal("-Infinity"), *numbers, Decimal("Infinity"))]
    assert ranks == sorted(ranks) and abs(ranks[0]) == ranks[-1] < 2**63


@pytest.mark.parametrize("others", [0, 1])
def test_erasure_takes_the_words_out_of_the_index_and_every_file(any_harness, others):
    harness, ledger = any_harness, any_harness.ledger
    kept = {harness.extract() for _ in range(others)}
    # In capitals, so that only the index holds the marker as it is looked for.
    gone = harness.extract(f"{TEXT}{MARKER.upper()}\n")
    assert find(harness, MARKER) == [gone]
    run(ledger, "ANALYZE")
    assert traces(ledger)

    harness.erase(gone)
    scrub_erased(ledger)
    assert not traces(ledger)
    assert set(find(harness, "quince", state="any")) == kept
    for table in (tables.texts, tables.ranks):
        assert {id_ for (id_,) in rows(ledger, select(table.c.document_id))} == kept


def test_a_document_with_more_words_than_a_tsvector_holds_is_found(any_harness, through_indexes):
    any_harness.send()
    words = " ".join(f"{'щ' * 30}{number}x" for number in range(7000))
    large = any_harness.send(words).document_id
    assert find(any_harness, f"{'щ' * 30}6999") == [large]
    assert find(any_harness, "absent") == []


def test_an_index_that_lost_its_triggers_is_made_again_on_opening(harness, through_indexes):
    harness.send()
    drop_triggers(harness.ledger)
    missed = harness.send("Medlar").document_id
    assert find(harness, "medlar") == []
    tables.install(harness.ledger.database)
    assert find(harness, "medlar") == [missed]
