from concurrent.futures import ThreadPoolExecutor

import pytest

from app.worker import recovery
from tests.app.queue.test_contract import age_leases, call_queue, claim, interrupt, interruptions
from tests.desk import reasons


@pytest.mark.parametrize(("cap", "shared", "alone"), [(4, 2, 2), (2, 1, 1), (1, 1, 0)])
def test_attempts_are_capped_and_the_last_of_several_is_made_alone(any_desk, cap, shared, alone):
    job = any_desk.send()
    for is_suspect in [False] * shared + [True] * alone:
        assert call_queue(any_desk, "has_suspect", "model") == is_suspect
        assert claim(any_desk, suspects=not is_suspect) == []
        assert claim(any_desk, suspects=is_suspect) == [job]
        age_leases(any_desk, 1)
        interrupt(any_desk, job, cap)

    assert interruptions(any_desk, job) == cap
    assert reasons(any_desk.conclusion(job.document_id)) == [("too_many_attempts", None)]
    assert call_queue(any_desk, "extraction_ids") == set()


def test_an_emptied_queue_is_filled_again_from_the_ledger(any_desk):
    suspect, done = any_desk.send(), any_desk.extract()
    for _ in range(2):
        claim(any_desk)
        age_leases(any_desk, 1)
        interrupt(any_desk, suspect)
    bulk, upload = any_desk.request(done, bulk=True), any_desk.send()
    for job in (suspect, bulk, upload):
        call_queue(any_desk, "remove", job.extraction_id)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: recovery.restore_jobs(any_desk.ledger, 10), range(3)))
    assert claim(any_desk) == [upload, bulk]
    assert claim(any_desk, suspects=True) == [suspect]
