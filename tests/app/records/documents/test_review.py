from concurrent.futures import ThreadPoolExecutor

from app.audit.compare.impact import impact
from app.queue.protocol import Job
from app.records.documents import conclude, retention, review
from app.records.documents.decisions import decide
from onrecord.errors import RefusalError
from tests.harness import ANSWER, BILL, TEXT, reasons, refused

WRONG = ANSWER | {"total": "50.00"}
ORDER = """\
name: order
review_below: 0
fields:
  items: {type: list, max_items: 9, fields: {name: text, amount: money}}
  total: {type: money, label: false}
checks: [sum(items.amount) == total]
"""
ORDER_TEXT = "Tea 4.00\nBun 5.00\nTotal 9.00\n"
ONE_ROW = {"items": [{"name": "Tea", "amount": "4.00"}], "total": "9.00"}


def causes(harness, document_id):
    return [revision.cause for revision in harness.explain(document_id).history]


def promote(harness, extraction_id):
    return review.promote(harness.ledger, extraction_id, "Better.", actor=harness.actor)


def test_a_correction_is_typed_located_and_attributed(harness):
    document_id = harness.extract(answer=WRONG)
    total = harness.correct(document_id, "That was the deposit.", total="9.00").fields["total"]

    assert (total.value, total.source) == ("9.00", "person")
    assert TEXT[total.evidence[0].start : total.evidence[0].end] == "9.00"
    last = harness.explain(document_id).history[-1]
    assert (last.cause, last.reason, last.actor.id) == (
        "corrected",
        "That was the deposit.",
        harness.actor,
    )
    assert [(c.field, c.before.value, c.after.value) for c in last.changes] == [
        ("total", "50.00", "9.00")
    ]


def test_a_bad_correction_changes_nothing(harness):
    document_id = harness.extract()
    head = harness.head
    with refused("invalid_value"):
        harness.correct(document_id, shop="Fine", total="a lot")
    with refused("unknown_field"):
        harness.correct(document_id, totl="9.00")
    with refused("invalid_request"):
        harness.correct(document_id, " ", total="9.00")
    assert harness.head == head


def test_of_two_edits_of_one_revision_one_is_stale(any_harness):
    document_id = any_harness.extract()
    seen = any_harness.conclusion(document_id).revision

    def edit(total):
        try:
            return any_harness.correct(document_id, revision=seen, total=total).status
        except RefusalError as refusal:
            return refusal.code

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(edit, ["1.00", "2.00"])) == ["accepted", "stale_revision"]


def test_absent_settles_a_required_field(harness):
    document_id = harness.extract(answer=ANSWER | {"date": None})
    assert harness.conclusion(document_id).status == "needs_review"

    corrected = harness.correct(document_id, date=None)
    assert (corrected.status, corrected.fields["date"].status) == ("accepted", "not_found")


def test_a_correction_survives_re_extraction_and_disagreement_is_flagged(harness):
    document_id = harness.extract(answer=WRONG)
    harness.correct(document_id, total="9.00")

    harness.reextract(document_id, WRONG | {"shop": "Quince"})
    assert harness.values(document_id) == {"shop": "Quince", "date": "2023-03-14", "total": "9.00"}
    assert reasons(harness.conclusion(document_id)) == [("model_disagrees", "total")]
    assert harness.conclusion(document_id).fields["total"].review

    harness.reextract(document_id)
    agreed = harness.conclusion(document_id)
    assert (agreed.status, agreed.fields["total"].source) == ("accepted", "person")


def test_a_correction_made_while_the_model_runs_survives_too(harness):
    document_id = harness.extract(answer=WRONG)
    job = harness.request(document_id)
    harness.correct(document_id, total="9.00")
    harness.run(job, WRONG)
    assert harness.values(document_id)["total"] == "9.00"


def test_an_approval_stands_only_while_the_values_do(harness):
    missing = ANSWER | {"date": None}
    document_id = harness.extract(answer=missing)
    assert harness.approve(document_id).status == "accepted"

    harness.reextract(document_id, missing)
    assert harness.conclusion(document_id).approved
    for _ in range(2):
        harness.reextract(document_id, missing | {"total": "50.00"})
        changed = harness.conclusion(document_id)
        assert (changed.approved, reasons(changed)) == (False, [("model_disagrees", "total")])


def test_rows_are_corrected_and_checks_run_again(harness):
    harness.register(ORDER)
    document_id = harness.extract(ORDER_TEXT, ONE_ROW, extractor="order")
    assert ("check_failed", None) in reasons(harness.conclusion(document_id))

    added = harness.correct(document_id, **{"items.1": {"name": "Bun", "amount": "5.00"}})
    assert (added.status, added.checks[0].outcome) == ("accepted", "passed")
    assert reasons(harness.correct(document_id, **{"items.0.amount": "3.00"})) == [
        ("check_failed", None)
    ]

    harness.reextract(document_id, ONE_ROW)
    rows = harness.values(document_id)["items"]
    assert [row["amount"].value for row in rows] == ["3.00", "5.00"]
    assert ("model_disagrees", "items") in reasons(harness.conclusion(document_id))
    assert "items.0.amount" in [answer.field for answer in harness.explain(document_id).answers]


def test_a_person_can_fill_in_a_failed_extraction_but_not_a_pending_one(harness):
    with refused("not_concluded"):
        harness.correct(harness.send().document_id, total="9.00")
    document_id = harness.extract(answer="nonsense")
    with refused("not_concluded"):
        harness.approve(document_id)

    assert reasons(harness.correct(document_id, total="9.00", date=None)) == [
        ("extraction_failed", "shop")
    ]
    assert harness.correct(document_id, shop="Quince Cafe").status == "accepted"


def test_a_candidate_is_current_only_once_promoted(harness):
    document_id = harness.extract()
    first = harness.conclusion(document_id).extraction_id
    candidate = harness.reextract(document_id, WRONG, candidate=True)
    assert harness.values(document_id)["total"] == "9.00"

    assert promote(harness, candidate).fields["total"].value == "50.00"
    assert promote(harness, first).fields["total"].value == "9.00"
    assert causes(harness, document_id) == ["requested", "extracted", "promoted", "promoted"]


def test_the_later_request_wins_whichever_answer_comes_first(harness):
    earlier = harness.send()
    later = harness.request(earlier.document_id)
    harness.run(later)
    harness.run(earlier, WRONG)
    assert harness.conclusion(earlier.document_id).extraction_id == later.extraction_id


def test_a_failed_re_extraction_leaves_the_conclusion(harness):
    document_id = harness.extract()
    before = harness.conclusion(document_id)
    failed = harness.reextract(document_id, "nonsense")
    assert harness.conclusion(document_id) == before
    with refused("not_concluded"):
        promote(harness, failed)


def test_a_new_parser_changes_nothing_until_a_reparse_and_never_the_past(harness, monkeypatch):
    document_id = harness.extract()
    job = Job(document_id, harness.conclusion(document_id).extraction_id)
    before, head = harness.explain(document_id), harness.head
    assert not conclude.reparse(harness.ledger, job, actor=harness.actor).changed
    assert harness.conclusion(document_id) == before.conclusions[0]

    def upgraded(*args, parse=conclude.parse, **kwargs):
        found = parse(*args, **kwargs)
        shop = found.fields["shop"].model_copy(update={"value": "QUINCE"})
        return found.model_copy(update={"fields": found.fields | {"shop": shop}})

    monkeypatch.setattr(conclude, "parse", upgraded)
    monkeypatch.setattr(conclude, "PARSER_VERSION", 99)
    harness.assert_consistent()
    assert harness.values(document_id)["shop"] == "Quince Cafe"
    assert (
        conclude.reparse(harness.ledger, job, actor=harness.actor).fields["shop"].value == "QUINCE"
    )
    assert harness.explain(document_id).extractions[0].parses[-1].parser_version == 99
    assert harness.explain(document_id, head) == before


def test_impact_finds_what_rests_on_a_version_or_model_and_what_has_changed(any_harness, tiny):
    harness = any_harness
    moved, stayed = harness.extract(answer=WRONG), harness.extract()
    for document_id in (moved, stayed):
        decide(harness.ledger, document_id, "paid invoice 77", actor=harness.actor)
    harness.approve(stayed)
    assert list(impact(harness.ledger)) == []

    harness.register(BILL + "description: second\n")
    harness.reextract(moved)
    found = {each.document_id: each for each in impact(harness.ledger, extractor="bill@1")}
    assert {id_: (len(x.conclusions), len(x.decisions)) for id_, x in found.items()} == {
        moved: (0, 1),
        stayed: (1, 1),
    }
    assert [len(each.conclusions) for each in impact(harness.ledger, model=str(tiny))] == [1, 1]
    [overtaken] = impact(harness.ledger)
    assert (overtaken.document_id, overtaken.decisions[0].changed_since) == (moved, ("total",))


def test_a_decision_may_rest_on_an_earlier_revision_but_not_on_none(harness):
    document_id = harness.extract(answer=WRONG)
    seen = harness.conclusion(document_id).revision
    harness.correct(document_id, total="9.00")

    def paid(revision, key):
        return decide(
            harness.ledger,
            document_id,
            "paid",
            actor=harness.actor,
            revision=revision,
            idempotency_key=key,
        )

    assert paid(seen, "k").changed_since == ("total",)
    assert paid(seen, "k").position == harness.head
    assert len(harness.explain(document_id).decisions) == 1
    with refused("not_concluded"):
        paid(seen - 1, None)


def test_the_nearest_verified_document_is_the_precedent_until_it_is_withdrawn(any_harness):
    harness = any_harness
    other = TEXT.replace("Quince Cafe", "Walnut Garage Workshop")
    near, far = (
        harness.extract(),
        harness.extract(other, ANSWER | {"shop": "Walnut Garage Workshop"}),
    )

    def precedents():
        call = harness.explain(harness.extract(TEXT + "Again\n")).extractions[0].calls[0]
        return [each.document_id for each in call.context.precedents]

    assert precedents() == []
    harness.approve(near)
    harness.approve(far)
    assert precedents() == [near]
    retention.withdraw(harness.ledger, near, "Wrong file.", actor=harness.actor)
    assert near not in precedents()
    retention.reinstate(harness.ledger, near, "Right after all.", actor=harness.actor)
    assert precedents() == [near]
    harness.erase(near)
    assert near not in precedents()


def test_a_cell_stays_credited_to_its_own_correction_when_rows_move(harness):
    harness.register(ORDER)
    rows = [{"name": "Tea", "amount": "4.00"}, {"name": "Bun", "amount": "5.00"}]
    document_id = harness.extract(ORDER_TEXT, ONE_ROW | {"items": rows}, extractor="order")
    harness.correct(document_id, "Dearer", **{"items.1.amount": "600.00"})
    harness.correct(document_id, "No tea", **{"items.0": None})

    [cell] = harness.explain(document_id, field="items.0.amount").answers
    assert cell.summary.endswith("“Dearer”. Before that it was: 5.00.")


def test_only_the_values_that_were_seen_are_approved(harness):
    corrected, widened = harness.extract(), harness.extract()
    harness.approve(corrected)
    harness.approve(widened)
    harness.register(BILL + "  deposit: {type: money, label: false}\n")
    harness.reextract(widened, ANSWER | {"deposit": "50.00"})

    assert not harness.correct(corrected, total="1.00").approved
    assert not harness.conclusion(widened).approved
