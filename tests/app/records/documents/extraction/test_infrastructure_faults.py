import errno

import pytest

from onrecord.errors import LedgerError


def test_a_database_that_misses_a_document_does_not_fail_it(harness, monkeypatch):
    job = harness.send()
    about, answers = harness.ledger.about, [[]]
    with monkeypatch.context() as patch, pytest.raises(LedgerError, match="did not return"):
        patch.setattr(
            harness.ledger,
            "about",
            lambda subject: (
                answers.pop() if subject == job.document_id and answers else about(subject)
            ),
        )
        harness.run(job)
    assert harness.values(harness.run(job).document_id)["shop"] == "Quince Cafe"


@pytest.mark.parametrize("fault", [OSError(errno.EMFILE, "Too many open files"), MemoryError()])
def test_an_exhausted_host_does_not_fail_a_document(harness, monkeypatch, fault):
    def fail(*_):
        raise fault

    job = harness.send()
    with monkeypatch.context() as patch, pytest.raises(type(fault)):
        patch.setattr(harness.ledger, "deduplicate", fail)
        harness.run(job)
    assert harness.values(harness.run(job).document_id)["shop"] == "Quince Cafe"
