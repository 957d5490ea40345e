import asyncio

from app.state.subscription import EventSubscription
from tests.app.queue.test_contract import claim, interruptions


def test_a_worker_whose_engine_has_died_leaves_the_queue_alone(harness, monkeypatch):
    job, worker, looks = harness.send(), harness.service.worker, []
    harness.service.engine.close()
    look = worker._routes
    monkeypatch.setattr(worker, "_routes", lambda: looks.append(1) or look())
    monkeypatch.setattr("app.worker.loop.IDLE_SECONDS", 0)

    async def work():
        async with worker.serve_queue(EventSubscription(harness.ledger)), asyncio.timeout(120):
            while len(looks) < 6:
                await asyncio.sleep(0.01)

    asyncio.run(work())
    assert claim(harness) == [job] and interruptions(harness, job) == 0
