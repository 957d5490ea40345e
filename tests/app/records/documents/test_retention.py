import hashlib

from app.records.documents import retention
from app.records.documents.decisions import decide
from app.records.documents.ingest import ExtractionOptions, ingest
from app.records.documents.submission import read_submission
from app.state.search import Filter, search
from projections.keys import reference_key, value_key
from tests.desk import ANSWER, TEXT, refused
from tests.ledger.facts import owned_by

MARKER = "Zyxwvut"


def search_ids(desk, **wanted):
    return [document.id for document in search(desk.ledger, Filter(**wanted), desk.head)]


def test_erasure_leaves_no_trace_in_any_file(desk):
    text = TEXT.replace("Quince", MARKER)
    submission = read_submission(text.encode(), file_name=f"{MARKER}.txt", reference=MARKER)
    job = ingest(
        desk.ledger, submission, ExtractionOptions("bill"), actor=desk.actor, idempotency_key=MARKER
    )
    document_id = desk.run(job, ANSWER | {"shop": f"{MARKER} Cafe"}).document_id
    desk.correct(document_id, f"Asked {MARKER}.", total="50.00")
    decide(desk.ledger, document_id, f"paid {MARKER}", actor=desk.actor)
    follower = desk.extract()
    assert MARKER in desk.explain(follower).extractions[0].calls[0].prompt
    assert search_ids(desk, values={"shop": f"{MARKER} Cafe"}) == [document_id]

    # Most parts are compressed, so a search for the marker alone would miss them.
    traces = [MARKER.encode(), hashlib.sha256(text.encode()).hexdigest().encode()]
    traces += [reference_key(MARKER).encode(), value_key("shop", f"{MARKER} Cafe").encode()]
    traces += [
        piece for p in owned_by(desk.ledger, document_id) for piece in (p.salt, p.content[:40])
    ]

    def found():
        files = [
            path.read_bytes() for path in desk.service.settings.home.rglob("*") if path.is_file()
        ]
        return [trace for trace in traces if any(trace in data for data in files)]

    assert len(found()) > len(traces) / 2
    desk.erase(document_id)
    assert found() == []
    assert MARKER not in desk.explain(follower).model_dump_json()
    assert MARKER not in desk.explain(document_id).model_dump_json()
    desk.assert_sound()


def test_an_erased_document_keeps_its_outline_and_takes_no_more_work(any_desk):
    document_id, copy = any_desk.extract(), any_desk.extract()
    erasure = any_desk.erase(document_id)

    explanation = any_desk.explain(document_id)
    assert erasure.other_copies == (copy,)
    assert (explanation.document.state, explanation.conclusions[0].fields) == ("erased", {})
    assert (explanation.events[-1].type, explanation.events[-1].reason) == (
        "DocumentErased",
        "On request.",
    )
    assert any_desk.erase(document_id).position == erasure.position == any_desk.head
    with refused("erased"):
        any_desk.request(document_id)
    with refused("erased"):
        any_desk.correct(document_id, total="1.00")
    any_desk.assert_sound()


def test_every_hold_must_be_released_before_an_erasure(desk):
    document_id = desk.extract()
    first, _ = (
        retention.place_hold(desk.ledger, document_id, why, actor=desk.actor) for why in "AB"
    )

    with refused("unknown_hold"):
        retention.release_hold(desk.ledger, document_id, None, "Settled.", actor=desk.actor)
    retention.release_hold(desk.ledger, document_id, first.hold_id, "Settled.", actor=desk.actor)
    with refused("on_hold"):
        desk.erase(document_id)
    retention.release_hold(desk.ledger, document_id, None, "Settled.", actor=desk.actor)
    assert desk.erase(document_id).scrubbed


def test_nothing_is_erased_inside_the_minimum_retention(desk):
    document_id = desk.extract()
    with refused("in_retention"):
        desk.erase(document_id, days=1)
    assert desk.values(document_id)["total"] == "9.00"


def test_a_withdrawn_document_is_hidden_and_comes_back_whole(desk):
    document_id = desk.extract()
    before = desk.conclusion(document_id)
    retention.withdraw(desk.ledger, document_id, "Sent twice.", actor=desk.actor)

    assert (search_ids(desk), search_ids(desk, state="withdrawn")) == ([], [document_id])
    with refused("withdrawn"):
        desk.approve(document_id)
    retention.reinstate(desk.ledger, document_id, "It was not.", actor=desk.actor)
    assert (search_ids(desk), desk.conclusion(document_id)) == ([document_id], before)


def test_the_retention_on_arrival_binds_whoever_erases(desk):
    job = ingest(
        desk.ledger,
        read_submission(b"Total 9.00"),
        ExtractionOptions("bill"),
        actor=desk.actor,
        retention_days=1,
    )
    with refused("in_retention"):
        desk.erase(job.document_id, days=0)
