"""The pages off the main path: on a phone, by the keyboard, and under the path prefix."""

import pytest
from playwright.sync_api import expect

from app.records.catalog.principals import create_key
from tests.app.console.browser import sign_in
from tests.app.console.operating.conftest import assert_accessible, press, tab_to
from tests.harness import ANSWER, BILL, TEXT

MARKUP = '"><i class=mine>x</i>'


@pytest.fixture(scope="module", autouse=True)
def signed_in(tab, harness):
    sign_in(tab, harness, "admin", "console/documents")


def test_a_reading_and_a_conflict_in_review(page, harness):
    document_id = harness.extract()
    page.goto(f"console/documents/{document_id}/review")
    total = page.get_by_label("total", exact=True)
    tab_to(page, total)
    with page.expect_response("**/review/reading*") as reading:
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.type("8")
    assert reading.value.ok
    harness.correct(document_id, total="7.00")
    tab_to(page, page.get_by_label("Reason", exact=True))
    page.keyboard.type("Misread.")
    with page.expect_navigation() as answer:
        page.keyboard.press("Enter")
    assert answer.value.status == 409
    assert_accessible(page)


def test_the_verdicts_and_the_choice_of_a_kind(page, harness):
    path = f"console/documents/{harness.extract()}"
    page.goto(path)
    tab_to(page, page.get_by_role("button", name="Check proof"))
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_contain_text("The proof holds")
    assert_accessible(page)
    page.goto(f"{path}/intake")
    tab_to(page, page.get_by_label("Reason for the kind"))
    assert_accessible(page)


def test_the_workspaces_and_an_error(page, harness):
    page.goto("console/workspaces")
    assert_accessible(page)
    tab_to(page, page.get_by_label("Another workspace’s API key"))
    page.keyboard.type(create_key(harness.ledger, "admin", None, actor=harness.actor).key)
    press(page, "Add and switch")
    expect(page.get_by_role("heading", name="Documents", exact=True)).to_be_attached()
    assert page.goto("console/documents/doc_none").status == 404
    assert_accessible(page)
    press(page, "Go to Documents", "link")


def test_what_people_wrote_stays_text(page, harness):
    for description in (MARKUP, f"{MARKUP} again"):
        harness.register(f"{BILL.replace('bill', 'marked')}description: '{description}'\n")
    answer = ANSWER | {"shop": MARKUP}
    document_id = harness.extract(f"{MARKUP}\n{TEXT}", answer, extractor="marked", file_name=MARKUP)
    for path in (
        "extractors/marked",
        "extractors/marked/versions?compare=1",
        "editor?extractor=marked",
        f"documents?text={MARKUP}&low={MARKUP}",
        f"documents/{document_id}/intake",
        f"documents/{document_id}/review",
    ):
        page.goto(f"console/{path}")
        assert "class=mine" in page.content() and not page.locator("i.mine").count(), path
