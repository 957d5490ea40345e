from app.webhooks import cursors


def test_queue_names_the_jobs_that_no_worker_can_run(onrecord, harness):
    job = harness.request(harness.extract(), model="large")
    state = onrecord("queue", "--json").json
    assert (state["pending"], state["unserved"][0]["extraction_id"]) == (1, job.extraction_id)
    shown = " ".join(onrecord("queue").out.split())
    assert "ONRECORD_MODEL=large" in shown and "1 extraction pending, 1 with no worker" in shown
    assert "ONRECORD_MODEL=large" in onrecord("explain", job.document_id).out


def test_a_disabled_webhook_is_enabled_by_name(onrecord, harness):
    ledger, position = harness.ledger, harness.head
    cursors.enrol(ledger, "erp")
    harness.send()
    cursors.claim(ledger, "erp", "server")
    cursors.disable(ledger, "erp", "server", "digest")
    assert cursors.claim(ledger, "erp", "server") is None

    assert "Disabled are: erp" in " ".join(
        onrecord("webhooks", "enable", "crm", status=2).err.split()
    )
    onrecord("webhooks", "enable", "erp")
    assert cursors.claim(ledger, "erp", "server") == position
