"""Review in a browser. The tests share one server, one ledger and one tab, to keep them quick."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from app.state.record import load_document
from tests.app.console.browser import chromium, run_model_in_thread, select, serving, sign_in
from tests.app.console.conftest import UNDATED, an_order, rows, send_file
from tests.app.reading.samples import HEIGHT, WIDTH, column, pdf
from tests.app.records.documents.samples import (
    DOLLARS,
    GERMAN,
    LINES,
    a_doubtful_list,
    in_dollars,
    in_german,
)
from tests.app.records.intake.conftest import Inbox
from tests.harness import ANSWER, BILL, TEXT, open_harness, reasons

PATIENCE_MS = 30_000
expect.set_options(timeout=PATIENCE_MS)
KEYED = BILL.replace("bill", "keyed") + "key: [shop, date]\n"
# No confidence reaches this, so every field is in doubt.
STRICT = BILL.replace("bill", "strict").replace("review_below: 0", "review_below: 1")


@pytest.fixture(scope="module")
def harness(tmp_path_factory, tiny):
    with open_harness(tmp_path_factory.mktemp("review") / "home", tiny) as opened:
        for source in (KEYED, STRICT, GERMAN, DOLLARS, LINES):
            opened.register(source.replace("precedents: 1", "precedents: 0"))
        yield run_model_in_thread(opened)


@pytest.fixture(scope="module")
def tab(harness):
    with chromium() as browser, serving(harness) as address:
        page = browser.new_page(base_url=address)
        page.set_default_timeout(PATIENCE_MS)
        page.faults = faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m.text))
        page.on("dialog", lambda dialog: dialog.accept())
        sign_in(page, harness, "admin", name="Accounts")
        yield page
        page.close()


@pytest.fixture
def page(tab):
    yield tab
    assert tab.faults == []


def at(document_id, rest=""):
    return f"/console/documents/{document_id}{rest}"


def box(page, path):
    return page.get_by_label(path, exact=True)


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def save(page, reason="Against the paper."):
    box(page, "Reason").fill(reason)
    press(page, "Enter")


def test_stray_typing_approves_nothing_and_an_approval_can_be_revoked(page, harness):
    document_id = harness.extract(answer=UNDATED)
    page.goto(at(document_id, "/review"))
    page.keyboard.type("a cafe\n")
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    page.keyboard.press("a")
    expect(page.get_by_role("dialog")).to_contain_text("date is required and was not found")
    assert not harness.conclusion(document_id).approved
    press(page, "Control+Enter")
    assert harness.conclusion(document_id).approved

    page.get_by_role("button", name="Revoke approval").press("Enter")
    page.keyboard.press("Shift+Tab")
    page.keyboard.type("The wrong one.")
    press(page, "Enter")
    expect(page.locator("#history")).to_contain_text("Approval revoked by Accounts")
    assert reasons(harness.conclusion(document_id)) == [("approval_revoked", None)]


def test_one_key_picks_a_candidate_with_its_place_and_the_page_says_who_decided(page, harness):
    document_id = harness.extract(answer=None, extractor="strict")
    second = harness.conclusion(document_id).fields["total"].ranking[1]
    page.goto(at(document_id, "/review"))
    page.keyboard.type("jjj2")
    expect(box(page, "total")).to_have_value(second.value)
    expect(page.locator("mark.likeliest")).to_have_text(TEXT[second.start : second.end])
    press(page, "Control+Enter")
    total = harness.conclusion(document_id).fields["total"]
    assert (total.value, total.evidence[0].start) == (second.value, second.start)
    expect(page.locator(".decider").nth(0)).to_contain_text(re.compile("model|rule"))
    expect(page.locator(".decider").nth(2)).to_have_text("Decided by Accounts")
    expect(page.locator("#history")).to_contain_text("Chosen from the candidates.")


def test_of_two_equal_rows_a_conflict_never_removes_the_other(page, harness):
    document_id = an_order(harness)
    tea, jam = {"name": "Tea", "amount": "3.00"}, {"name": "Jam", "amount": "1.25"}
    harness.correct(document_id, items=[tea, tea, jam])
    page.goto(at(document_id, "/review"))
    page.get_by_label("Remove items.0").check()
    box(page, "items.2.amount").fill("1.35")
    harness.correct(document_id, **{"items.0": None})
    save(page)
    expect(page.locator("[name=remove]:checked")).to_have_count(0)
    expect(box(page, "items.1.amount")).to_have_value("1.35")

    lost = page.get_by_label("Remove the row “Tea, 3.00” of items.")
    harness.correct(document_id, paid="no")
    page.get_by_role("button", name="Save correction").click()
    expect(lost).to_be_focused()
    lost.check()
    save(page)  # A second conflict keeps the list.
    lost.check()
    save(page)
    assert rows(harness, document_id) == [("Tea", "3.00"), ("Jam", "1.35")]


def test_saving_again_after_a_conflict_is_no_approval(page, harness):
    document_id = harness.extract()
    page.goto(at(document_id, "/review"))
    box(page, "total").fill("50.00")
    harness.correct(document_id, total="50.00")
    save(page, "The deposit is the total.")
    expect(page.get_by_role("alert")).to_contain_text("no edit of yours left to save")
    box(page, "total").press("Enter")
    page.keyboard.press("Control+Enter")
    assert not harness.conclusion(document_id).approved
    press(page, "Control+Enter")
    assert harness.explain(document_id).history[-1].reason == "Checked against the document."


@pytest.mark.parametrize(("key", "value"), [("1", "1250"), ("2", "1.25")])
def test_a_typed_value_shows_how_it_is_read_and_an_unclear_one_is_asked(page, harness, key, value):
    document_id = in_german(harness)
    page.goto(at(document_id, "/review"))
    box(page, "date").fill("3.4.2023")
    expect(page.get_by_text("Read as 3 April 2023")).to_be_visible()
    box(page, "total").fill("1.250")
    box(page, "Reason").fill("Against the paper.")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Which is meant?")).to_be_visible()
    expect(box(page, "total")).to_be_focused()
    page.keyboard.press("Escape")
    page.keyboard.press(key)
    press(page, "Control+Enter")
    conclusion = harness.conclusion(document_id)
    assert (conclusion.values["total"], conclusion.status) == (value, "accepted")


def test_a_corrected_currency_reaches_the_amounts_and_stays(page, harness):
    document_id = in_dollars(harness)
    page.goto(at(document_id, "/review"))
    box(page, "currency").fill("CAD")
    save(page)
    expect(page.locator("#fields")).to_contain_text("9.00 CAD")
    press(page, "e")
    box(page, "total").fill("9.50")
    expect(page.get_by_text("Read as 9.50 CAD")).to_be_visible()
    save(page)
    assert harness.conclusion(document_id).fields["total"].currency == "CAD"


def test_the_selected_place_is_the_evidence(page, harness):
    text = f"🧾 Float 50.00\n{TEXT}"
    document_id = harness.extract(text)
    page.goto(at(document_id, "/review"))
    page.keyboard.type("jj")
    select(page, "50.00")
    expect(page.get_by_role("button", name="Use as total")).to_be_visible()
    page.keyboard.press("u")
    save(page)
    assert harness.conclusion(document_id).fields["total"].evidence[0].start == text.index("50.00")


def test_a_page_shows_its_text_until_it_is_drawn_and_a_dragged_place_is_kept(page, harness):
    file = pdf(column(50, 600, *TEXT.splitlines(), "Paid 50.00"))
    document_id, held = harness.run(send_file(harness, file)).document_id, []
    page.route("**/pages/1", lambda route: held.append(route), times=1)
    with page.expect_request("**/pages/1"):
        page.goto(at(document_id, "/review"), wait_until="domcontentloaded")
    expect(page.locator(".drawing")).to_be_visible()
    expect(page.locator(".drawing")).to_contain_text("Drawing page 1…Quince Cafe")
    held[0].continue_()
    expect(page.locator(".drawing")).to_be_hidden()

    box(page, "total").focus()
    frame = page.get_by_alt_text("Page 1.").bounding_box()
    for x, button in ((92, page.mouse.down), (130, page.mouse.up)):
        y = frame["y"] + frame["height"] * 623 / HEIGHT
        page.mouse.move(frame["x"] + frame["width"] * x / WIDTH, y)
        button()
    page.get_by_role("button", name="Use as total").click()
    save(page)
    assert harness.explain(document_id, field="total").answers[0].excerpt.line == 3


def test_rows_in_doubt_stand_out_until_each_is_looked_at(page, harness):
    document_id = a_doubtful_list(harness)
    page.goto(at(document_id, "/review"))
    expect(page.locator("tr.in-doubt")).to_have_count(2)
    box(page, "items.1.amount").fill("1234")
    page.get_by_label("Remove items.0").check()
    page.get_by_role("button", name="Add a row").click()
    page.keyboard.type("Cream")
    page.keyboard.press("Tab")
    page.keyboard.type("5")
    save(page)
    expect(page.locator("tr.in-doubt")).to_contain_text("Jam")
    expect(page.locator(".entry .reason")).to_contain_text("items.1.amount is '2.345'")
    page.get_by_role("button", name="Cream").click()
    expect(page.locator(".why.chosen")).to_have_text(re.compile(r"“Against the paper.”.\s*$"))


def test_a_double_click_extracts_once_and_the_corrected_answer_is_still_named(page, harness):
    document_id = harness.extract()
    harness.correct(document_id, total="8.00")
    harness.reextract(document_id, ANSWER | {"total": "50.00"})
    page.goto(at(document_id))
    expect(page.locator(".why.chosen")).to_contain_text(
        "The model's answer was: 9.00. A later reading gave: 50.00."
    )
    # A browser may drop the first of two submissions, so send one before the click.
    button = page.get_by_role("button", name="Extract again")
    button.evaluate("b => fetch(b.form.action, {method: 'POST', body: new FormData(b.form)})")
    with page.expect_navigation():
        button.click()
    assert len(load_document(harness.ledger, document_id).extractions) == 3


def test_as_of_takes_times_as_the_page_prints_them(page, harness):
    page.goto(at(harness.extract()))
    in_timeline = page.locator(".timeline time").last.inner_text()
    in_history = page.locator("#history td.quiet").first.inner_text()
    for printed in (in_timeline, in_history, f"{in_history} UTC"):
        page.get_by_label("As of", exact=True).fill(printed)
        press(page, "Enter")
        expect(page.locator("#past")).to_contain_text("after “Extracted”")
    page.get_by_label("As of", exact=True).fill("last week")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("'last week' is not a time")
    expect(page.locator("#fields")).to_contain_text("9.00")


@pytest.fixture(scope="module")
def parcel(harness):
    """The ids of a file of three pages, and of the documents in it."""
    return Inbox(harness).receive(pdf(*(column(50, 100, f"Sheet {n}") for n in "ABC")))


@pytest.fixture(scope="module")
def twins(harness):
    text, answer = TEXT.replace("Quince", "Medlar"), ANSWER | {"shop": "Medlar Cafe"}
    return [
        harness.extract(text, answer | {"total": total}, extractor="keyed", file_name=name)
        for name, total in (("first.txt", "9.00"), ("second.txt", "50.00"), ("third.txt", "9.00"))
    ]


@pytest.mark.parametrize(("scheme", "width"), [("light", 1440), ("dark", 375)])
def test_the_pages_are_accessible_and_fit_the_screen(page, harness, parcel, twins, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 900})

    def check():
        found = Axe().run(page)
        assert found.violations_count == 0, found.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url

    page.route("**/pages/*", lambda route: route.abort())
    for path in (at(parcel[0]), at(twins[1], "/duplicate")):
        page.goto(path)
        check()
    page.unroute("**/pages/*")
    page.goto(at(a_doubtful_list(harness), "/review"))
    page.keyboard.press("a")
    check()
    page.emulate_media(color_scheme="light")
    page.set_viewport_size({"width": 1280, "height": 720})


def test_a_duplicate_is_seen_beside_its_twin_and_withdrawn_or_kept(page, harness, twins):
    page.goto(at(twins[1], "/review"))
    press(page, "d")
    expect(page.get_by_role("row", name="Document")).to_contain_text("first.txt")
    expect(page.locator("tr.differs td")).to_have_text(["50.00", "9.00"])
    page.get_by_role("button", name="Not a duplicate").press("Enter")
    page.keyboard.press("Tab")
    press(page, "Enter")
    assert harness.conclusion(twins[1]).approved

    page.goto(at(twins[2], "/duplicate"))
    page.get_by_role("button", name="Withdraw this copy").press("Enter")
    page.keyboard.press("Tab")
    press(page, "Enter")
    assert load_document(harness.ledger, twins[2]).state == "withdrawn"


def test_a_file_is_split_and_a_part_given_its_kind(page, harness, parcel):
    page.route("**/pages/*", lambda route: route.abort())
    page.goto(at(parcel[0]))
    page.get_by_label("Page 2 starts").uncheck()
    page.get_by_label("Page 3 starts").check()
    page.get_by_label("Reason for the split").fill("Two letters.")
    press(page, "Enter")
    expect(page.locator("#found a")).to_have_text(["Pages 1 to 2", "Page 3"])

    page.get_by_role("link", name="Page 3").press("Enter")
    page.get_by_role("radio", name="lease").press("Space")
    page.get_by_label("Reason for the kind").fill("It lets a room.")
    press(page, "Enter")
    page.unroute("**/pages/*")
    part = load_document(harness.ledger, parcel[0]).intake.children[1]
    assert part in page.url and harness.conclusion(part).extractor == "lease"
