"""The Documents page's search, in a browser."""
# ruff: noqa: F811

import csv

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from app.records.documents import retention
from tests.app.console.browser import sign_in
from tests.app.console.conftest import UNDATED
from tests.app.console.operating.conftest import tab_to
from tests.app.console.test_browser import browser, page  # noqa: F401
from tests.harness import ANSWER

PHONE = {"width": 375, "height": 667}
CAFE = "Café Müller\n2 Apr 2023\nTotal £154.80\n"


def assert_accessible(page):
    found = Axe().run(page)
    assert found.violations_count == 0, found.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_a_phone_finds_by_keyboard_alone_and_shows_the_results_at_once(page, harness):
    harness.extract(file_name="tea.txt")
    answer = ANSWER | {"shop": "Café Müller", "date": "2 Apr 2023", "total": "154.80"}
    harness.extract(CAFE, answer, file_name="lunch.txt")
    page.set_viewport_size(PHONE)
    sign_in(page, harness, "admin")
    links, keys = page.locator("#results .lead a"), page.keyboard
    expect(page.get_by_role("row", name="lunch.txt")).to_contain_text("154.80 GBP")

    def search(*presses):
        with page.expect_navigation():
            for each in presses:
                keys.press(each) if each in ("Tab", "Enter", "/") else keys.type(each)

    search("/", "154.80 GBP", "Enter")
    expect(links).to_have_text(["lunch.txt"])
    expect(links).to_be_in_viewport(ratio=1)

    page.goto("/console/documents")
    keys.press("/")
    for key in ("Tab", "Tab", "Enter"):
        keys.press(key)
    tab_to(page, page.locator("#search [name=field]"))
    assert_accessible(page)
    search("total", "Tab", "Tab", "5", "Tab", "100", "Enter")
    expect(links).to_have_text(["tea.txt"])
    expect(links).to_be_in_viewport(ratio=1)
    assert_accessible(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    with download.value.path().open(encoding="utf-8-sig") as file:
        assert [row["file_name"] for row in csv.DictReader(file)] == ["tea.txt"]

    page.get_by_role("link", name="total at most 100").press("Enter")
    expect(links).to_have_text(["lunch.txt", "tea.txt"])


def test_a_bad_filter_gets_a_message_at_its_box_and_keeps_what_was_typed(page, harness):
    harness.extract()
    sign_in(page, harness, "writer")
    page.get_by_label("Search documents").fill("quince")
    page.get_by_text("Filters", exact=True).click()
    page.locator("#search").get_by_label("Field").select_option("total")
    page.get_by_label("At least").fill("1,250")
    page.get_by_label("At least").press("Enter")
    expect(page.get_by_label("At least")).to_be_focused()
    expect(page.get_by_label("At least")).to_have_value("1,250")
    expect(page.locator("#low-fault")).to_contain_text("like 1234.50")
    expect(page.get_by_label("Search documents")).to_have_value("quince")
    expect(page.get_by_role("table")).to_have_count(0)
    assert_accessible(page)


@pytest.mark.parametrize(
    ("query", "box"),
    [
        ("equals=9", "field"),
        ("field=shop&low=1", "field"),
        ("field=total&low=9&high=1", "high"),
        ("since=soon", "since"),
        ("since=2031-02-01&until=2031-01-01", "until"),
        ("status=lost", "status"),
        ("metadata=batch", "metadata"),
        ("text=" + "+".join(map(str, range(51))), "text"),
    ],
    ids=lambda value: value[:20],
)
def test_no_filter_leads_to_an_error_page(visitor, query, box):
    shown = visitor.get(f"/console/documents?{query}")
    assert shown.status_code == 422
    assert shown.text.count('class="fault"') == 1 and f'id="{box}-fault"' in shown.text


def test_what_needs_review_leaves_out_withdrawn_and_erased_documents(page, harness):
    _, withdrawn, erased = (harness.extract(answer=UNDATED) for _ in range(3))
    retention.withdraw(harness.ledger, withdrawn, "Wrong file.", actor=harness.actor)
    harness.erase(erased)
    sign_in(page, harness, "admin", "/console/ledger")
    expect(page.locator("#waiting")).to_have_text("1 waiting")
    expect(page.locator(".figures")).to_contain_text("1 needs review")
