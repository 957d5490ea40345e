"""Sign-on and bearer tokens, against the npm package oidc-provider on loopback."""

import base64
import contextlib
import json
import shutil
import subprocess
import time
from pathlib import Path

import httpx2
import pytest

from app.console.sessions import COOKIE
from app.records.catalog.people import end_sessions
from app.settings import Settings, load_settings
from app.state.catalog import list_people
from ledger.format.events import PRINCIPALS
from tests.app.api.conftest import problem
from tests.app.console.conftest import Visitor, token
from tests.harness import open_harness, refused

CALLBACK = "http://testserver/console/sign-on/callback"
PREFIXED_CALLBACK = "http://testserver/books/console/sign-on/callback"
AUDIENCE = "urn:onrecord"
SETTINGS = {
    "oidc_client_id": "console",
    "oidc_client_secret": "secret",
    "oidc_audience": AUDIENCE,
    "oidc_roles": "clerks=writer, checkers=reviewer, audit=auditor",
}


@pytest.fixture(scope="module")
def issuer():
    find = ["node", "-e", "require.resolve('oidc-provider')"]
    if not shutil.which("node") or subprocess.run(find, capture_output=True).returncode:
        pytest.skip("needs node, and the package oidc-provider on NODE_PATH")
    command = ["node", Path(__file__).with_name("provider.mjs"), CALLBACK, PREFIXED_CALLBACK]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        yield next(line for line in run.stdout if line.startswith("http://")).strip()


@pytest.fixture
def server(issuer, tmp_path, tiny, monkeypatch):
    """Starts a server, with nothing in common with the others but the home."""
    with contextlib.ExitStack() as stack:

        def start(**settings):
            for name, value in {"oidc_issuer": issuer, **SETTINGS, **settings}.items():
                monkeypatch.setenv(f"ONRECORD_{name.upper()}", value)
            return Visitor(stack.enter_context(open_harness(tmp_path / "home", tiny)))

        yield start


def at_provider(visitor, login, **query):
    """Goes to the provider and logs in. Returns the address that it sends the browser back to."""
    away = visitor.get("/console/sign-on", params=query, follow_redirects=False)
    with httpx2.Client(trust_env=False) as browser:
        form = browser.get(away.headers["location"]).next_request.url
        resume = browser.get(form, params={"login": login}).next_request
        return browser.send(resume).headers["location"]


def sign_on(visitor, login, **query):
    visitor.cookies.clear()
    return visitor.get(at_provider(visitor, login, **query))


def access_token(issuer, client="clerks", audience=AUDIENCE):
    form = {"grant_type": "client_credentials", "resource": audience}
    answer = httpx2.post(f"{issuer}/token", data=form, auth=(client, "secret"), trust_env=False)
    return answer.json()["access_token"]


def bearer(jwt):
    return {"Authorization": f"Bearer {jwt}"}


def test_a_person_signs_on_at_one_server_and_corrects_at_another_under_their_name(server):
    first, second = server(), server()
    document_id = first.harness.extract()
    assert "/console/sign-on" in first.get("/").text
    back = at_provider(first, "ann+checkers+other", next="/console/review")
    second.cookies = first.cookies
    page = second.get(back)
    assert page.url.path == "/console/review" and "ann (ann@example.com)" in page.text

    first.cookies, first.csrf = second.cookies, token(page)
    assert first.review(document_id, "correct", {"value:total": "50.00"}).status_code == 200
    assert first.harness.values(document_id)["total"] == "50.00"
    assert '"name":"ann (ann@example.com)"' in first.harness.explain(document_id).model_dump_json()
    assert first.get(f"/console/documents/{document_id}/bundle").status_code == 403
    first.harness.assert_consistent()


def test_under_a_path_prefix_the_provider_sends_the_browser_back_there(server):
    visitor = server(path_prefix="/books")
    back = at_provider(visitor, "ann+checkers", next="/console/review")
    assert back.startswith(PREFIXED_CALLBACK)
    assert visitor.get(back).url.path == "/books/console/review"


def test_groups_add_up_and_a_change_of_roles_goes_on_record_once(server, issuer):
    visitor = server()
    ledger, document_id = visitor.harness.ledger, visitor.harness.extract()
    sign_on(visitor, "ann+checkers")
    before = len(ledger.about(PRINCIPALS))
    sign_on(visitor, "ann+checkers")
    assert len(ledger.about(PRINCIPALS)) == before
    sign_on(visitor, "ann+checkers+audit")
    assert len(ledger.about(PRINCIPALS)) == before + 1
    for page in ("review", "bundle"):
        assert visitor.get(f"/console/documents/{document_id}/{page}").status_code == 200
    [ann] = list_people(ledger)
    assert (ann.roles, ann.identity) == (("auditor", "reviewer"), f"{issuer} ann")
    assert end_sessions(ledger, ann.person_id) == 3
    assert visitor.get("/console/ledger").url.path == "/"


def test_a_session_loses_what_the_settings_no_longer_give(server):
    visitor = server()
    sign_on(visitor, "ann+checkers")
    for settings in (
        {"oidc_roles": "audit=auditor"},
        dict.fromkeys([*SETTINGS, "oidc_issuer"], ""),
    ):
        restarted = server(**settings)
        restarted.cookies = visitor.cookies
        assert restarted.get("/console/ledger").url.path == "/"


def test_sign_on_is_refused_with_its_cause(server):
    visitor = server()
    assert "gave these groups: cooks" in sign_on(visitor, "bo+cooks").text
    assert "access_denied" in sign_on(visitor, "").text
    back = at_provider(visitor, "ann+audit")
    kept = dict(visitor.cookies)
    visitor.cookies.clear()
    assert "began in another browser" in visitor.get(back).text
    at_provider(visitor, "ann+audit")
    assert "began in another browser" in visitor.get(back).text
    assert COOKIE not in visitor.cookies and not list_people(visitor.harness.ledger)
    for text in ("Sign out", "invalid_grant"):  # A code is good once.
        visitor.cookies = kept
        assert text in visitor.get(back).text


def test_a_bearer_token_has_its_groups_roles(server, issuer):
    client, headers = server(), bearer(access_token(issuer))
    sent = client.post("/v1/documents?extractor=bill", content="Total 9.00", headers=headers)
    assert sent.status_code == 202
    [clerks] = list_people(client.harness.ledger)
    assert client.harness.ledger.about(sent.json()["document_id"])[0].actor == clerks.person_id
    assert problem(client.get("/v1/keys", headers=headers)) == (403, "forbidden")
    strangers = bearer(access_token(issuer, "strangers"))
    assert problem(client.get("/v1/documents", headers=strangers)) == (403, "forbidden")
    without = server(oidc_audience="")
    assert problem(without.get("/v1/documents", headers=headers)) == (401, "unauthorized")


def test_a_bad_bearer_token_is_refused(server, issuer, monkeypatch):
    def encode(value):
        return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")

    client, good = server(), access_token(issuer)
    header, body, signature = good.split(".")
    claims = json.loads(base64.urlsafe_b64decode(body + "=="))
    kid = json.loads(base64.urlsafe_b64decode(header + "=="))["kid"]
    for bad in (
        access_token(issuer, audience="urn:other"),
        f"{header}.{encode(claims | {'groups': ['audit']})}.{signature}",
        *(f"{encode({'alg': alg, 'kid': kid})}.{body}." for alg in ("none", "HS256", "RS256", 7)),
        f"{encode({'alg': 'RS256', 'kid': ['x']})}.{body}.{signature}",
        f"{encode([])}.{body}.{signature}",
        "a.b.c",
        "..",
    ):
        assert problem(client.get("/v1/documents", headers=bearer(bad))) == (401, "unauthorized")
    assert client.get("/v1/documents", headers=bearer(good)).status_code == 200
    monkeypatch.setattr(time, "time", lambda: claims["exp"] + 60)
    assert "expired" in client.get("/v1/documents", headers=bearer(good)).json()["detail"]


def test_keys_work_while_the_provider_does_not(server, issuer):
    visitor = server(oidc_issuer=f"{issuer}/nowhere")
    assert "ONRECORD_OIDC_ISSUER" in visitor.get("/console/sign-on").text
    answer = visitor.get("/v1/documents", headers=bearer(access_token(issuer)))
    assert problem(answer) == (503, "provider_unavailable")
    assert visitor.sign_in("auditor").url.path == "/console/documents"


def test_a_group_may_be_a_directory_name():
    settings = Settings(oidc_roles="CN=Payables,OU=Staff=reviewer,/audit team=auditor,a=b=writer")
    assert settings.roles_of(["CN=Payables,OU=Staff", "a=b", "a"]) == ("reviewer", "writer")
    assert settings.roles_of(["/audit team"]) == ("auditor",)


@pytest.mark.parametrize(
    "settings",
    [
        {"ROLES": "clerks=boss"},
        {"ROLES": "clerks=reviwer,audit=auditor"},
        {"ROLES": "clerks"},
        {"CLIENT_ID": "console"},
        {"ISSUER": "https://id.example.com"},
        {"ISSUER": "http://id.example.com", "CLIENT_ID": "console"},
    ],
)
def test_settings_that_cannot_work_are_refused(settings, monkeypatch):
    for name, value in settings.items():
        monkeypatch.setenv(f"ONRECORD_OIDC_{name}", value)
    with refused("invalid_setting"):
        load_settings()
