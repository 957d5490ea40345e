import re
import time

import pytest

from app.console.authenticator import CALLBACK, SIGN_ON
from app.console.pages import (
    documents,
    duplicates,
    explanation,
    intake,
    ledger,
    packs,
    review,
    sign_in,
)
from app.console.sessions import COOKIE
from app.records.catalog.principals import revoke_key
from app.records.documents import retention
from tests.app.console.conftest import Visitor, send_file, token

EVERYONE = {"writer", "reviewer", "auditor", "admin"}
ALLOWED = {
    "upload_document extract_again": {"writer"},
    "review_page submit_review next_in_queue read_typed_value revoke_approval change_kind "
    "change_split": {"reviewer"},
    "get_bundle replay_answer check_proof impact_page": {"auditor"},
    "start_verification pack_page download_pack": {"auditor"},
    "retire withdraw_copy": set(),
    "documents_page export_conclusions explanation_page get_file get_page_image get_words "
    "intake_page duplicate_page "
    "queue_page ledger_page get_checkpoint get_token front_page sign_out": EVERYONE,
}


def routes(document_id):
    for area in (documents, explanation, review, intake, duplicates, ledger, packs, sign_in):
        for route in area.router.routes:
            if route.path not in ("/", SIGN_ON, CALLBACK):
                (method,) = route.methods
                yield route.name, method, route.path.format(document_id=document_id, number=1)


def is_signed_in(visitor):
    return visitor.get("/console/ledger").url.path != "/"


def test_every_route_needs_a_session_and_a_key_is_none(visitor):
    visitor.cookies.clear()
    headers = {"Accept": "*/*", "Authorization": f"Bearer {visitor.key.key}"}
    for _, method, path in [*routes("doc_0"), (None, "GET", "/console/static/other.js")]:
        assert visitor.request(method, path, headers=headers).status_code == 401, path


def test_every_route_admits_only_its_roles(visitor):
    listed = {name: roles for names, roles in ALLOWED.items() for name in names.split()}
    admitted = {name: set() for name in listed}
    document_id = visitor.harness.extract()
    for role in EVERYONE:
        visitor.sign_in(role)
        for name, method, path in routes(document_id):
            status = visitor.request(method, path, headers={"X-CSRF-Token": visitor.csrf})
            assert status.status_code < 500, name
            if status.status_code != 403:
                admitted[name].add(role)
    assert admitted == {name: roles | {"admin"} for name, roles in listed.items()}


def test_every_post_needs_the_token_and_our_own_page(visitor):
    paths = visitor.app._console.openapi()["paths"]
    posts = [re.sub("{.*?}", "1", path) for path, methods in paths.items() if "post" in methods]
    assert {"/", "/console/editor", "/console/workspaces"} < set(posts)
    elsewhere = {"Sec-Fetch-Site": "same-site", "X-CSRF-Token": visitor.csrf}
    for path in posts:
        for given in ({}, {"data": {"csrf": "wröng"}}, {"headers": elsewhere}):
            assert "came from another site" in visitor.post(path, **given).text, path
    assert visitor.submit("/console/documents?extractor=bill").status_code == 403
    visitor.cookies.clear()
    assert visitor.post("/", data={"key": visitor.key.key, "csrf": ""}).status_code == 403


def test_the_cookie_is_not_the_key_and_opens_no_api(visitor):
    visitor.cookies.clear()
    form = {"key": visitor.key.key, "csrf": token(visitor.get("/"))}
    cookie = visitor.post("/", data=form, follow_redirects=False).headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and visitor.key.key not in cookie
    assert is_signed_in(visitor)
    assert visitor.get("/v1/documents").status_code == 401
    bearer = {"Authorization": f"Bearer {visitor.cookies[COOKIE]}"}
    assert visitor.get("/v1/documents", headers=bearer).status_code == 401
    assert (
        "Secure" in visitor.get("https://testserver/", headers={"Cookie": ""}).headers["Set-Cookie"]
    )


@pytest.mark.parametrize("ending", ["sign-out", "revocation", "time"])
def test_a_session_ends(visitor, monkeypatch, ending):
    kept, harness = visitor.cookies[COOKIE], visitor.harness
    assert is_signed_in(visitor)
    if ending == "sign-out":
        visitor.submit("/console/sign-out")
    elif ending == "revocation":
        revoke_key(harness.ledger, visitor.key.key_id, actor=harness.actor)
    else:
        later = time.time() + harness.service.settings.session_hours * 3600
        monkeypatch.setattr(time, "time", lambda: later)
    visitor.cookies = {COOKIE: kept}
    assert not is_signed_in(visitor)


def test_signing_in_leads_on_only_within_the_console(harness):
    with Visitor(harness) as visitor:
        wrong = visitor.post("/", data={"key": "onr_0", "csrf": token(visitor.get("/"))})
        assert "unknown here" in wrong.text and not is_signed_in(visitor)
        assert visitor.sign_in("auditor", next="/console/ledger").url.path == "/console/ledger"
        assert visitor.sign_in("auditor", next="//other/").url.path == "/console/documents"


def test_nothing_is_cached_or_inline_and_a_file_is_never_a_page(visitor):
    html = b"<html><body><script>alert(1)</script><p>Total &lt;b&gt;9.00</p></body></html>"
    job = send_file(visitor.harness, html, file_name='"><img src=x>.html')
    for name, method, path in routes(job.document_id):
        if method == "GET":
            response = visitor.get(path)
            assert response.headers["Cache-Control"] == "no-store"
            assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")
            if name == "get_file":
                assert response.headers["Content-Type"] == "application/octet-stream"
                assert response.headers["Content-Disposition"].startswith("attachment")
            elif response.headers["Content-Type"].startswith("text/html"):
                assert not re.search(r"<b>|<img src=x|<script>|<style| style=", response.text)


def test_only_auditors_see_what_is_withdrawn_even_in_the_past(visitor):
    harness = visitor.harness
    document_id, then = harness.extract(), harness.head
    retention.withdraw(harness.ledger, document_id, "Wrong file.", actor=harness.actor)
    path = f"/console/documents/{document_id}"
    assert "is withdrawn" in visitor.get(path).text
    visitor.sign_in("reviewer")
    for rest in ("", f"?as_of={then}", "/file", "/pages/1", "/review"):
        assert visitor.get(path + rest).status_code == 410
    assert visitor.get("/console/documents?state=any").status_code == 403


def test_a_misspelt_parameter_is_refused_and_not_answered_with_the_present(visitor):
    path = f"/console/documents/{visitor.harness.extract()}"
    for address in (f"{path}?asof=3", "/console/export?stauts=failed"):
        page = visitor.get(address)
        assert page.status_code == 422 and "There is no parameter" in page.text
