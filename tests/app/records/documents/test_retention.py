import hashlib

from app.records.documents import retention
from app.records.documents.decisions import decide
from app.records.documents.ingest import ExtractionOptions, ingest
from app.records.documents.submission import read_submission
from app.state.search import Filter, search
from ledger.format.events import Periods
from projections.keys import reference_key, value_key
from tests.harness import ANSWER, TEXT, refused
from tests.ledger.facts import owned_by

MARKER = "Zyxwvut"


def search_ids(harness, **wanted):
    return [document.id for document in search(harness.ledger, Filter(**wanted), harness.head)]


def test_erasure_leaves_no_trace_in_any_file(harness):
    text = TEXT.replace("Quince", MARKER)
    submission = read_submission(text.encode(), file_name=f"{MARKER}.txt", reference=MARKER)
    job = ingest(
        harness.ledger,
        submission,
        ExtractionOptions("bill"),
        actor=harness.actor,
        idempotency_key=MARKER,
    )
    document_id = harness.run(job, ANSWER | {"shop": f"{MARKER} Cafe"}).document_id
    harness.correct(document_id, f"Asked {MARKER}.", total="50.00")
    decide(harness.ledger, document_id, f"paid {MARKER}", actor=harness.actor)
    follower = harness.extract()
    assert MARKER in harness.explain(follower).extractions[0].calls[0].prompt
    assert search_ids(harness, values={"shop": f"{MARKER} Cafe"}) == [document_id]

    # Most parts are compressed, so a search for the marker alone would miss them.
    traces = [MARKER.encode(), hashlib.sha256(text.encode()).hexdigest().encode()]
    traces += [reference_key(MARKER).encode(), value_key("shop", f"{MARKER} Cafe").encode()]
    traces += [
        piece for p in owned_by(harness.ledger, document_id) for piece in (p.salt, p.content[:40])
    ]

    def found():
        files = [
            path.read_bytes() for path in harness.service.settings.home.rglob("*") if path.is_file()
        ]
        return [trace for trace in traces if any(trace in data for data in files)]

    assert len(found()) > len(traces) / 2
    harness.erase(document_id)
    assert found() == []
    assert MARKER not in harness.explain(follower).model_dump_json()
    assert MARKER not in harness.explain(document_id).model_dump_json()
    harness.assert_consistent()


def test_an_erased_document_keeps_its_outline_and_takes_no_more_work(any_harness):
    document_id, copy = any_harness.extract(), any_harness.extract()
    erasure = any_harness.erase(document_id)

    explanation = any_harness.explain(document_id)
    assert erasure.other_copies == (copy,)
    assert (explanation.document.state, explanation.conclusions[0].fields) == ("erased", {})
    assert (explanation.events[-1].type, explanation.events[-1].reason) == (
        "DocumentErased",
        "On request.",
    )
    assert any_harness.erase(document_id).position == erasure.position == any_harness.head
    with refused("erased"):
        any_harness.request(document_id)
    with refused("erased"):
        any_harness.correct(document_id, total="1.00")
    any_harness.assert_consistent()


def test_every_hold_must_be_released_before_an_erasure(harness):
    document_id = harness.extract()
    first, _ = (
        retention.place_hold(harness.ledger, document_id, why, actor=harness.actor) for why in "AB"
    )

    with refused("unknown_hold"):
        retention.release_hold(harness.ledger, document_id, None, "Settled.", actor=harness.actor)
    retention.release_hold(
        harness.ledger, document_id, first.hold_id, "Settled.", actor=harness.actor
    )
    with refused("on_hold"):
        harness.erase(document_id)
    retention.release_hold(harness.ledger, document_id, None, "Settled.", actor=harness.actor)
    assert harness.erase(document_id).scrubbed


def test_nothing_is_erased_inside_the_minimum_retention(harness):
    document_id = harness.extract()
    with refused("in_retention"):
        harness.erase(document_id, days=1)
    assert harness.values(document_id)["total"] == "9.00"


def test_a_withdrawn_document_is_hidden_and_comes_back_whole(harness):
    document_id = harness.extract()
    before = harness.conclusion(document_id)
    retention.withdraw(harness.ledger, document_id, "Sent twice.", actor=harness.actor)

    assert (search_ids(harness), search_ids(harness, state="withdrawn")) == ([], [document_id])
    with refused("withdrawn"):
        harness.approve(document_id)
    retention.reinstate(harness.ledger, document_id, "It was not.", actor=harness.actor)
    assert (search_ids(harness), harness.conclusion(document_id)) == ([document_id], before)


def test_the_retention_on_arrival_binds_whoever_erases(harness):
    job = ingest(
        harness.ledger,
        read_submission(b"Total 9.00"),
        ExtractionOptions("bill"),
        actor=harness.actor,
        periods=Periods(keep_days=1),
    )
    with refused("in_retention"):
        harness.erase(job.document_id, days=0)
