"""Controls on an extractor, and the revocation of an approval."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.audit.verify.bundle import open_bundle
from app.audit.verify.bundle_writer import make_bundle
from app.records.catalog.controls import set_controls
from app.records.documents import decisions, review
from app.records.documents.extraction.precedents import find_precedents
from app.state.learning.verified import triage_of
from app.state.record import load_record
from ledger.format.events import Controls
from onrecord.errors import RefusalError
from tests.app.api.conftest import Client, problem
from tests.app.cli.conftest import onrecord  # noqa: F401
from tests.app.console.conftest import Visitor
from tests.harness import ANSWER, BILL, reasons, refused

LARGE = ANSWER | {"total": "50.00"}
TWO_ABOVE_20 = {"field": "total", "above": "20"}
WAITING = [("approval_needed", None)]


def control(harness, name="bill", **changes):
    return set_controls(harness.ledger, name, changes, "Policy.", actor=harness.actor)


def correct(harness, document_id, actor, **changes):
    return review.correct(harness.ledger, document_id, changes, "Misread.", actor=actor)


def approve(harness, document_id, actor):
    return review.approve(harness.ledger, document_id, "Seen.", actor=actor)


def revoke(harness, document_id, **more):
    return review.revoke_approval(harness.ledger, document_id, "Too hasty.", actor="cy", **more)


def decide(harness, document_id, **more):
    return decisions.decide(harness.ledger, document_id, "paid", actor="payer", **more)


def test_nothing_is_controlled_unless_asked_for(harness):
    control(harness, "receipt", separate_approver=True, decide_once=True)
    document_id = harness.extract()
    assert correct(harness, document_id, "ann", total="99999.00").status == "accepted"
    assert approve(harness, document_id, "ann").approved
    assert decide(harness, document_id) != decide(harness, document_id)


def test_a_correction_waits_for_somebody_who_has_made_none(harness):
    control(harness, separate_approver=True)
    document_id = harness.extract()
    assert harness.conclusion(document_id).status == "accepted"
    assert reasons(correct(harness, document_id, "ann", total="50.00")) == WAITING
    correct(harness, document_id, "bo", total="50.00")
    for actor in ("ann", "bo"):
        with refused("needs_other_approver"):
            approve(harness, document_id, actor)
    with refused("not_approved"):
        decide(harness, document_id)
    assert approve(harness, document_id, "cy").approved
    decide(harness, document_id)
    assert reasons(correct(harness, document_id, "ann", total="50.00")) == WAITING


def test_no_new_extraction_or_version_lifts_a_control(harness):
    control(harness, separate_approver=True)
    document_id = harness.extract()
    first = harness.conclusion(document_id).extraction_id
    correct(harness, document_id, "ann", total="50.00")
    harness.register(BILL.replace("30", "31"))
    harness.reextract(document_id, LARGE, extractor="bill@2")
    now = harness.conclusion(document_id)
    assert (now.extractor_version, reasons(now)) == (2, WAITING)
    assert WAITING[0] in reasons(review.promote(harness.ledger, first, "Back.", actor="ann"))
    with refused("needs_other_approver"):
        approve(harness, document_id, "ann")
    harness.assert_consistent()
    bundle = make_bundle(harness.ledger, harness.service.signer, document_id, with_precedents=False)
    assert open_bundle(bundle, None).record.extractors["bill@1"].controls.separate_approver


def test_a_promotion_of_many_is_held_to_the_controls(harness, onrecord):  # noqa: F811
    small, large = harness.extract(), harness.extract()
    harness.register(BILL.replace("30", "31"))
    harness.reextract(small, extractor="bill@2", candidate=True)
    harness.reextract(large, LARGE, extractor="bill@2", candidate=True)
    control(harness, second_approver=TWO_ABOVE_20)
    onrecord("promote", "bill@2", "--reason", "Better.")
    assert [reasons(harness.conclusion(each)) for each in (small, large)] == [[], WAITING]
    with refused("not_approved"):
        decide(harness, large)
    onrecord("rollback", "bill@2", "--reason", "Worse.")
    assert harness.conclusion(large).status == "accepted"


def test_above_the_amount_two_people_approve_the_same_values(harness):
    control(harness, second_approver=TWO_ABOVE_20)
    assert harness.conclusion(harness.extract()).status == "accepted"
    document_id = harness.extract(answer=LARGE)
    assert reasons(harness.conclusion(document_id)) == WAITING
    answer = load_record(harness.ledger, document_id).document.conclusions[0].current
    assert triage_of(answer) == "accepted"  # The error rate is the model's, whatever the controls.
    once = approve(harness, document_id, "ann")
    assert (reasons(once), once.approved) == (WAITING, False)
    harness.reextract(document_id, LARGE)
    with refused("needs_other_approver"):
        approve(harness, document_id, "ann")
    with refused("not_approved"):
        decide(harness, document_id)
    assert approve(harness, document_id, "bo").approved
    harness.reextract(document_id, LARGE)
    assert harness.conclusion(document_id).approved and decide(harness, document_id)

    harness.reextract(document_id, LARGE | {"date": None})
    assert reasons(approve(harness, document_id, "cy")) == WAITING


def test_an_amount_that_is_negative_or_unknown_is_not_small(harness):
    control(harness, second_approver=TWO_ABOVE_20)
    document_id = harness.extract()
    for total, expected in (("-50.00", WAITING), (None, WAITING), ("20.00", [])):
        correct(harness, document_id, "ann", total=total)
        assert reasons(approve(harness, document_id, "bo")) == expected
    harness.register(BILL.replace("total:", "sum:"))
    renamed = harness.extract(answer={**ANSWER, "sum": "9.00"})
    assert reasons(harness.conclusion(renamed)) == WAITING


def test_what_came_before_a_control_is_held_to_it(harness):
    document_id = harness.extract()
    before = harness.conclusion(document_id).revision
    correct(harness, document_id, "ann", total="50.00")
    approve(harness, document_id, "ann")
    control(harness, separate_approver=True)
    with refused("not_approved"):
        decide(harness, document_id)
    with refused("stale_revision"):
        decide(harness, document_id, revision=before)


def test_a_decision_needs_what_the_controls_say_and_is_made_once(harness):
    accepted, flagged = harness.extract(), harness.extract(answer=ANSWER | {"date": None})
    control(harness, decision_needs="accepted", decide_once=True)
    with refused("not_approved"):
        decide(harness, flagged)
    first = decide(harness, accepted, idempotency_key="k")
    assert decide(harness, accepted, idempotency_key="k") == first
    harness.reextract(accepted, LARGE)
    with refused("already_decided"):
        decide(harness, accepted)

    assert control(harness, decision_needs="approved").controls.decide_once
    later = harness.extract()
    with refused("not_approved"):
        decide(harness, later)
    approve(harness, later, "ann")
    decide(harness, later)


def test_a_copy_of_the_extractor_under_another_name_lifts_no_control(harness):
    control(harness, decide_once=True)
    document_id = harness.extract()
    harness.register(BILL.replace("name: bill", "name: copy"))
    harness.reextract(document_id, extractor="copy")
    with refused("not_approved"):
        decide(harness, document_id, extractor="copy")
    decide(harness, document_id, extractor="bill")
    control(harness, "copy", decision_needs="accepted")
    with refused("already_decided"):
        decide(harness, document_id, extractor="copy")


def test_of_many_at_once_one_decides_and_one_approval_counts(any_harness):
    def at_once(operation):
        def attempt(_):
            try:
                return operation() and "done"
            except RefusalError as refusal:
                return refusal.code

        with ThreadPoolExecutor(6) as pool:
            return sorted(pool.map(attempt, range(6)))

    harness = any_harness
    control(harness, second_approver=TWO_ABOVE_20, decide_once=True)
    id_ = harness.extract(answer=LARGE)
    assert at_once(lambda: approve(harness, id_, "ann")) == ["done", *["needs_other_approver"] * 5]
    approve(harness, id_, "bo")
    assert at_once(lambda: decide(harness, id_)) == [*["already_decided"] * 5, "done"]


@pytest.mark.parametrize("rival", ["control", "correction", "revocation"])
def test_what_lands_between_the_check_and_the_append_counts(harness, monkeypatch, rival):
    id_, append, calls = harness.extract(), harness.ledger.append, itertools.count()
    if rival == "control":
        correct(harness, id_, "ann", total="50.00")
    else:
        control(harness, separate_approver=True)
        approve(harness, id_, "bo")
    interfere = {
        "control": lambda: control(harness, separate_approver=True),
        "correction": lambda: correct(harness, id_, "ann", total="50.00"),
        "revocation": lambda: revoke(harness, id_),
    }[rival]

    def late_append(*args, **kwargs):
        if next(calls) == 0:
            interfere()
        return append(*args, **kwargs)

    monkeypatch.setattr(harness.ledger, "append", late_append)
    if rival == "revocation":
        with refused("not_approved"):
            decide(harness, id_)
    else:
        with refused("needs_other_approver"):
            approve(harness, id_, "ann")


def test_a_control_that_cannot_work_is_refused(harness):
    for code, name, changes in (
        ("unknown_extractor", "bills", {"decide_once": True}),
        ("invalid_request", "bill@1", {"decide_once": True}),
        ("invalid_request", "bill", {}),
        ("unknown_field", "bill", {"second_approver": {"field": "shop", "above": "1"}}),
        *(
            ("invalid_request", "bill", {"second_approver": {"field": "total", "above": above}})
            for above in ("10,000", "10.000", "NaN", "-1", "")
        ),
    ):
        with refused(code):
            control(harness, name, **changes)


def test_a_revoked_approval_is_no_precedent_and_stays_in_review(harness):
    def precedents():
        reading = load_record(harness.ledger, other).load_reading()
        return [x.document_id for x in find_precedents(harness.ledger, "bill", other, reading)]

    document_id, other = harness.extract(), harness.extract()
    with refused("not_approved"):
        revoke(harness, document_id)
    seen = harness.correct(document_id, total="50.00").revision
    approved = harness.approve(document_id).revision
    assert precedents() == [document_id]
    with refused("stale_revision"):
        revoke(harness, document_id, revision=seen)

    assert not revoke(harness, document_id).approved and precedents() == []
    harness.reextract(document_id, LARGE)
    now = harness.conclusion(document_id)
    assert reasons(now) == [("approval_revoked", None)] and precedents() == []
    assert now.fields["total"].source == "person"
    assert "Too hasty." in harness.explain(document_id).model_dump_json()
    assert '"approved":true' in harness.explain(document_id, approved).model_dump_json()
    assert harness.approve(document_id).approved and precedents() == [document_id]
    harness.assert_consistent()


def test_the_api_the_console_and_the_command_line_keep_the_controls(harness, onrecord):  # noqa: F811
    document_id = harness.extract()
    path, why = f"/v1/documents/{document_id}", ("--reason", "Policy.")
    client = Client(harness, with_engine=False)
    body = {"separate_approver": True, "second_approver": TWO_ABOVE_20, "reason": "Policy."}
    assert client.post("/v1/extractors/bill/controls", json=body).is_success
    misspelt = {"decide_onse": True, "reason": "Policy."}
    assert client.post("/v1/extractors/bill/controls", json=misspelt).status_code == 422
    onrecord("controls", "set", "bill", "--second-approver", "off", "--decide-once", *why)
    last = client.get("/v1/controls").json()["items"][-1]
    assert Controls(**last["controls"]) == Controls(separate_approver=True, decide_once=True)
    assert "one decision" in onrecord("controls", "list").out

    onrecord("correct", document_id, "total=50.00", *why)
    assert "somebody else" in onrecord("approve", document_id, *why, status=1).err
    visitor = Visitor(harness)
    visitor.sign_in("reviewer")
    visitor.review(document_id, "correct", {"value:total": "9.00"})
    assert "somebody else" in visitor.review(document_id, "approve", {}).text
    assert not harness.conclusion(document_id).approved
    assert problem(client.post(f"{path}/decisions", json={"action": "paid"}))[1] == "not_approved"

    def post(route):
        seen = {"reason": "Seen.", "revision": harness.conclusion(document_id).revision}
        return client.post(f"{path}/{route}", json=seen).json()["approved"]

    assert post("approvals") and not post("approvals/revocation") and post("approvals")
    onrecord("revoke-approval", document_id, *why)
    assert not harness.conclusion(document_id).approved
    assert "Approval revoked" in visitor.get(f"/console/documents/{document_id}").text
