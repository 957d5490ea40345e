from app.audit.compare.diff import diff
from tests.app.cli.conftest import onrecord as onrecord
from tests.app.records.training.orders import NUM_REVIEWED, ORDERS, send, train
from tests.harness import reasons

BOUNDED = f"{ORDERS}max_error: 0.6\n"


def is_calibrated(harness, document_id):
    return ("uncalibrated", "total") not in reasons(harness.conclusion(document_id))


def approve_all(harness):
    ids = [each.document_id for each in train(harness).head.documents]
    for id_ in ids:
        harness.approve(id_)
    return ids


def test_training_finds_a_threshold_that_goes_out_of_use_with_its_head(harness):
    ids = approve_all(harness)
    harness.register(BOUNDED)
    assert not is_calibrated(harness, send(harness, 100))

    done = train(harness)
    [bound] = done.thresholds.bounds
    assert "total" in done.head.fields and done.thresholds.unanswered == ()
    # Generation had every total wrong, so the threshold rests on the head's answers.
    assert bound.values == 2 * NUM_REVIEWED and bound.wrong < NUM_REVIEWED / 2 < bound.accepted
    assert is_calibrated(harness, send(harness, 101))

    harness.erase(ids[0])
    assert not is_calibrated(harness, send(harness, 102))


def test_train_first_answers_the_reviewed_documents_that_a_new_version_has_not(harness, onrecord):
    ids = approve_all(harness)
    harness.register(f"{BOUNDED}instructions: Look hard.\n")
    assert set(train(harness).thresholds.unanswered) == set(ids)

    thresholds = onrecord("train", "--extractor", "orders", "--json").json["thresholds"]
    assert (thresholds["unanswered"], thresholds["bounds"][0]["documents"]) == ([], NUM_REVIEWED)
    assert harness.conclusion(ids[0]).extractor_version == 1

    # The head has learned these documents, so its answers on them are not judged.
    pairs = list(diff(harness.ledger, "orders@1", "orders@2", "values"))
    assert len(pairs) == NUM_REVIEWED
    assert {each.field for pair in pairs for each in pair.reviewed} == {"placed"}
