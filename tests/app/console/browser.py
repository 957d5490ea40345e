"""A real server in a thread, and Chromium to look at it."""

import os
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import uvicorn
from playwright.sync_api import sync_playwright

from app.records.catalog.principals import create_key
from app.site import Site

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@contextmanager
def chromium():
    if (path := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("put chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


@contextmanager
def serving(harness, *, with_engine=False, port=0):
    site = Site(harness.service, with_engine=with_engine)
    server = uvicorn.Server(uvicorn.Config(site, log_config=None, timeout_graceful_shutdown=5))
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def run_model_in_thread(harness):
    """Playwright keeps an event loop running in this thread, so the model runs in another."""
    run = harness.run

    def in_a_thread(*arguments):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(run, *arguments).result()

    harness.run = in_a_thread
    return harness


def select(page, words):
    """Selects their first occurrence in the document's text."""
    script = "(text, words) => (getSelection().collapse(text, 0), window.find(words))"
    assert page.locator(".text").first.evaluate(script, words)


def sign_in(page, harness, role, path="/console/documents", name="Accounts"):
    page.goto(path)
    page.get_by_label("API key").fill(
        create_key(harness.ledger, role, name, actor=harness.actor).key
    )
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name="Sign out").wait_for()
    page.wait_for_load_state()
