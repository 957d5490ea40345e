"""The Ledger page: verification, the warning after a failure, attesters and packs."""
# ruff: noqa: F811

import threading
from datetime import UTC, datetime

from playwright.sync_api import expect

from app.audit.pack.reader import verify_pack
from app.audit.verify import runs
from app.audit.verify.links import NOTHING_KEPT
from app.http import verification
from app.settings import Settings
from app.witness.configured import read_attesters
from ledger.attest import store
from ledger.verify import verifier
from onrecord.proofs.policy import NO_POLICY
from tests.app.console.browser import sign_in
from tests.app.console.test_browser import browser, page  # noqa: F401
from tests.app.console.test_search_page import PHONE, assert_accessible
from tests.app.witness.peers import own_witness
from tests.ledger.facts import drop_triggers, pad, rows, run


def alter_event(ledger, position):
    """Returns a function that puts it back."""
    drop_triggers(ledger)
    [(original,)] = rows(ledger, f"SELECT envelope FROM events WHERE position = {position}")
    update = f"UPDATE events SET envelope = :raw WHERE position = {position}"
    run(ledger, update, raw=bytes(original)[:-9])
    return lambda: run(ledger, update, raw=bytes(original))


def test_verifying_shows_its_progress_and_then_its_verdict(page, harness, monkeypatch):
    harness.extract()
    may_go_on, verify_range = threading.Event(), verifier.verify_range

    def held_up(ledger, last, *rest):
        assert last.size == 0 or may_go_on.wait(60)
        return verify_range(ledger, last, *rest)

    monkeypatch.setattr(verifier, "verify_range", held_up)
    monkeypatch.setattr(verifier, "BATCH_EVENTS", 4)
    monkeypatch.setattr(runs, "REPORT_SECONDS", 0)
    monkeypatch.setattr(verification, "LOOK_SECONDS", 600)
    page.set_viewport_size(PHONE)
    sign_in(page, harness, "auditor", "/console/ledger")
    expect(page.get_by_role("heading", name="Not verified yet")).to_be_visible()
    try:
        page.get_by_role("button", name="Verify now").press("Enter")
        expect(page.get_by_role("progressbar")).to_have_attribute("value", "4")
        assert runs.begin(harness.ledger) is None
    finally:
        may_go_on.set()
    expect(page.get_by_role("heading", name="Intact on")).to_be_visible()
    expect(page.get_by_role("progressbar")).to_have_count(0)
    assert_accessible(page)


def test_every_page_warns_from_a_failure_until_a_verification_passes(page, harness):
    document_id, other = harness.extract(), harness.extract()
    sign_in(page, harness, "admin", "/console/ledger")
    position = harness.ledger.about(other)[-1].position
    mend, warning = alter_event(harness.ledger, position), page.locator("#alarm")
    page.get_by_role("button", name="Verify now").click()
    expect(warning).to_contain_text("failed verification")
    expect(page.locator("#integrity")).to_contain_text(f"vent {position}")
    assert_accessible(page)
    for path in ("documents", f"documents/{document_id}", "review", "documents/doc_none"):
        page.goto(f"/console/{path}")
        expect(warning).to_be_visible()

    mend()
    page.get_by_role("link", name="See what was found").click()
    page.get_by_role("button", name="Verify now").click()
    expect(page.locator("#integrity")).to_contain_text("An earlier verification failed")
    expect(warning).to_be_hidden()


def test_a_witness_shows_as_up_to_date_behind_failing_or_no_longer_asked(page, harness, tmp_path):
    signer, row = harness.service.signer, page.get_by_role("row", name="audit.example/w")
    page.set_viewport_size(PHONE)
    sign_in(page, harness, "reviewer", "/console/ledger")
    expect(page.get_by_text("Nobody outside vouches")).to_be_visible()

    def shows(*texts):
        page.reload()
        for text in texts:
            expect(row).to_contain_text(text)

    with own_witness(tmp_path / "w.db", signer.verifier_key()) as peer:
        [witness] = signer.attesters = read_attesters(Settings(witnesses=peer.setting))
        signer.attest_now()
    shows("Up to date", f"{harness.ledger.size()} events, on")
    pad(harness.ledger, 2)
    shows("Behind", "2 to go")
    store.save(harness.ledger, witness.id, "It said <b>no</b>.", datetime.now(UTC))
    shows("Failing", "It said <b>no</b>.")
    assert_accessible(page)
    signer.attesters = ()
    shows("No longer asked")


def test_a_pack_is_made_from_the_ledger_page(page, harness):
    harness.extract()
    page.set_viewport_size(PHONE)
    sign_in(page, harness, "auditor", "/console/ledger")
    page.get_by_role("link", name="Make a pack").press("Enter")
    page.get_by_label("First day").fill("2001-01-01")
    page.get_by_label("Last day").fill("2000-01-01")
    page.get_by_label("A checkpoint").fill(harness.service.signer.checkpoint().strip())
    page.get_by_label("Seed").fill("medlar")
    page.get_by_label("Seed").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("before it starts")
    assert_accessible(page)

    page.get_by_label("Last day").fill("")
    with page.expect_download() as download:
        page.get_by_label("Seed").press("Enter")
    with download.value.path().open("rb") as file:
        key = harness.service.signer.verifier_key()
        assert verify_pack(file, key, NOTHING_KEPT, NO_POLICY, None).documents == 1


def test_only_auditors_verify_and_make_packs_but_all_see_the_verdict(visitor):
    visitor.submit("/console/ledger/verification")
    visitor.sign_in("reviewer")
    shown = visitor.get("/console/ledger").text
    assert "Intact on" in shown and "Verify now" not in shown and "Make a pack" not in shown
    for path in ("verification", "pack"):
        assert visitor.submit(f"/console/ledger/{path}").status_code == 403
