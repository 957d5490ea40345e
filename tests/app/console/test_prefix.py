import html
import re

import pytest
from fastapi.testclient import TestClient

from app.records.catalog.principals import create_key
from app.settings import Settings
from tests.app.console.conftest import UNDATED, Visitor, an_order, token
from tests.harness import TEXT

PREFIX = "/tools/onrecord"
ADDRESS = re.compile(r'\s([\w-]+)="(/[^"]*)"')


@pytest.fixture
def visitor(harness):
    service = harness.service
    service.settings = service.settings.model_copy(update={"path_prefix": PREFIX})
    with Visitor(harness) as opened:
        opened.key = create_key(harness.ledger, "admin", None, actor=harness.actor).key
        yield opened


def enter(visitor, path):
    form = visitor.get(path)
    assert form.url.path == f"{PREFIX}/"
    given = {"key": visitor.key, "csrf": token(form), "next": form.url.params["next"]}
    return visitor.post(f"{PREFIX}/", data=given)


def test_signing_in_and_out_stays_under_the_prefix_and_so_do_the_cookies(visitor):
    page = enter(visitor, f"{PREFIX}/console/review")
    assert (page.status_code, page.url.path) == (200, f"{PREFIX}/console/review")
    assert {cookie.path for cookie in visitor.cookies.jar} == {PREFIX}
    assert visitor.get(PREFIX).url.path == f"{PREFIX}/console/documents"

    left = visitor.post(f"{PREFIX}/console/sign-out", data={"csrf": token(page)})
    assert left.url.path == f"{PREFIX}/"
    assert "onrecord_session" not in visitor.cookies


@pytest.mark.parametrize("kept", [PREFIX, ""])
def test_the_api_answers_whether_or_not_the_proxy_strips_the_prefix(visitor, kept):
    client = TestClient(visitor.app, headers={"Authorization": f"Bearer {visitor.key}"})
    sent = client.post(f"{kept}/v1/documents?extractor=bill", files={"file": ("a.txt", TEXT)})
    assert sent.headers["location"] == f"{PREFIX}/v1/documents/{sent.json()['document_id']}"
    assert client.get(f"{kept}/healthz").status_code == 200
    assert client.get(f"{kept}/openapi.json").json()["servers"] == [{"url": PREFIX}]
    assert not ADDRESS.search(client.get(f"{kept}/docs").text)


def test_no_page_points_outside_the_prefix(visitor, harness):
    harness.extract(answer=UNDATED), an_order(harness)
    pages, seen, outside = [enter(visitor, f"{PREFIX}/console/documents")], set(), set()
    for page in pages:
        for attribute, address in ADDRESS.findall(page.text):
            shape = re.sub(r"doc_\w+|\?.*", "", address)
            if attribute not in ("value", "data-key") and not address.startswith(f"{PREFIX}/"):
                outside.add(address)
            elif attribute == "href" and shape not in seen:
                seen.add(shape)
                found = visitor.get(html.unescape(address))
                assert found.status_code == 200, address
                pages += [found] * found.headers["content-type"].startswith("text/html")
    assert outside == set()
    assert len(pages) > 6


def test_a_prefix_is_a_plain_path_that_no_route_begins_with():
    assert Settings(path_prefix="tools/onrecord/").path_prefix == PREFIX
    assert Settings(path_prefix="/").path_prefix == ""
    for unusable in ("https://example.com/x", "/a b", "/a/../b", "/a;b", "/docs", "/v1/x"):
        with pytest.raises(ValueError, match="path_prefix"):
            Settings(path_prefix=unusable)
