"""From nothing to a trained extractor, in a browser and by the keyboard."""

from playwright.sync_api import expect

from app.queue.protocol import Job
from app.records.catalog.extractors import resolve
from app.state.search import Filter, search
from tests.app.console.browser import sign_in
from tests.app.console.operating.conftest import assert_accessible, press, tab_to, text_file
from tests.app.extraction.heads.orders import order
from tests.app.records.training.orders import generated

NUM_ORDERS = 6


def type_in(page, box, text):
    tab_to(page, box)
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text)


def work(harness, answer):
    """Does a worker's job, with the answer for each order's number. Returns the documents' ids."""
    documents = list(search(harness.ledger, Filter(extractor="orders"), harness.head))
    for seed, document in enumerate(documents):
        for each in document.extractions.values():
            if each.status == "pending":
                harness.run(Job(document.id, each.id), answer(seed))
    return [document.id for document in documents]


def define(page):
    press(page, "New extractor", "link")
    type_in(page, page.get_by_label("Extractor’s name"), "bill")
    names, types = (page.locator(f".field > .boxes [name='row:{key}']") for key in ("name", "type"))
    for row, (name, type_) in enumerate([("placed", "date"), ("total", "money")]):
        type_in(page, names.nth(row), f"{name}\n")
        tab_to(page, types.nth(row))
        page.keyboard.type(type_)
    page.get_by_label("Spot checks").fill("100")
    press(page, "Save and try it")
    expect(page.get_by_role("alert")).to_contain_text("an extractor named bill already")
    assert_accessible(page)
    page.get_by_label("Extractor’s name").fill("orders")
    press(page, "Edit as YAML")
    source = page.get_by_label("The definition")
    assert "fields:\n  placed: date\n  total: money\n" in source.input_value()
    source.fill(
        source.input_value().replace("money", "{type: money, label: false}") + "review_below: 0"
    )
    press(page, "Edit as a form")
    press(page, "Save and try it")


def try_and_review(page, harness):
    files = [text_file(f"{seed}.txt", order(seed)[0]) for seed in range(NUM_ORDERS)]
    page.get_by_label("Choose files").set_input_files(files)
    page.get_by_role("button", name=f"Send {NUM_ORDERS} files as orders").press("Enter")
    expect(page.locator("#tally")).to_have_text(f"{NUM_ORDERS} on record")
    ids = work(harness, generated)
    expect(page.locator("[data-pending]")).to_have_count(0)
    expect(page.get_by_role("row", name="0.txt")).to_contain_text(generated(0)["total"])
    assert_accessible(page, "dark")
    press(page, "Review 0.txt", "link")
    assert ids[0] in page.url
    page.go_back()
    for seed, document_id in enumerate(ids):
        harness.correct(document_id, total=order(seed)[1]["total"])
        harness.approve(document_id)
    return ids


def measure_and_train(page):
    press(page, "Accuracy", "link")
    right, accepted, error, _ = page.locator(".figures .card").all()
    expect(right).to_contain_text("50%6 of 12 values")
    expect(accepted).to_contain_text("100%6 of 6 documents")
    expect(error).to_contain_text("from 6 spot checks")
    expect(error.locator(".large")).to_have_text("50%")
    total = page.get_by_role("row", name="total")
    expect(total).to_contain_text("0% (0 of 6)")
    expect(total).to_contain_text("generation")
    press(page, "Train now")
    expect(total).to_contain_text("trained head")
    expect(page.get_by_role("img", name="With 6 reviewed documents")).to_be_visible()
    assert_accessible(page)


def compare_a_candidate(page, harness):
    press(page, "Edit fields", "link")
    page.locator(".field > .boxes").nth(1).get_by_label("What it is").fill("the amount to pay")
    press(page, "Save as a candidate")
    assert resolve(harness.ledger, "orders").version == 1
    expect(page.locator(".edits ins")).to_contain_text(["description: the amount to pay"])
    press(page, "Run it on stored documents")
    expect(page.locator("[data-pending]")).to_contain_text("6 documents")
    work(
        harness,
        lambda seed: (
            generated(seed) | ({"total": order(seed)[1]["total"]} if seed else {"placed": None})
        ),
    )
    expect(page.get_by_text("It fixes 5 reviewed values, and breaks 1.")).to_be_visible()
    expect(page.get_by_role("row", name="0.txt")).to_contain_text("placed broken")
    assert_accessible(page, "dark")


def test_an_extractor_is_defined_tried_trained_compared_promoted_and_rolled_back(page, harness):
    def versions():
        current = {harness.conclusion(each).extractor_version for each in ids}
        return resolve(harness.ledger, "orders").version, current

    sign_in(page, harness, "admin", "console/extractors")
    assert_accessible(page)
    define(page)
    ids = try_and_review(page, harness)
    measure_and_train(page)
    compare_a_candidate(page, harness)
    assert versions() == (1, {1})

    type_in(page, page.get_by_label("Reason for the promotion"), "Better totals.")
    press(page, "Promote version 2")
    expect(page.get_by_role("status")).to_contain_text("6 stored conclusions changed")
    assert versions() == (2, {2})
    type_in(page, page.get_by_label("Reason for the rollback"), "It loses a date.")
    press(page, "Roll back to version 1")
    assert versions() == (1, {1})
