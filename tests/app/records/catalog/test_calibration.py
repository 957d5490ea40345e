import pytest

from app.audit.search.error_rate import estimate_errors
from app.extraction.calibrate.acceptance import draw
from app.queue.protocol import Job
from app.records.catalog import extractors
from app.records.catalog.calibration import calibrate
from app.records.documents import retention
from app.records.documents.conclude import reparse
from tests.app.api.conftest import Client
from tests.harness import TEXT, reasons, refused

TILL = "name: till\nfields:\n  total: {type: money, label: false}\n"
RIGHT, WRONG = {"total": "9.00"}, {"total": "50.00"}


def extract(harness, number=0, answer=RIGHT):
    return harness.extract(f"{TEXT}Till {'x' * number}\n", answer, extractor="till")


def calibrated(harness, engine=None, cross_validated=None):
    version, info = extractors.resolve(harness.ledger, "till"), harness.service.engine.info
    done = calibrate(
        harness.ledger, version, engine or info, cross_validated or {}, actor=harness.actor
    )
    return done.bounds[0]


def test_nothing_is_accepted_until_reviews_support_the_bound(harness):
    harness.register(f"{TILL}max_error: 0.5\n")
    early = extract(harness)
    assert ("uncalibrated", "total") in reasons(harness.conclusion(early))
    advice = harness.conclusion(early).reasons[-1].detail
    assert "onrecord train --extractor till" in advice and "at least 7 approved" in advice

    for number in (1, 2, 3, 3, 3):
        harness.approve(extract(harness, number))
    short = calibrated(harness)
    assert (short.threshold, short.documents, short.reviews_needed) == (None, 3, 4)
    assert "about 4 more" in harness.conclusion(extract(harness)).reasons[-1].detail

    for number in range(4, 8):
        harness.approve(extract(harness, number))
    assert calibrated(harness).threshold == 0
    head = harness.head
    assert calibrated(harness).threshold == 0 and harness.head == head
    assert harness.conclusion(extract(harness)).status == "accepted"

    # An answer keeps the thresholds that stood when it was given.
    job = Job(early, harness.conclusion(early).extraction_id)
    assert not reparse(harness.ledger, job, actor=harness.actor).changed
    harness.assert_consistent()


def test_a_threshold_holds_for_its_own_model_alone(harness):
    harness.register(f"{TILL}max_error: 0.9\n")
    ids = [extract(harness, number) for number in range(4)]
    for id_ in ids:
        harness.approve(id_)
    info = harness.service.engine.info
    model = info.model.model_copy(update={"weights_sha256": "0" * 64})
    other = info.model_copy(update={"model": model})

    assert calibrated(harness, other).documents == 0
    assert calibrated(harness, other, {(id_, "total"): (0.95, True) for id_ in ids}).threshold == 0
    assert ("uncalibrated", "total") in reasons(harness.conclusion(extract(harness)))


def test_answers_count_from_a_version_that_differs_only_in_what_it_accepts(harness):
    harness.register(f"{TILL}review_below: 0\n")
    harness.correct(extract(harness, answer=WRONG), total="9.00")
    harness.register(f"{TILL}max_error: 0.5\n")
    assert calibrated(harness).documents == 1
    harness.register(f"{TILL}max_error: 0.5\ninstructions: Look hard.\n")
    assert calibrated(harness).documents == 0
    advice = harness.conclusion(extract(harness)).reasons[-1].detail
    assert "1 more will count" in advice and "onrecord train" in advice


def test_an_absence_that_every_threshold_accepts_counts_against_each(harness):
    """The parser finds no amount in words, so no model is asked, and there is no confidence."""
    optional = TILL.replace("label: false", "label: false, required: false")
    harness.register(f"{optional}max_error: 0.5\n")
    for number in range(8):
        harness.approve(extract(harness, number))
        missed = harness.extract(f"Nine pounds {'x' * number}", {"total": None}, extractor="till")
        assert harness.correct(missed, total="9.00")
    assert calibrated(harness).threshold is None


def test_spot_checks_are_drawn_by_id_and_estimate_the_error(harness):
    harness.register(f"{TILL}review_below: 0\n")
    extract(harness)
    harness.register(f"{TILL}review_below: 0\nspot_check: 0.5\n")
    drawn, passed = [], []
    while len(drawn) < 4 or not passed:
        id_ = extract(harness, answer=RIGHT if drawn else WRONG)
        (drawn if draw(id_) < 0.5 else passed).append(id_)
    harness.reextract(drawn[1], RIGHT)
    assert all(reasons(harness.conclusion(id_)) == [("spot_check", None)] for id_ in drawn)
    assert all(harness.conclusion(id_).status == "accepted" for id_ in passed)

    harness.reextract(drawn[3], {"total": None})
    before = harness.head
    assert harness.correct(drawn[0], total="9.00").status == "needs_review"
    assert harness.approve(drawn[1]).status == harness.approve(drawn[2]).status == "accepted"
    harness.correct(passed[0], total="1.00")
    retention.withdraw(harness.ledger, drawn[0], "Embarrassing.", actor=harness.actor)
    with Client(harness, with_engine=False) as client:
        [found] = client.get("/v1/error-rate?extractor=till").json()["items"]
        assert client.get("/v1/error-rate?until=2001-01-01").json()["items"] == []

    counts = [found[key] for key in ("accepted", "not_covered", "drawn", "checked")]
    assert counts == [len(drawn) + len(passed) + 1, 1, len(drawn), 3]
    rate = found["overall"]
    assert rate["lower"] < rate["estimate"] == pytest.approx(1 / 3) and rate["upper"] > 0.9
    assert estimate_errors(harness.ledger, before)[0].overall.estimate is None
    with refused("unknown_extractor"):
        estimate_errors(harness.ledger, before, extractor="tilt")
