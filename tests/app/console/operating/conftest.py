"""Each module shares one browser, one ledger and one server, which is under a path prefix."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.app.console.browser import chromium, run_model_in_thread, serving
from tests.harness import open_harness

PREFIX = "/books"
PATIENCE_MS = 30_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def harness(tmp_path_factory, tiny):
    with open_harness(tmp_path_factory.mktemp("operating") / "home", tiny) as opened:
        opened.service.settings = opened.service.settings.model_copy(update={"path_prefix": PREFIX})
        yield opened


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def tab(browser, harness):
    with serving(run_model_in_thread(harness)) as address:
        home = f"{address}{PREFIX}/"
        with browser.new_context(base_url=home) as tabs:
            tabs.set_default_timeout(PATIENCE_MS)
            tab = tabs.new_page()
            tab.faults, tab.dialogs, tab.may_leave = [], [], True
            note = tab.faults.append
            tab.on("pageerror", lambda error: note(error))
            tab.on("console", lambda m: "Content Security Policy" in m.text and note(m.text))
            tab.on("request", lambda r: r.url.startswith((home, "data:")) or note(r.url))
            tab.on("dialog", lambda dialog: _answer(tab, dialog))
            yield tab


def _answer(tab, dialog):
    tab.dialogs.append(dialog.type)
    (dialog.accept if tab.may_leave else dialog.dismiss)()


@pytest.fixture
def page(tab):
    """A test fails on a script's error, a breach of the policy or a request outside the prefix."""
    yield tab
    faults, tab.faults[:], tab.may_leave = [*tab.faults], [], True
    assert faults == []


def text_file(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


def tab_to(page, locator):
    """Reaches a control by the keyboard alone."""
    locator.wait_for()
    for _ in range(80):
        if locator.evaluate("it => it === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab does not reach {locator}")


def press(page, name, role="button"):
    """Follows a link or sends a form by the keyboard, and waits for the next page."""
    tab_to(page, page.get_by_role(role, name=name, exact=True))
    with page.expect_navigation():
        page.keyboard.press("Enter")


def assert_accessible(page, scheme="light"):
    """Checks the page as it stands on a phone."""
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 375, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    found = Axe().run(page)
    assert found.violations_count == 0, found.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.set_viewport_size({"width": 1280, "height": 800})
