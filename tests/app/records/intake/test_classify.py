import asyncio

from app.audit.compare import replay
from app.audit.export.feed import read_changes
from app.records.intake.kinds import set_kind
from app.records.intake.options import auto_names
from app.state.search import Filter, search
from tests.app.intake.files import invoice


def verdicts(inbox, id_):
    found = replay.find(inbox.ledger, inbox.load(id_).intake.classification.id)
    done = asyncio.run(replay.replay(*found, inbox.harness.service.engines.matching))
    return [call.verdict for call in done.calls]


def waiting(inbox):
    found = search(inbox.ledger, Filter(status="needs_review"), inbox.harness.head)
    return [each.id for each in found]


def give(inbox, id_, kind):
    return set_kind(inbox.ledger, id_, kind, "I read it.", actor=inbox.harness.actor)


def test_a_kind_is_recorded_and_explained(inbox):
    id_, _ = inbox.receive(invoice("A-101"))
    job = inbox.classify(id_)
    intake = inbox.harness.explain(id_).intake
    assert (intake.kind, intake.kind_decided_by) == ("demand", "model")
    assert intake.calls[0].raw_output == '{"kind": "invoice"}'
    assert inbox.classify(id_) == job
    assert verdicts(inbox, id_) == ["decoder_differs"]  # The answer was forced.


def test_a_document_of_no_known_kind_waits_for_a_person(inbox):
    id_, _ = inbox.receive("Lemon cake\n200 g flour")
    assert inbox.classify(id_, "recipe") is None
    assert waiting(inbox) == [id_]
    give(inbox, id_, None)
    assert waiting(inbox) == []
    inbox.harness.assert_consistent()


def test_a_person_changes_the_kind_and_the_earlier_answer_stays_on_record(inbox):
    harness, (id_, _) = inbox.harness, inbox.receive(invoice("A-101"))
    harness.run(inbox.classify(id_), {"seller": "Quince Supplies Ltd", "number": "A-101"})
    before = harness.head
    harness.run(give(inbox, id_, "lease"), {"tenant": "Quince Supplies Ltd"})
    now = harness.explain(id_)
    assert [each.extractor for each in now.conclusions] == ["lease"]
    assert (now.intake.kind_decided_by, len(now.extractions)) == ("person", 2)
    assert [each.extractor for each in harness.explain(id_, before).conclusions] == ["demand"]
    first = read_changes(harness.ledger, Filter(), before, 10).items[0]
    assert (first.cause, first.conclusions) == ("classified", ())
    harness.assert_consistent()


def test_a_head_learns_kinds_from_people_and_forgets_an_erased_example(inbox):
    texts = {"demand": "7731 0042 9918 5520 " * 6, "lease": "ZEBRA quartz JUMBO fjord " * 6}
    examples = []
    for kind, text in texts.items():
        for number in range(3):
            examples.append(inbox.receive(f"{text}{number}")[0])
            give(inbox, examples[-1], kind)
    id_, _ = inbox.receive(texts["lease"] + "9")
    inbox.classify(id_, "invoice")
    intake = inbox.harness.explain(id_).intake
    assert (intake.kind, [call.stage for call in intake.calls]) == ("lease", ["head"])
    assert set(intake.examples) == set(examples)
    assert verdicts(inbox, id_) == ["identical"]

    inbox.harness.erase(examples[-1])
    assert verdicts(inbox, id_) == ["inputs_erased"]
    later, _ = inbox.receive(texts["lease"] + "8")
    inbox.classify(later, "lease")
    assert inbox.harness.explain(later).intake.examples == ()


def test_an_extractor_named_auto_keeps_the_name(inbox):
    assert auto_names(inbox.ledger, "auto") == []
    inbox.harness.register("name: auto\nfields:\n  plate: text\n")
    assert auto_names(inbox.ledger, "auto") is None
    assert auto_names(inbox.ledger, "auto:auto, lease") == ["auto", "lease"]
