from concurrent.futures import ThreadPoolExecutor

import pytest

from app.worker import recovery
from tests.app.queue.test_contract import age_leases, call_queue, claim, interrupt, interruptions
from tests.harness import reasons


@pytest.mark.parametrize(("cap", "shared", "alone"), [(4, 2, 2), (2, 1, 1), (1, 1, 0)])
def test_attempts_are_capped_and_the_last_of_several_is_made_alone(any_harness, cap, shared, alone):
    job = any_harness.send()
    for is_suspect in [False] * shared + [True] * alone:
        assert call_queue(any_harness, "has_suspect", [None]) == is_suspect
        assert claim(any_harness, suspects=not is_suspect) == []
        assert claim(any_harness, suspects=is_suspect) == [job]
        age_leases(any_harness, 1)
        interrupt(any_harness, job, cap)

    assert interruptions(any_harness, job) == cap
    assert reasons(any_harness.conclusion(job.document_id)) == [("too_many_attempts", None)]
    assert call_queue(any_harness, "extraction_ids") == set()


def test_an_emptied_queue_is_filled_again_from_the_ledger(any_harness):
    suspect, done = any_harness.send(), any_harness.extract()
    for _ in range(2):
        claim(any_harness)
        age_leases(any_harness, 1)
        interrupt(any_harness, suspect)
    bulk, upload = any_harness.request(done, bulk=True), any_harness.send()
    for job in (suspect, bulk, upload):
        call_queue(any_harness, "remove", job.extraction_id)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: recovery.restore_jobs(any_harness.ledger, 10), range(3)))
    assert claim(any_harness) == [upload, bulk]
    assert claim(any_harness, suspects=True) == [suspect]
