"""Sessions across restarts and servers, and keys that expire."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select

from app.console import sessions
from app.console.sessions import COOKIE
from app.records.catalog.principals import create_key
from ledger.database.connections import read_transaction
from ledger.database.tables import sessions as table
from tests.app.api.conftest import problem
from tests.app.console.conftest import Visitor, token
from tests.app.console.test_access import is_signed_in
from tests.harness import open_harness, refused


def test_a_form_opened_before_a_restart_is_taken_after_it(tmp_path, tiny, database_url):
    with open_harness(tmp_path / "home", tiny, database_url) as harness:
        document_id, before = harness.extract(), Visitor(harness)
        before.sign_in("reviewer")
    with open_harness(tmp_path / "home", tiny, database_url) as harness:
        after, other = Visitor(harness), Visitor(harness)
        after.cookies, after.csrf = before.cookies, before.csrf
        other.cookies = before.cookies
        after.review(document_id, "correct", {"value:total": "50.00"})
        assert harness.values(document_id)["total"] == "50.00"

        with read_transaction(harness.ledger.database) as connection:
            stored = str(connection.execute(select(table)).all())
        assert after.cookies[COOKIE] not in stored and after.csrf not in stored
        assert is_signed_in(other)
        after.submit("/console/sign-out")
        assert not is_signed_in(other)


def test_only_the_oldest_of_too_many_sessions_ends(visitor, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_PER_PRINCIPAL", 2)
    service = visitor.harness.service
    later = [sessions.start_for_key(service, visitor.key.key) for _ in range(2)]
    assert not is_signed_in(visitor) and all(sessions.find(service, each) for each in later)


def test_a_key_and_its_session_end_when_it_expires(visitor, monkeypatch):
    admin = {"Authorization": f"Bearer {visitor.key.key}"}
    body = {"role": "auditor", "expires": "2d"}
    new = visitor.post("/v1/keys", json=body, headers=admin).json()
    expiry = datetime.fromisoformat(new["expires_at"])
    assert abs(expiry - datetime.now(UTC) - timedelta(days=2)) < timedelta(minutes=1)
    listed = visitor.get("/v1/keys", headers=admin).json()["items"]
    assert [each["expires_at"] for each in listed] == [None, new["expires_at"]]

    headers = {"Authorization": f"Bearer {new['key']}"}
    visitor.cookies.clear()
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: expiry.timestamp() - 1)
        visitor.post("/", data={"key": new["key"], "csrf": token(visitor.get("/"))})
        assert is_signed_in(visitor) and visitor.get("/v1/keys", headers=headers).is_success
        patch.setattr("time.time", lambda: expiry.timestamp() + 1)
        answer = visitor.get("/v1/keys", headers=headers)
        assert problem(answer) == (401, "unauthorized") and "expired" in answer.text
        assert not is_signed_in(visitor)
        again = visitor.post("/", data={"key": new["key"], "csrf": token(visitor.get("/"))})
        assert "expired" in again.text
    visitor.harness.assert_consistent()


@pytest.mark.parametrize("expires", ["2001-01-01", "0d", "soon", "90", "", "99999999999d"])
def test_an_expiry_must_be_a_time_to_come(harness, expires):
    with refused("invalid_time"):
        create_key(harness.ledger, "writer", None, actor=harness.actor, expires=expires)
