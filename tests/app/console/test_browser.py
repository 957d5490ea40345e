import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from app.audit.verify.bundle import open_bundle
from tests.app.console.browser import chromium, run_model_in_thread, select, serving, sign_in
from tests.app.console.conftest import UNDATED, an_order, rows, send_file
from tests.app.reading.samples import HEIGHT, WIDTH, column, pdf
from tests.harness import ANSWER, BILL, TEXT

PATIENCE_MS = 30_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    """No longer than the module, because its event loop would get in the way of other tests."""
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(browser, harness):
    """Any test fails on a script's error, a breach of the policy or a request to another host."""
    faults = []
    with (
        serving(run_model_in_thread(harness)) as address,
        browser.new_context(base_url=address) as tabs,
    ):
        tabs.set_default_timeout(PATIENCE_MS)
        page = tabs.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith((address, "data:")) or faults.append(r.url))
        yield page
    assert faults == []


def at(document_id, rest=""):
    return f"/console/documents/{document_id}{rest}"


def field(page, name):
    return page.locator("#fields").get_by_role("button", name=name)


def box(page, path):
    return page.get_by_label(path, exact=True)


def test_a_field_lights_its_evidence_even_after_characters_that_take_two_units(page, harness):
    text = f"🧾🧾 𝒜 <script>alert(1)</script> {{{{ 7*7 }}}}\n{TEXT}"
    job = harness.send(text)
    sign_in(page, harness, "auditor", at(job.document_id))
    with page.expect_navigation():  # A pending page loads again by itself.
        harness.run(job)
    assert page.locator(".text").text_content() == text
    expect(page.locator("mark.likeliest")).to_have_text("Quince Cafe")
    page.keyboard.press("j")
    expect(page.locator("mark.likeliest")).to_have_text("14 Mar 2023")
    field(page, "total").click()
    expect(page.locator("mark.likeliest")).to_have_text("9.00")
    expect(page.get_by_text("total is 9.00, because")).to_be_visible()


def test_the_model_calls_show_the_stored_output_its_near_ties_and_the_prompt(page, harness):
    document_id = harness.extract(answer=None)
    (call,) = harness.explain(document_id).extractions[0].calls
    ties = [step for step in call.steps if step.runner_up and step.margin < 1]
    sign_in(page, harness, "auditor", at(document_id))
    assert page.locator(".output").text_content() == call.raw_output
    expect(page.locator(".output mark")).to_have_count(len(ties))
    page.locator(".output mark").first.hover()
    expect(page.locator(".tip")).to_contain_text(f"by {ties[0].margin:.2f} logits")
    page.get_by_text("exactly as sent").click()
    assert "".join(page.locator("details[open] .turns .code").all_text_contents()) == call.prompt


def test_a_correction_is_made_from_the_keyboard_and_the_page_goes_back_to_before_it(page, harness):
    document_id = harness.extract()
    sign_in(page, harness, "reviewer", at(document_id))
    with page.expect_navigation():
        page.keyboard.press("e")
    for key in "jje":
        page.keyboard.press(key)
    expect(box(page, "total")).to_be_focused()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("50.00\nThe deposit is the total.\n")
    expect(field(page, "total")).to_contain_text("50.00")
    assert harness.values(document_id)["total"] == "50.00"

    page.get_by_label("Timeline").get_by_role("link", name="Extracted").click()
    expect(page.locator("#past")).to_contain_text("This is the past")
    expect(field(page, "total")).to_contain_text("9.00")
    expect(page.locator("#history")).not_to_contain_text("The deposit")
    expect(page.get_by_role("link", name="Correct or approve")).to_have_count(0)
    page.wait_for_load_state()
    page.keyboard.press("]")
    expect(page.locator("#history")).to_contain_text("9.00 → 50.00")


def test_the_queue_takes_selected_text_as_a_value_and_moves_on(page, harness):
    first, second = (harness.extract(f"{TEXT}No. {n}", UNDATED) for n in "12")
    sign_in(page, harness, "reviewer", "/console/review")
    expect(page.get_by_text("date is required and was not found")).to_have_count(2)
    with page.expect_navigation():
        page.keyboard.press("n")
    select(page, "14 Mar 2023")
    expect(page.get_by_role("button", name="Use as date")).to_be_visible()
    page.keyboard.press("u")
    with page.expect_navigation():
        page.keyboard.type("\nOn the second line.\n")
    assert harness.values(first)["date"] == "2023-03-14"

    assert second in page.url
    page.keyboard.press("a")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    assert harness.conclusion(second).approved


def test_evidence_on_a_late_page_comes_into_view_and_a_dragged_box_gives_a_value(page, harness):
    pages = [[(50, 100, "Terms")]] * 7 + [column(50, 600, *TEXT.splitlines())]
    document_id = harness.run(send_file(harness, pdf(*pages))).document_id
    sign_in(page, harness, "reviewer", at(document_id, "/review"))
    box(page, "total").focus()
    picture = page.get_by_alt_text("Page 8.")
    expect(picture).not_to_have_js_property("naturalWidth", 0)
    expect(page.locator("rect.likeliest")).to_be_in_viewport()

    frame = picture.bounding_box()
    for x, press in ((92, page.mouse.down), (130, page.mouse.up)):
        y = frame["y"] + frame["height"] * 623 / HEIGHT
        page.mouse.move(frame["x"] + frame["width"] * x / WIDTH, y)
        press()
    page.get_by_role("button", name="Use as total").click()
    expect(box(page, "total")).to_have_value("50.00")
    page.get_by_role("button", name="Zoom").click()
    assert picture.bounding_box()["width"] == pytest.approx(2 * frame["width"], abs=2)
    expect(page.locator(".placed.likeliest")).to_be_in_viewport()


def test_a_selected_number_is_read_as_its_document_means_it(page, harness):
    sign_in(page, harness, "reviewer", at(harness.extract(f"{TEXT}Summe 1.234"), "/review"))
    box(page, "total").click()
    page.keyboard.press("Escape")
    select(page, "1.234")
    page.get_by_role("button", name="Use as total").click()
    expect(page.get_by_text("Read as 1.234 (between 1 and 2)")).to_be_visible()
    expect(page.locator("[data-cell]:invalid")).to_have_count(0)


def test_a_locked_pdf_is_shown_as_text(page, harness):
    locked = pdf(column(50, 100, *TEXT.splitlines()), encrypt="sesame")
    document_id = harness.run(send_file(harness, locked, password="sesame")).document_id
    sign_in(page, harness, "auditor", at(document_id))
    expect(page.get_by_text("The pages cannot be drawn")).to_be_visible()
    expect(page.locator("mark.likeliest")).to_be_visible()


def test_rows_are_edited_removed_and_added_and_a_stale_form_loses_no_typing(page, harness):
    document_id = an_order(harness)
    sign_in(page, harness, "reviewer", at(document_id, "/review"))
    box(page, "items.1.amount").fill("4.55")
    page.get_by_label("Remove items.0").check()
    page.get_by_role("button", name="Add a row").click()
    page.keyboard.type("Jam")
    page.keyboard.press("Tab")
    page.keyboard.type("1.25")
    page.get_by_label("Reason", exact=True).fill("Against the till roll.")
    harness.correct(document_id, "Still open.", paid="no")
    page.get_by_role("button", name="Save correction").click()

    expect(page.get_by_role("alert")).to_contain_text("changed while you had it open")
    expect(page.get_by_role("alert")).to_contain_text("yes → no")
    assert rows(harness, document_id) == [("Tea", "3.00"), ("Scone", "4.50")]
    page.get_by_role("button", name="Save correction").click()
    expect(page.locator("#history")).to_contain_text("Against the till roll.")
    assert rows(harness, document_id) == [("Scone", "4.55"), ("Jam", "1.25")]
    assert harness.values(document_id)["paid"] is False


def test_an_auditor_replays_checks_and_downloads_but_cannot_write(page, harness):
    document_id = harness.extract(answer=None)
    sign_in(page, harness, "auditor", at(document_id))
    size = harness.ledger.size()
    page.get_by_role("button", name="Replay").click()
    expect(page.locator("#verdict")).to_contain_text("Replay: identical")
    page.get_by_role("button", name="Check proof").click()
    expect(page.locator("#verdict")).to_contain_text("The proof holds")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download bundle").click()
    bundle = open_bundle(download.value.path().read_bytes(), harness.service.signer.verifier_key())
    assert bundle.record.document.id == document_id

    expect(page.locator("main .actions").first.locator("a, button")).to_have_count(3)
    page.goto("/console/documents")
    expect(page.get_by_text("Drop files here")).to_have_count(0)
    page.goto(at(document_id, "/review"))
    expect(page.get_by_role("heading", name="Not allowed")).to_be_visible()
    assert harness.ledger.size() == size


def test_the_api_page_needs_no_other_host(page):
    page.goto("/docs")
    expect(page.get_by_text("Send Document", exact=True)).to_be_visible()


@pytest.mark.parametrize(("scheme", "width"), [("light", 1440), ("dark", 360)])
def test_every_page_is_accessible_and_fits_the_screen(page, harness, scheme, width):
    document_id, order = harness.extract(answer=UNDATED), an_order(harness)
    then = harness.head
    harness.reextract(document_id, ANSWER | {"date": None, "total": "50.00"})
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 900})

    def check(path):
        page.goto(path)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        found = Axe().run(page)
        assert found.violations_count == 0, found.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path

    check("/")
    sign_in(page, harness, "admin")
    for name in ("documents", "review", "ledger", "ledger/impact?extractor=bill@1"):
        check(f"/console/{name}")
    for path in (at(document_id), at(order, f"?as_of={then}"), at(order, "/review")):
        check(path)


def test_typing_outlives_the_session(page, harness):
    document_id = harness.extract()
    sign_in(page, harness, "reviewer", at(document_id, "/review"))
    box(page, "total").fill("50.00")
    page.get_by_label("Reason", exact=True).fill("The deposit.")
    page.context.clear_cookies()
    page.get_by_role("button", name="Save correction").click()
    expect(page.get_by_role("alert")).to_contain_text("Your session has ended")
    sign_in(page.context.new_page(), harness, "reviewer")
    page.get_by_role("button", name="Save correction").click()
    expect(page.locator("#history")).to_contain_text("The deposit.")
    assert harness.values(document_id)["total"] == "50.00"


def test_a_held_enter_signs_nothing_and_an_offer_settles_an_unclear_number(page, harness):
    harness.register(BILL.replace("locale: en_GB\n", ""))
    document_id = harness.extract(
        "Quince Cafe\n14 Mar 2023\nSumme 1.234", ANSWER | {"total": "1.234"}
    )
    sign_in(page, harness, "reviewer", at(document_id, "/review"))
    box(page, "total").focus()
    page.keyboard.down("Enter")
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    page.keyboard.press("Escape")
    page.locator("#viewer mark.likeliest").select_text()
    page.get_by_role("button", name="Use as total").click()
    expect(page.locator("[data-cell]:invalid")).to_have_count(1)
    page.get_by_role("button", name="1234 a reading of").click()
    expect(page.locator("[data-cell]:invalid")).to_have_count(0)
    assert not harness.conclusion(document_id).approved
