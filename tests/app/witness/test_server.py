"""A running server, which attests by itself."""

from tests.app.api.conftest import Client, problem, scrape_metrics
from tests.e2e.conftest import eventually
from tests.harness import open_harness


def test_a_server_attests_unasked_and_shows_the_lag(harness, tiny, log_key, witness, authority):
    policy = {"key": log_key, "witnesses": [witness.key]}
    policy["timestamp_roots"] = [authority.root.read_text()]
    with (
        open_harness(harness.service.settings.home, tiny) as configured,
        Client(configured, with_engine=False) as client,
    ):

        def states():
            return client.get("/v1/attesters").json()["items"]

        eventually(lambda: all(each["attested_at"] for each in states()), 60)
        assert [each["name"] for each in states()] == [str(witness.witness.key), "Example Time"]
        document = client.upload().json()["document_id"]
        lag = scrape_metrics(client)["onrecord_attestation_lag_events", states()[0]["id"]]
        assert lag == states()[0]["lag_events"] > 0
        assert problem(client.post("/v1/verification", json=policy)) == (409, "verification_failed")
        client.post("/v1/verification", json=policy | {"allow_lag": True}).raise_for_status()

        attested = client.post("/v1/attestations").json()["items"]
        assert [each["lag_events"] for each in attested] == [0, 0]
        verified = client.post("/v1/verification", json=policy | {"allow_lag": True}).json()
        assert verified["attested"]["events_witnessed"] == attested[0]["events_attested"]
        explained = client.get(f"/v1/documents/{document}/explanation").json()["attested"]
        assert explained["received"]["size"] == attested[0]["events_attested"]
        assert "— audit.example/w1 " in client.get("/v1/checkpoint").text
        for bad in ({"quorum": 2}, {"witnesses": [log_key]}, {"timestamp_roots": ["none"]}):
            assert client.post("/v1/verification", json=policy | bad).status_code == 422
