from datetime import timedelta

import pytest

from tests.app.api.conftest import Client, scrape_metrics
from tests.e2e.conftest import eventually
from tests.harness import open_harness
from tests.ledger.clocks import clocks_off_by


def test_metrics_count_requests_by_route_and_take_no_label_from_a_caller(client):
    location = client.upload().headers["Location"]
    client.get(location), client.get("/v1/documents/doc_zz"), client.get("/v1/documents/doc_zzz")
    client.get("/zz"), client.request("ZZ", "/healthz")

    found, route = scrape_metrics(client), "/v1/documents/{document_id}"
    assert found["onrecord_http_requests_total", "GET", route, "200"] == 1
    assert found["onrecord_http_requests_total", "GET", route, "404"] == 2
    assert found["onrecord_http_request_duration_seconds_count", "GET", route] == 3
    assert found["onrecord_http_requests_total", "GET", "other", "404"] == 1
    assert not any("zz" in str(key[1:]).lower() or "doc_" in str(key) for key in found)


def test_metrics_show_the_work_of_other_processes(any_harness):
    harness = any_harness
    with Client(harness, with_engine=False) as client:
        first, second, _ = harness.send(), harness.send(), harness.send()
        before = scrape_metrics(client)
        harness.run(first), harness.run(second, answer="{")
        eventually(lambda: scrape_metrics(client)["onrecord_outcomes_total", "failed"] == 1)
        harness.service.signer.checkpoint()
        eventually(lambda: scrape_metrics(client)["onrecord_projection_lag_events"] == 0)
        after = scrape_metrics(client)
    harness.send()
    stopped = scrape_metrics(client)

    assert (before["onrecord_queue_depth"], after["onrecord_queue_depth"]) == (3, 1)
    assert after["onrecord_queue_age_seconds"] > 0
    assert after["onrecord_outcomes_total", "accepted"] == 1
    assert after["onrecord_checkpoint_lag_events"] == after["onrecord_checkpoint_lag_seconds"] == 0
    for work in ("checkpoint", "projection"):
        assert stopped[f"onrecord_{work}_lag_events"] == 3
        assert stopped[f"onrecord_{work}_lag_seconds"] > 0
    assert stopped["onrecord_ledger_events"] == harness.ledger.size()


def test_metrics_show_a_wrong_clock(client):
    assert scrape_metrics(client)["onrecord_clock_behind_seconds"] < 1
    with clocks_off_by(timedelta(hours=-1), timedelta(hours=-3)):
        found = scrape_metrics(client)
    assert found["onrecord_clock_behind_seconds"] == pytest.approx(3 * 3600, abs=120)
    assert found["onrecord_clock_skew_seconds"] == pytest.approx(2 * 3600, abs=10)


def test_each_outcome_counts_in_one_process_so_that_sums_are_right(tmp_path, tiny):
    with (
        open_harness(tmp_path, tiny) as one,
        open_harness(tmp_path, tiny) as other,
        Client(one, with_engine=False) as first,
        Client(other, with_engine=False) as second,
    ):
        other.run(one.run(one.send()))
        other.run(one.send(), answer="{")
        one.send()
        for client in (first, second):
            eventually(lambda c=client: scrape_metrics(c)["onrecord_outcomes_total", "failed"] == 1)
        found = [scrape_metrics(first), scrape_metrics(second)]

    assert [each["onrecord_outcomes_total", "accepted"] for each in found] == [1, 1]
    assert [each["onrecord_process_outcomes_total", "accepted"] for each in found] == [1, 0]
    assert [each["onrecord_process_outcomes_total", "failed"] for each in found] == [0, 1]
    assert found[0]["onrecord_queue_unserved"] == 1
