"""Uploads and retirement, in a browser."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from app.queue.protocol import Job
from app.queue.workers import announce
from app.records.catalog import engines
from app.state.catalog import list_engines
from app.state.search import Filter, search
from ledger.database.connections import write_transaction
from tests.app.console.browser import serving, sign_in
from tests.app.console.operating.conftest import assert_accessible, press, tab_to, text_file
from tests.app.reading.samples import column, pdf
from tests.harness import BILL, TEXT, open_harness

DOCUMENTS = "console/documents"


@pytest.fixture(scope="module", autouse=True)
def signed_in(tab, harness):
    sign_in(tab, harness, "admin", DOCUMENTS)


@pytest.fixture
def arrived(page, harness):
    """Opens the Documents page, and gives the documents that have arrived since."""
    page.goto(DOCUMENTS)
    before = harness.head
    return lambda: list(search(harness.ledger, Filter(), harness.head, before))


def choose(page, *files, extractor="bill"):
    page.get_by_label("Choose files").set_input_files(files)
    if extractor:
        page.locator("#upload").get_by_label("Extractor").select_option(extractor)


def send(page, tally):
    page.locator("#send").click()
    expect(page.locator("#stop")).to_be_hidden()
    expect(page.locator("#tally")).to_have_text(tally)


def test_arrow_keys_in_the_list_send_nothing_and_the_outcome_is_followed(page, harness, arrived):
    dragged = page.evaluate_handle("new DataTransfer()")
    dragged.evaluate("(it, text) => it.items.add(new File([text], 'cafe.txt'))", TEXT)
    page.dispatch_event("#upload", "drop", {"dataTransfer": dragged})
    tab_to(page, page.locator("#upload").get_by_label("Extractor"))
    page.keyboard.press("ArrowDown")
    expect(page.locator("#send")).to_have_text("Send 1 file as bank_statement")
    page.keyboard.press("ArrowDown")
    tab_to(page, page.get_by_role("button", name="Send 1 file as bill"))
    assert arrived() == []
    page.keyboard.press("Enter")
    row = page.get_by_role("row", name="cafe.txt")
    expect(row).to_contain_text("Pending")

    (document,) = arrived()
    assert list(document.by_extractor) == ["bill"]
    harness.run(Job(document.id, next(iter(document.extractions))))
    expect(row).to_contain_text("Accepted")
    expect(row).to_contain_text("9.00")


def test_a_remembered_extractor_is_an_offer_to_the_same_person(page, harness, arrived):
    choose(page, text_file("first.txt", TEXT), extractor="invoice")
    send(page, "1 on record")
    page.reload()
    choose(page, text_file("second.txt", TEXT), extractor=None)
    expect(page.locator("#send")).to_have_text("Send 1 file as invoice")
    page.locator("#upload").get_by_label("Extractor").select_option("auto")
    send(page, "1 on record")
    first, second = arrived()
    assert (list(first.by_extractor), second.kind_status) == (["invoice"], "pending")
    expect(page.locator("[data-pending]")).to_contain_text("2 documents")

    page.context.clear_cookies()
    sign_in(page, harness, "admin", DOCUMENTS, name="Somebody else")
    expect(page.locator("#upload").get_by_label("Extractor")).to_have_value("")


def test_leaving_with_unsent_files_asks_first(page, arrived):
    choose(page, text_file("kept.txt", TEXT))
    page.dialogs, page.may_leave = [], False
    page.get_by_role("link", name="Ledger", exact=True).click(no_wait_after=True)
    send(page, "1 on record")
    assert page.dialogs == ["beforeunload"]
    page.get_by_role("link", name="Ledger", exact=True).click()
    expect(page.get_by_role("heading", name="Ledger", exact=True)).to_be_visible()
    assert (page.dialogs, len(arrived())) == (["beforeunload"], 1)


def test_a_late_refusal_is_in_view_and_a_locked_pdf_asks_for_its_password(page, arrived):
    locked = pdf(column(50, 100, *TEXT.splitlines()), encrypt="sesame")
    choose(
        page,
        *(text_file(f"{number}.txt", TEXT) for number in range(9)),
        text_file("blank.txt", " "),
        {"name": "locked.pdf", "mimeType": "application/pdf", "buffer": locked},
    )
    send(page, "9 on record, 2 refused")
    expect(page.get_by_text("it has no text")).to_be_in_viewport(ratio=1)
    assert_accessible(page)

    page.get_by_label("Password of locked.pdf").fill("open up")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That password does not open it")).to_be_visible()
    page.get_by_label("Password of locked.pdf").fill("sesame")
    send(page, "10 on record, 1 refused")
    assert len(arrived()) == 10


def test_a_bad_locale_is_said_at_its_box_and_the_batch_goes_on_once_it_is_mended(page, arrived):
    locale = page.get_by_label("Locale")
    locale.fill("German!")
    choose(page, text_file("a.txt", TEXT), text_file("b.txt", TEXT))
    send(page, "2 not sent yet")
    expect(page.get_by_role("alert")).to_contain_text("'German!' is not a known locale")
    expect(locale).to_be_focused()
    locale.fill("de_DE")
    send(page, "2 on record")
    assert [e.request.locale for d in arrived() for e in d.extractions.values()] == ["de_DE"] * 2


def test_a_form_outlives_a_restart_and_a_session(browser, tmp_path, tiny):
    with browser.new_page() as page:
        with open_harness(tmp_path, tiny) as first, serving(first) as address:
            sign_in(page, first, "writer", f"{address}/{DOCUMENTS}")
            choose(page, text_file("a.txt", TEXT))
        send(page, "1 not sent yet")
        expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
        with open_harness(tmp_path, tiny) as second, serving(second, port=urlsplit(address).port):
            send(page, "1 on record")
            press(page, "Sign out")  # This form has only the token from before the restart.
            expect(page.get_by_role("heading", name="Sign in")).to_be_visible()

            sign_in(page, second, "writer", f"{address}/{DOCUMENTS}")
            choose(page, text_file("b.txt", TEXT))
            page.context.clear_cookies()
            send(page, "1 not sent yet")
            with page.expect_popup() as other:
                page.get_by_role("link", name="Sign in again").click()
            sign_in(other.value, second, "writer", address)
            send(page, "1 on record")


def retire(page):
    page.get_by_label("Reason for retiring it").fill("Misreads totals.")
    for box in page.locator("main").get_by_role("checkbox").all():
        box.check()
    press(page, "Retire")


def test_retiring_a_version_says_that_its_pending_work_fails_as_it_does(page, harness):
    for length in ("31", "32"):
        harness.register(BILL.replace("bill", "slip").replace("30", length))
    job = harness.send(extractor="slip")
    page.goto("console/ledger/impact?extractor=slip@2")
    expect(page.locator("#consequences")).to_contain_text("1 pending extraction will fail")
    expect(page.locator("#consequences")).to_contain_text("will be extracted with slip@1")
    retire(page)
    assert harness.conclusion(harness.run(job).document_id).status == "failed"

    page.goto("console/ledger/impact?extractor=slip@1")
    expect(page.locator("#consequences")).to_contain_text("This stops all extraction with slip")


def test_retiring_the_only_running_model_warns_and_needs_a_second_consent(page, harness):
    info = harness.service.engine.info
    engines.register(harness.ledger, info)
    spare = info.model.model_copy(update={"name": "spare", "weights_sha256": "ab" * 32})
    engines.register(harness.ledger, info.model_copy(update={"model": spare}))
    with write_transaction(harness.ledger.database) as connection:
        announce(connection, "a worker", [info.model.name])
    page.goto(f"console/ledger/impact?model={spare.weights}")
    expect(page.locator("#consequences")).to_contain_text(f"goes on with {info.model.name}")

    page.goto(f"console/ledger/impact?model={info.model.weights}")
    expect(page.locator("#consequences")).to_contain_text("This stops all extraction.")
    assert_accessible(page, "dark")
    # As if the page had been drawn while another model still ran.
    page.get_by_label("Stop all extraction").evaluate("box => box.closest('label').remove()")
    retire(page)
    assert not any(each.retired for each in list_engines(harness.ledger))
    retire(page)
    expect(page.get_by_text("Retired on")).to_be_visible()
    expect(page.locator("#consequences")).to_contain_text("Nothing will be extracted until")
