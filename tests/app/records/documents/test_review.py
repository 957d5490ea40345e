from concurrent.futures import ThreadPoolExecutor

from app.audit.compare.impact import impact
from app.queue.protocol import Job
from app.records.documents import conclude, retention, review
from app.records.documents.decisions import decide
from onrecord.errors import RefusalError
from tests.desk import ANSWER, BILL, TEXT, reasons, refused

WRONG = ANSWER | {"total": "50.00"}
ORDER = """\
name: order
review_below: 0
fields:
  items: {type: list, fields: {name: text, amount: money}}
  total: {type: money, label: false}
checks: [sum(items.amount) == total]
"""
ORDER_TEXT = "Tea 4.00\nBun 5.00\nTotal 9.00\n"
ONE_ROW = {"items": [{"name": "Tea", "amount": "4.00"}], "total": "9.00"}


def causes(desk, document_id):
    return [revision.cause for revision in desk.explain(document_id).history]


def promote(desk, extraction_id):
    return review.promote(desk.ledger, extraction_id, "Better.", actor=desk.actor)


def test_a_correction_is_typed_located_and_attributed(desk):
    document_id = desk.extract(answer=WRONG)
    total = desk.correct(document_id, "That was the deposit.", total="9.00").fields["total"]

    assert (total.value, total.source) == ("9.00", "person")
    assert TEXT[total.evidence[0].start : total.evidence[0].end] == "9.00"
    last = desk.explain(document_id).history[-1]
    assert (last.cause, last.reason, last.actor.id) == (
        "corrected",
        "That was the deposit.",
        desk.actor,
    )
    assert [(c.field, c.before.value, c.after.value) for c in last.changes] == [
        ("total", "50.00", "9.00")
    ]


def test_a_bad_correction_changes_nothing(desk):
    document_id = desk.extract()
    head = desk.head
    with refused("invalid_value"):
        desk.correct(document_id, shop="Fine", total="a lot")
    with refused("unknown_field"):
        desk.correct(document_id, totl="9.00")
    with refused("invalid_request"):
        desk.correct(document_id, " ", total="9.00")
    assert desk.head == head


def test_of_two_edits_of_one_revision_one_is_stale(any_desk):
    document_id = any_desk.extract()
    seen = any_desk.conclusion(document_id).revision

    def edit(total):
        try:
            return any_desk.correct(document_id, revision=seen, total=total).status
        except RefusalError as refusal:
            return refusal.code

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(edit, ["1.00", "2.00"])) == ["accepted", "stale_revision"]


def test_absent_settles_a_required_field(desk):
    document_id = desk.extract(answer=ANSWER | {"date": None})
    assert desk.conclusion(document_id).status == "needs_review"

    corrected = desk.correct(document_id, date=None)
    assert (corrected.status, corrected.fields["date"].status) == ("accepted", "not_found")


def test_a_correction_survives_re_extraction_and_disagreement_is_flagged(desk):
    document_id = desk.extract(answer=WRONG)
    desk.correct(document_id, total="9.00")

    desk.reextract(document_id, WRONG | {"shop": "Quince"})
    assert desk.values(document_id) == {"shop": "Quince", "date": "2023-03-14", "total": "9.00"}
    assert reasons(desk.conclusion(document_id)) == [("model_disagrees", "total")]
    assert desk.conclusion(document_id).fields["total"].review

    desk.reextract(document_id)
    agreed = desk.conclusion(document_id)
    assert (agreed.status, agreed.fields["total"].source) == ("accepted", "person")


def test_a_correction_made_while_the_model_runs_survives_too(desk):
    document_id = desk.extract(answer=WRONG)
    job = desk.request(document_id)
    desk.correct(document_id, total="9.00")
    desk.run(job, WRONG)
    assert desk.values(document_id)["total"] == "9.00"


def test_an_approval_stands_only_while_the_values_do(desk):
    missing = ANSWER | {"date": None}
    document_id = desk.extract(answer=missing)
    assert desk.approve(document_id).status == "accepted"

    desk.reextract(document_id, missing)
    assert desk.conclusion(document_id).approved
    for _ in range(2):
        desk.reextract(document_id, missing | {"total": "50.00"})
        changed = desk.conclusion(document_id)
        assert (changed.approved, reasons(changed)) == (False, [("model_disagrees", "total")])


def test_rows_are_corrected_and_checks_run_again(desk):
    desk.register(ORDER)
    document_id = desk.extract(ORDER_TEXT, ONE_ROW, extractor="order")
    assert ("check_failed", None) in reasons(desk.conclusion(document_id))

    added = desk.correct(document_id, **{"items.1": {"name": "Bun", "amount": "5.00"}})
    assert (added.status, added.checks[0].outcome) == ("accepted", "passed")
    assert reasons(desk.correct(document_id, **{"items.0.amount": "3.00"})) == [
        ("check_failed", None)
    ]

    desk.reextract(document_id, ONE_ROW)
    rows = desk.values(document_id)["items"]
    assert [row["amount"].value for row in rows] == ["3.00", "5.00"]
    assert ("model_disagrees", "items") in reasons(desk.conclusion(document_id))
    assert "items.0.amount" in [answer.field for answer in desk.explain(document_id).answers]


def test_a_person_can_fill_in_a_failed_extraction_but_not_a_pending_one(desk):
    with refused("not_concluded"):
        desk.correct(desk.send().document_id, total="9.00")
    document_id = desk.extract(answer="nonsense")
    with refused("not_concluded"):
        desk.approve(document_id)

    assert reasons(desk.correct(document_id, total="9.00", date=None)) == [
        ("extraction_failed", "shop")
    ]
    assert desk.correct(document_id, shop="Quince Cafe").status == "accepted"


def test_a_candidate_is_current_only_once_promoted(desk):
    document_id = desk.extract()
    first = desk.conclusion(document_id).extraction_id
    candidate = desk.reextract(document_id, WRONG, candidate=True)
    assert desk.values(document_id)["total"] == "9.00"

    assert promote(desk, candidate).fields["total"].value == "50.00"
    assert promote(desk, first).fields["total"].value == "9.00"
    assert causes(desk, document_id) == ["requested", "extracted", "promoted", "promoted"]


def test_the_later_request_wins_whichever_answer_comes_first(desk):
    earlier = desk.send()
    later = desk.request(earlier.document_id)
    desk.run(later)
    desk.run(earlier, WRONG)
    assert desk.conclusion(earlier.document_id).extraction_id == later.extraction_id


def test_a_failed_re_extraction_leaves_the_conclusion(desk):
    document_id = desk.extract()
    before = desk.conclusion(document_id)
    failed = desk.reextract(document_id, "nonsense")
    assert desk.conclusion(document_id) == before
    with refused("not_concluded"):
        promote(desk, failed)


def test_a_new_parser_changes_nothing_until_a_reparse_and_never_the_past(desk, monkeypatch):
    document_id = desk.extract()
    job = Job(document_id, desk.conclusion(document_id).extraction_id)
    before, head = desk.explain(document_id), desk.head
    assert not conclude.reparse(desk.ledger, job, actor=desk.actor).changed
    assert desk.conclusion(document_id) == before.conclusions[0]

    def upgraded(*args, parse=conclude.parse, **kwargs):
        found = parse(*args, **kwargs)
        shop = found.fields["shop"].model_copy(update={"value": "QUINCE"})
        return found.model_copy(update={"fields": found.fields | {"shop": shop}})

    monkeypatch.setattr(conclude, "parse", upgraded)
    monkeypatch.setattr(conclude, "PARSER_VERSION", 99)
    desk.assert_sound()
    assert desk.values(document_id)["shop"] == "Quince Cafe"
    assert conclude.reparse(desk.ledger, job, actor=desk.actor).fields["shop"].value == "QUINCE"
    assert desk.explain(document_id).extractions[0].parses[-1].parser_version == 99
    assert desk.explain(document_id, head) == before


def test_impact_finds_what_rests_on_a_version_or_model_and_what_has_changed(any_desk, tiny):
    desk = any_desk
    moved, stayed = desk.extract(answer=WRONG), desk.extract()
    for document_id in (moved, stayed):
        decide(desk.ledger, document_id, "paid invoice 77", actor=desk.actor)
    desk.approve(stayed)
    assert list(impact(desk.ledger)) == []

    desk.register(BILL + "description: second\n")
    desk.reextract(moved)
    found = {each.document_id: each for each in impact(desk.ledger, extractor="bill@1")}
    assert {id_: (len(x.conclusions), len(x.decisions)) for id_, x in found.items()} == {
        moved: (0, 1),
        stayed: (1, 1),
    }
    assert [len(each.conclusions) for each in impact(desk.ledger, model=str(tiny))] == [1, 1]
    [overtaken] = impact(desk.ledger)
    assert (overtaken.document_id, overtaken.decisions[0].changed_since) == (moved, ("total",))


def test_a_decision_may_rest_on_an_earlier_revision_but_not_on_none(desk):
    document_id = desk.extract(answer=WRONG)
    seen = desk.conclusion(document_id).revision
    desk.correct(document_id, total="9.00")

    def paid(revision, key):
        return decide(
            desk.ledger,
            document_id,
            "paid",
            actor=desk.actor,
            revision=revision,
            idempotency_key=key,
        )

    assert paid(seen, "k").changed_since == ("total",)
    assert paid(seen, "k").position == desk.head
    assert len(desk.explain(document_id).decisions) == 1
    with refused("not_concluded"):
        paid(seen - 1, None)


def test_the_nearest_verified_document_is_the_precedent_until_it_is_withdrawn(any_desk):
    desk = any_desk
    other = TEXT.replace("Quince Cafe", "Walnut Garage Workshop")
    near, far = desk.extract(), desk.extract(other, ANSWER | {"shop": "Walnut Garage Workshop"})

    def precedents():
        call = desk.explain(desk.extract(TEXT + "Again\n")).extractions[0].calls[0]
        return [each.document_id for each in call.context.precedents]

    assert precedents() == []
    desk.approve(near)
    desk.approve(far)
    assert precedents() == [near]
    retention.withdraw(desk.ledger, near, "Wrong file.", actor=desk.actor)
    assert near not in precedents()
    retention.reinstate(desk.ledger, near, "Right after all.", actor=desk.actor)
    assert precedents() == [near]
    desk.erase(near)
    assert near not in precedents()


def test_a_cell_stays_credited_to_its_own_correction_when_rows_move(desk):
    desk.register(ORDER)
    rows = [{"name": "Tea", "amount": "4.00"}, {"name": "Bun", "amount": "5.00"}]
    document_id = desk.extract(ORDER_TEXT, ONE_ROW | {"items": rows}, extractor="order")
    desk.correct(document_id, "Dearer", **{"items.1.amount": "600.00"})
    desk.correct(document_id, "No tea", **{"items.0": None})

    [cell] = desk.explain(document_id, field="items.0.amount").answers
    assert cell.summary.endswith("“Dearer”. Before that it was: 5.00.")


def test_only_the_values_that_were_seen_are_approved(desk):
    corrected, widened = desk.extract(), desk.extract()
    desk.approve(corrected)
    desk.approve(widened)
    desk.register(BILL + "  deposit: {type: money, label: false}\n")
    desk.reextract(widened, ANSWER | {"deposit": "50.00"})

    assert not desk.correct(corrected, total="1.00").approved
    assert not desk.conclusion(widened).approved
