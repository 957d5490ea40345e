"""Belonging to several workspaces, and switching between them."""

import pytest

from app.console import sessions
from app.console.sessions import COOKIE
from tests.app.console.conftest import Visitor, token
from tests.app.console.test_sign_on import SETTINGS, access_token, issuer, sign_on  # noqa: F401
from tests.app.workspaces.conftest import bearer, new_key
from tests.harness import open_harness

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def switch(visitor, **form):
    visitor.csrf = token(visitor.get("/console/workspaces"))
    return visitor.submit("/console/workspaces", **form)


def test_somebody_with_two_keys_switches_and_signs_out_of_both(firm):
    acme, bolt, _ = (firm.add(name) for name in ("acme", "bolt", "zanzibar"))
    theirs, others = acme.send().document_id, bolt.send().document_id
    with Visitor(firm.default) as visitor:
        visitor.harness = acme
        assert theirs in visitor.sign_in("admin").text
        for name in ("bolt", "default", "nobody"):
            assert switch(visitor, name=name).status_code == 403
        page = switch(visitor, key=new_key(bolt, "auditor")).text
        assert others in page and theirs not in page
        # A form that was opened in the first workspace is not taken by the second.
        assert "out of date" in visitor.submit("/console/sign-out").text

        listed = visitor.get("/console/workspaces").text
        assert "acme · admin" in listed and "bolt · auditor" in listed and "zanzibar" not in listed
        page = switch(visitor, name="acme")
        assert theirs in page.text and others not in page.text

        held = {acme: visitor.cookies[COOKIE], bolt: visitor.cookies[f"{COOKIE}.bolt"]}
        assert all(sessions.find(each.service, cookie) for each, cookie in held.items())
        visitor.post("/console/sign-out", data={"csrf": token(page)})
        assert not any(sessions.find(each.service, cookie) for each, cookie in held.items())


def test_a_person_belongs_wherever_a_group_of_theirs_has_a_role(firm, issuer, tiny, monkeypatch):  # noqa: F811
    acme, bolt, _ = (firm.add(name) for name in ("acme", "bolt", "zanzibar"))
    firm.command("workspaces", "set", "acme", "oidc_roles=ours=reviewer,clerks=writer")
    firm.command("workspaces", "set", "bolt", "oidc_roles=ours=auditor")
    for name, value in {"oidc_issuer": issuer, **SETTINGS}.items():
        monkeypatch.setenv(f"ONRECORD_{name.upper()}", value)
    theirs, others = acme.send().document_id, bolt.send().document_id

    place = firm.settings.home, tiny, firm.settings.database_url
    with open_harness(*place) as default, Visitor(default) as visitor:

        def session(name):
            return sessions.find(visitor.app.host.workspaces[name].service, visitor.cookies[COOKIE])

        assert theirs in sign_on(visitor, "ann+ours").text
        first, listed = session("acme"), visitor.get("/console/workspaces").text
        assert "acme · reviewer" in listed and "bolt · auditor" in listed
        assert "zanzibar" not in listed and "default" not in listed
        assert switch(visitor, name="zanzibar").status_code == 403
        assert others in switch(visitor, name="bolt").text
        assert session("bolt").ends_at_ms == first.ends_at_ms

        jwt = bearer(access_token(issuer))
        statuses = [
            visitor.get(f"/v1/documents/{theirs}", headers=jwt | {"Onrecord-Workspace": name})
            for name in ("acme", "default", "bolt", "typo")
        ]
        assert [each.status_code for each in statuses] == [200, 404, 403, 403]
