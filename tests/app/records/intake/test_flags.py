import pytest

from app.queue.backends import queue_of
from app.records.documents import conclude, flags, retention, review
from app.records.documents.ingest import ExtractionOptions, ingest
from app.records.documents.submission import read_submission
from app.worker import recovery
from ledger.database.connections import read_transaction
from tests.app.intake.files import invoice, pdf
from tests.app.records.intake.conftest import Inbox
from tests.harness import reasons, refused

SELLER = "Quince Supplies Ltd"


def send(harness, number, seller=SELLER):
    return harness.send(invoice(number, seller), "demand"), {"seller": seller, "number": number}


def codes(harness, job):
    return [code for code, _ in reasons(harness.conclusion(job.document_id))]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_later_duplicate_is_flagged_whichever_is_concluded_first(inbox, order):
    harness = inbox.harness
    sent = [send(harness, "A-101"), send(harness, "A-101", "QUINCE SUPPLIES, LTD")]
    earlier, later = (job for job, _ in sent)
    for index in order:
        harness.run(*sent[index])
    [reason] = harness.conclusion(later.document_id).reasons
    assert reason.code == "possible_duplicate" and earlier.document_id in reason.detail
    assert codes(harness, earlier) == []


def test_a_duplicate_agrees_on_every_key_field_with_an_active_document(inbox):
    harness = inbox.harness
    first = harness.run(*send(harness, "A-101"))
    assert codes(harness, harness.run(*send(harness, "A-102"))) == []
    assert codes(harness, harness.run(*send(harness, "A-101", "Larkspur Ltd"))) == []
    retention.withdraw(inbox.ledger, first.document_id, "Void.", actor=harness.actor)
    assert codes(harness, harness.run(*send(harness, "A-101"))) == []


def test_a_duplicate_is_found_when_each_of_its_values_is_common(inbox, monkeypatch):
    monkeypatch.setattr(flags, "MAX_NAMESAKES", 1)
    harness = inbox.harness
    for sent in (("A-101", "Larkspur Ltd"), ("A-102", SELLER), ("A-101", SELLER)):
        harness.run(*send(harness, *sent))
    assert codes(harness, harness.run(*send(harness, "A-101"))) == ["possible_duplicate"]


def test_correcting_a_key_field_checks_for_duplicates_again(inbox):
    harness = inbox.harness
    earlier, later = (harness.run(*send(harness, number)) for number in ("A-101", "A-102"))

    def correct(job, number):
        changes = {"number": number}
        review.correct(inbox.ledger, job.document_id, changes, "Misread.", actor=harness.actor)

    correct(earlier, "A-102")
    assert (codes(harness, earlier), codes(harness, later)) == ([], ["possible_duplicate"])
    correct(later, "A-103")
    assert codes(harness, later) == []


def queued(harness):
    with read_transaction(harness.ledger.database) as connection:
        return queue_of(harness.ledger).extraction_ids(connection)


def test_a_crash_before_a_duplicate_is_flagged_leaves_a_job_that_flags_it(any_harness, monkeypatch):
    def die(*_):
        raise MemoryError

    harness = Inbox(any_harness).harness
    (earlier, answer), later = send(harness, "A-101"), harness.run(*send(harness, "A-101"))
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(conclude, "flag_copies", die)
        harness.run(earlier, answer)
    assert (codes(harness, later), queued(harness)) == ([], {earlier.extraction_id})

    recovery.interrupt(harness.ledger, earlier, lambda _: [earlier], max_attempts=3)
    assert (codes(harness, later), queued(harness)) == (["possible_duplicate"], set())
    harness.assert_consistent()


def test_reinstating_a_document_flags_the_copy_that_came_meanwhile(inbox):
    harness = inbox.harness
    earlier = harness.run(*send(harness, "A-101")).document_id
    retention.withdraw(inbox.ledger, earlier, "Void.", actor=harness.actor)
    later = harness.run(*send(harness, "A-101"))
    retention.reinstate(inbox.ledger, earlier, "It stands.", actor=harness.actor)
    assert codes(harness, later) == ["possible_duplicate"]


def test_an_approval_answers_only_a_duplicate_that_was_known(inbox):
    harness = inbox.harness
    earlier, (later, answer) = send(harness, "A-101"), send(harness, "A-101")
    harness.approve(harness.run(later, answer).document_id)
    harness.run(*earlier)
    assert codes(harness, later) == ["possible_duplicate"]
    assert harness.conclusion(later.document_id).status == "needs_review"

    harness.approve(later.document_id)
    harness.reextract(later.document_id, answer)
    assert codes(harness, later) == []
    harness.assert_consistent()


def test_a_computed_key_follows_a_correction(harness):
    fields = "{total: {type: money, label: false}, half: {type: money, compute: total / 2}}"
    harness.register(f"name: x\nreview_below: 0\nkey: [half]\nfields: {fields}\n")
    _, later = (
        harness.run(harness.send(f"Total {x}", "x"), {"total": x}) for x in ("8.00", "6.00")
    )
    harness.correct(later.document_id, total="8.00")
    assert codes(harness, later) == ["possible_duplicate"]


def test_a_key_must_name_fields(harness):
    with refused("invalid_extractor"):
        harness.register("name: x\nkey: [nmber]\nfields:\n  number: identifier\n")


def test_a_named_extractor_gives_one_document_and_flags_a_file_of_several(inbox):
    harness, file = inbox.harness, pdf(invoice("A-101"), invoice("A-102"))
    job = ingest(
        inbox.ledger, read_submission(file), ExtractionOptions("demand"), actor=harness.actor
    )
    harness.run(job, {"seller": SELLER, "number": "A-101"})
    assert codes(harness, job) == ["several_documents"]


def test_a_doubtful_boundary_sends_the_documents_beside_it_to_review(inbox):
    _, first, *_ = inbox.receive(pdf(invoice("A-101"), "Notes\nDeliver to the yard"))
    job = inbox.harness.run(inbox.classify(first), {"seller": SELLER, "number": "A-101"})
    assert codes(inbox.harness, job) == ["doubtful_split"]
