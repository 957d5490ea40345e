import base64
import re

from structlog.testing import capture_logs

from app.api.routes.documents import contents
from app.audit.verify.bundle import open_bundle
from app.queue.protocol import Job
from onrecord.proofs import merkle
from onrecord.proofs.trust import trusted_keys
from tests.app.api.conftest import problem
from tests.harness import ANSWER, TEXT

EVERYONE = {"writer", "reviewer", "auditor", "admin"}
OPEN = {"check_health", "check_readiness"}
ALLOWED = {
    "send_document reextract_document reextract_documents reparse_document register_extractor": {
        "writer"
    },
    "correct_conclusion approve_conclusion promote_extraction": {"reviewer"},
    "revoke_approval promote_extractions roll_back_extractions classify_document split_document": {
        "reviewer"
    },
    "list_reads list_heads estimate_error_rate": {"auditor"},
    "set_controls train_extractor retire_head erase_head promote_extractor": {"admin"},
    "list_changes list_attesters list_control_changes summarise_diff": EVERYONE,
    "get_verification_status": EVERYONE,
    "attest_checkpoint": {"admin"},
    "report_answer report_answer_on_document": {"writer"},
    "set_schedule run_retention hold_documents release_documents": {"admin"},
    "list_schedules get_retention": EVERYONE,
    "list_due": {"auditor"},
    "record_decision": {"writer", "reviewer"},
    "get_impact replay_extraction get_bundle make_pack verify_ledger check_projections list_keys "
    "list_people list_fragility summarise_fragility": {"auditor"},
    "list_documents export_conclusions get_document get_file get_text get_explanation get_diff "
    "list_events get_inclusion_proof get_checkpoint get_consistency_proof get_verifier_key "
    "list_retired_keys list_extractors list_models get_metrics": EVERYONE,
    "withdraw_document reinstate_document place_hold release_hold erase_document scrub_database "
    "rebuild_projections rotate_signing_key retire_extractor retire_model probe_engine "
    "create_key revoke_key": {"admin"},
}


def operations(client):
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            if operation["operationId"] not in OPEN:
                yield method, re.sub(r"{.*?}", "0", path), operation["operationId"]


def test_every_route_needs_a_key(client):
    for method, path, _ in operations(client):
        for header in ("", "Bearer", "Bearer wrong", "Basic YTpi"):
            response = client.request(method, path, headers={"Authorization": header})
            assert problem(response) == (401, "unauthorized")
            assert response.headers["WWW-Authenticate"] == "Bearer"
    for path in ("/healthz", "/readyz", "/docs"):
        assert client.get(path, headers={"Authorization": ""}).status_code == 200


def test_every_route_is_listed_here_and_admits_only_its_roles(client):
    keys = {role: client.role(role) for role in EVERYONE}
    listed = {name: roles for names, roles in ALLOWED.items() for name in names.split()}
    assert sorted(listed) == sorted(name for *_, name in operations(client))
    for method, path, name in operations(client):
        body = {"quick": True} if name == "probe_engine" else None
        for role, key in keys.items():
            head = client.harness.head
            status = client.request(method, path, json=body, headers=key).status_code
            assert (status != 403) == (role in listed[name] | {"admin"}), (name, role)
            assert status < 500, (name, role)
            if status == 403 or role == "auditor":
                assert client.harness.head == head, (name, role)


def test_a_revoked_key_stops_at_once_and_no_key_is_stored(client):
    made = client.post("/v1/keys", json={"role": "auditor", "name": "Outside audit"}).json()
    theirs = {"Authorization": f"Bearer {made['key']}"}
    assert client.get("/v1/keys", headers=theirs).json()["items"][-1]["name"] == "Outside audit"

    assert client.post(f"/v1/keys/{made['key_id']}/revocation").json()["revoked_at"]
    assert problem(client.get("/v1/keys", headers=theirs)) == (401, "unauthorized")
    files = [path for path in client.harness.service.settings.home.rglob("*") if path.is_file()]
    assert not any(made["key"].encode() in path.read_bytes() for path in files)


def test_a_key_that_is_given_in_place_of_its_id_is_not_logged(client):
    key = client.post("/v1/keys", json={"role": "writer"}).json()["key"]
    with capture_logs() as logs:
        refused = client.post(f"/v1/keys/{key}/revocation")
    assert problem(refused) == (404, "unknown_key") and key not in refused.text
    assert [each["path"] for each in logs if "path" in each] == ["/v1/keys/onr_.../revocation"]


def test_only_auditors_see_what_is_withdrawn_even_in_the_past(client):
    document_id = client.harness.extract()
    client.harness.reextract(document_id)
    url, then = f"/v1/documents/{document_id}", client.harness.head
    client.post(f"{url}/withdrawal", json={"reason": "Wrong file."}).raise_for_status()
    writer, auditor = client.role("writer"), client.role("auditor")

    for path in (
        url,
        f"{url}/text",
        f"{url}/explanation?as_of={then}",
        f"/v1/diff?left={document_id}",
    ):
        assert problem(client.get(path, headers=writer)) == (410, "withdrawn")
        assert client.get(path, headers=auditor).status_code == 200
    for path in (f"/v1/documents?as_of={then}", f"/v1/export?as_of={then}"):
        assert document_id not in client.get(path, headers=writer).text
        assert document_id in client.get(path, headers=auditor).text


def test_a_fault_is_a_problem_and_no_log_quotes_a_document(client, monkeypatch):
    def crash(*_, **__):
        raise ValueError(TEXT)

    monkeypatch.setattr(contents, "explain", crash)
    with capture_logs() as logs:
        location = client.upload(reference="Quince").headers["Location"]
        assert problem(client.get(f"{location}/explanation")) == (500, "internal_error")
    assert "ValueError" in str(logs) and "Quince" not in str(logs)


def test_an_outsider_can_check_the_proofs_with_the_verifier_key_alone(client):
    document_id = client.harness.extract()
    key = client.get("/v1/signing-key").text
    keyring, saved = trusted_keys(key, []), client.get("/v1/checkpoint").text
    client.harness.extract()

    event = client.get("/v1/events?after=4&limit=1").json()["items"][0]
    old = keyring.checkpoint(saved)
    new = keyring.receipt(client.get("/v1/events/5/proof").text, event["envelope"].encode())
    path = client.get("/v1/consistency", params={"old_size": old.size}).json()["path"]
    merkle.verify_consistency(
        old.size, new.size, [*map(base64.b64decode, path)], old.root, new.root
    )

    assert client.post("/v1/signing-key/rotation").text != key
    assert client.get("/v1/signing-key/retired").json()["items"][0]["key"] == key
    bundle = open_bundle(client.get(f"/v1/documents/{document_id}/bundle").content, key)
    verified = client.post("/v1/verification", json={"checkpoints": [saved], "key": key}).json()
    assert (bundle.record.document.id, verified["caveats"]) == (document_id, [])


def test_what_is_withdrawn_does_not_come_back_through_a_prompt_or_a_repeat(client):
    harness, writer = client.harness, client.role("writer") | {"Idempotency-Key": "k"}
    hidden = client.upload(f"{TEXT}Secret\n".replace("Cafe", "Secret"), writer).json()[
        "conclusions"
    ][0]
    harness.run(
        Job(hidden["document_id"], hidden["extraction_id"]), ANSWER | {"shop": "Quince Secret"}
    )
    harness.approve(hidden["document_id"])
    url = f"/v1/documents/{harness.extract()}/explanation"
    client.post(f"/v1/documents/{hidden['document_id']}/withdrawal", json={"reason": "Wrong."})

    assert "Secret" in client.get(url).text and "Secret" not in client.get(url, headers=writer).text
    again = client.upload(f"{TEXT}Secret\n".replace("Cafe", "Secret"), writer)
    assert problem(again) == (410, "withdrawn")
