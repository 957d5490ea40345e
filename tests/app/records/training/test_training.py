import asyncio
import json
import shutil
from dataclasses import replace

import pytest

from app.audit.compare import replay
from app.audit.compare.diff import diff
from app.audit.compare.impact import impact
from app.audit.verify.bundle import open_bundle
from app.audit.verify.bundle_writer import make_bundle
from app.cli.render.scores import show_scores
from app.extraction.conclude.cascade import settle
from app.extraction.definition import parse_extractor
from app.extraction.evaluate.scoring import summarise
from app.extraction.heads.snippets import NUM_SNIPPETS
from app.extraction.spec.extractor import FieldSpec
from app.queue.protocol import Job
from app.records.catalog import engines
from app.records.documents import conclude, retention
from app.records.documents.extraction.extract import extract
from app.records.documents.review import revoke_approval
from app.records.training import fitting, retirement, states
from app.records.training.cache import StatesCache
from app.settings import Settings
from app.state.learning.heads import learned_from, list_heads
from app.state.record import load_record
from app.wiring import open_service
from app.worker.training import TrainingLoop, due_versions
from ledger.format.contents import Contents
from ledger.format.fields import Field
from ledger.format.parts import Part
from tests.app.extraction.heads.orders import order
from tests.app.records.training import orders
from tests.app.records.training.orders import NUM_REVIEWED, ORDERS, review, send, train
from tests.harness import reasons, refused
from tests.inference.servers import Scripted, completion
from tests.ledger.facts import owned_by

NEW = 40


def newest(harness):
    return list_heads(harness.ledger)[-1]


def calls(harness, document_id):
    found = harness.explain(document_id).extractions[-1].calls
    return [(call.stage, call.context.fields) for call in found]


def has_head_call(harness):
    return calls(harness, send(harness, NEW))[0][0] == "head"


def replayed(harness, record):
    """The head's call alone. The harness forced the generated answer, which no replay repeats."""
    [(_, extraction)] = replay.answered(record)
    return asyncio.run(replay.replay(record, extraction, harness.service.engines.matching)).calls[0]


def test_a_head_answers_only_where_it_proved_better(harness):
    head = newest(harness)
    placed, total = head.figures
    assert (placed.generation_right, placed.compared, placed.used) == (12, 12, False)
    assert total.generation_right == 0 < total.head_right and total.used
    assert (head.standing, head.fields, len(head.documents)) == ("in_use", ("total",), 12)

    document_id = send(harness, NEW)
    assert calls(harness, document_id) == [("head", ("total",)), ("generation", ("placed",))]
    assert harness.values(document_id)["total"] == order(NEW)[1]["total"]
    explanation = harness.explain(document_id, field="total")
    [extraction] = explanation.extractions
    assert [each.head_id for each in extraction.heads] == [head.head_id]
    assert order(NEW)[0] in extraction.calls[0].prompt
    assert explanation.fragility[0].fields[0].chance is None
    assert "because a head chose" in explanation.answers[0].summary
    job = Job(document_id, extraction.extraction_id)
    assert not conclude.reparse(harness.ledger, job, actor=harness.actor).changed
    assert [x.document_id for x in impact(harness.ledger, head=head.head_id)] == [document_id]
    harness.assert_consistent()


def test_diff_names_the_head_as_the_cause_and_eval_its_threshold(harness):
    document_id = send(harness, NEW)
    review(harness, NEW + 1)
    train(harness)
    harness.reextract(document_id, orders.generated(NEW))
    [found] = diff(harness.ledger, document_id, None, "text")
    assert found.causes == ("head",)

    cautious = parse_extractor(ORDERS.replace("review_below: 0\n", "").encode(), "orders.yaml")
    fields = harness.conclusion(document_id).fields
    shown = show_scores(summarise(cautious, [(document_id, order(NEW)[1], fields)]))
    assert "At review_below 0.99 (0.9 for total):" in str(list(shown)[1])


def test_a_doubted_field_is_generated_too_and_disagreement_means_review(harness):
    harness.register(ORDERS.replace("review_below: 0", "review_below: 1"))
    assert not has_head_call(harness)
    train(harness)

    disputed = send(harness, NEW)
    assert "total" in calls(harness, disputed)[-1][1]
    assert ("answers_disagree", "total") in reasons(harness.conclusion(disputed))
    assert harness.values(disputed)["total"] == order(NEW)[1]["total"]
    agreed = send(harness, NEW, total=order(NEW)[1]["total"])
    assert ("answers_disagree", "total") not in reasons(harness.conclusion(agreed))

    # What generation gave there is no fair sample of it.
    harness.approve(disputed)
    assert train(harness).head.figures[1].compared == NUM_REVIEWED


@pytest.mark.parametrize(("agreement", "confidence"), [(1, 0.75), (3, 0.9)])
def test_agreement_raises_a_heads_odds_by_what_the_reviews_showed(agreement, confidence):
    head, generated = (Field(status="found", value="9.00", confidence=c) for c in (0.75, 0.99))
    answers = [("head", head), ("generation", generated)]
    settled = settle(FieldSpec(name="total", type="money"), answers, agreement)
    assert settled.confidence == confidence


def test_the_same_reviews_give_the_same_head_and_are_read_once(harness, monkeypatch):
    head, read = newest(harness), []
    encode = states.encode
    monkeypatch.setattr(states, "encode", lambda *args: read.append(args) or encode(*args))

    assert not train(harness).changed and read == []
    shutil.rmtree(harness.service.settings.home / "states")
    assert train(harness).head == head and len(read) == NUM_SNIPPETS + NUM_REVIEWED
    review(harness, NEW)
    assert train(harness).changed and len(read) == NUM_SNIPPETS + NUM_REVIEWED + 1
    assert [each.standing for each in list_heads(harness.ledger)] == ["superseded", "in_use"]


def test_a_heads_call_replays_from_a_bundle_and_a_change_shows(harness):
    document_id = send(harness, NEW)
    record = open_bundle(make_bundle(harness.ledger, harness.service.signer, document_id)).record
    done = replayed(harness, record)
    assert done.verdict == "identical"
    assert done.replayed_digest == done.stored_digest

    [extraction] = record.document.extractions.values()
    stored = extraction.calls[0].event.answer

    class Altered(Contents):
        def get(self, ref, kind):
            value = record.contents.get(ref, kind)
            return value.model_copy(update=change) if ref == stored else value

    altered = replace(record, contents=Altered(harness.ledger.parts))
    for change, verdict in [  # noqa: B007
        ({"logits_digest": "0"}, "numerics_differ"),
        ({"text": "{}"}, "decoder_differs"),
    ]:
        assert replayed(harness, altered).verdict == verdict


def test_a_withdrawal_takes_the_head_out_of_use_until_it_is_fitted_without(harness):
    gone = newest(harness).documents[0].document_id
    retention.withdraw(harness.ledger, gone, "Sent by mistake.", actor=harness.actor)

    assert (newest(harness).standing, newest(harness).gone) == ("document_gone", (gone,))
    assert not has_head_call(harness)
    assert [version.id for version in due_versions(harness.ledger)] == ["orders@1"]
    assert gone not in [each.document_id for each in train(harness).head.documents]
    assert has_head_call(harness)


def test_a_revoked_approval_takes_the_head_out_of_use_until_it_is_fitted_without(harness):
    gone = newest(harness).documents[0].document_id
    harness.approve(gone)
    revoke_approval(harness.ledger, gone, "Approved in haste.", actor=harness.actor)

    assert (newest(harness).standing, newest(harness).gone) == ("document_gone", (gone,))
    assert [version.id for version in due_versions(harness.ledger)] == ["orders@1"]
    assert gone not in [each.document_id for each in train(harness).head.documents]


def test_a_document_that_is_erased_during_training_is_not_learned(harness, monkeypatch):
    late, describe = review(harness, NEW), fitting.describe_fit
    monkeypatch.setattr(fitting, "describe_fit", lambda *a: harness.erase(late) and describe(*a))

    assert not train(harness).changed
    assert learned_from(harness.ledger, late) == []


def test_an_old_heads_weights_can_be_deleted(any_harness):
    harness, ledger = any_harness, any_harness.ledger
    erased, *_ = orders.fill(harness)
    old = train(harness).head.head_id
    answered = send(harness, NEW)
    then = harness.explain(answered)

    assert harness.erase(erased).heads == (old,)
    assert replayed(harness, load_record(ledger, answered)).verdict == "identical"
    hold = retention.place_hold(ledger, answered, "In dispute.", actor=harness.actor)
    with refused("on_hold"):
        retirement.erase_heads(ledger, [old], "On request.", actor=harness.actor)
    retention.release_hold(ledger, answered, hold.hold_id, "Settled.", actor=harness.actor)
    for _ in range(2):
        [done] = retirement.erase_heads(ledger, [old], "On request.", actor=harness.actor)

    assert done.standing == "erased" and len(done.documents) == NUM_REVIEWED
    assert not owned_by(ledger, old) and learned_from(ledger, erased) == []
    bundle = open_bundle(make_bundle(ledger, harness.service.signer, answered))
    assert replayed(harness, bundle.record).verdict == "inputs_erased"
    assert harness.explain(answered, then.position) == then
    harness.assert_consistent()


def test_a_retired_head_is_not_used_and_no_older_one_comes_back(harness):
    review(harness, NEW + 1)
    head_id = train(harness).head.head_id
    retirement.retire_head(harness.ledger, head_id, "Wrong.", actor=harness.actor)

    assert not has_head_call(harness) and due_versions(harness.ledger) == []
    with refused("unknown_head"):
        retirement.retire_head(harness.ledger, "head_0", "Wrong.", actor=harness.actor)


def test_beside_a_remote_server_heads_run_on_exact_until_their_model_is_retired(harness, tiny):
    def usual(body):
        asked = json.dumps(body)
        return completion(
            json.dumps({k: v for k, v in orders.generated(NEW).items() if k in asked})
        )

    home = harness.service.settings.home
    with Scripted(usual=usual) as server:
        remote = {"engine": "openai", "engine_url": server.url, "model": "m"}
        with open_service(Settings(home=home, head_model=str(tiny), threads=1, **remote)) as other:

            def run():
                job = harness.send(order(NEW)[0], "orders")
                asyncio.run(extract(other.ledger, other.engine, job, other.other_engines))
                return harness.explain(job.document_id).extractions[0]

            beside = run()
            engines.retire_model(harness.ledger, str(tiny), "Too small.", actor=harness.actor)
            alone = run()

    assert [(call.stage, call.model) for call in beside.calls][:2] == [
        ("head", str(tiny)),
        ("generation", "m-2026"),
    ]
    assert beside.engine.engine == "openai"
    assert {call.stage for call in alone.calls} == {"generation"}
    assert newest(harness).standing == "retired"


def test_one_process_trains_unasked_when_enough_is_new(harness):
    first, second = (TrainingLoop(harness.service.trainer, name) for name in "ab")
    assert due_versions(harness.ledger) == []
    review(harness, NEW)

    assert asyncio.run(first._hold_lease())
    asyncio.run(second.train_what_is_due())
    assert len(newest(harness).documents) == NUM_REVIEWED
    asyncio.run(first.train_what_is_due())
    assert (len(newest(harness).documents), newest(harness).actor_id) == (13, "system")


def test_cached_states_are_bounded_purged_and_unreadable_without_the_stored_text(tmp_path):
    cache, secret = StatesCache(tmp_path / "states", max_bytes=250), b"secret" * 15
    first, second, third = (Part.new(f"doc_{n}", b"text") for n in range(3))
    for reading in (first, second, third):
        cache.put(reading, b"key", secret)

    assert cache.get(first, b"key") == secret and cache.get(first, b"other") is None
    assert cache.get(Part.new(first.owner, first.content), b"key") is None
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.glob("states/*"))
    cache.purge(second.owner)
    assert cache.get(second, b"key") is None and cache.get(third, b"key") == secret
    cache.put(second, b"key", secret)
    cache.trim()
    assert len(list(tmp_path.glob("states/*"))) == 2
    next(tmp_path.glob("states/*")).write_bytes(b"cut")
    assert sum(cache.get(each, b"key") == secret for each in (first, second, third)) == 1
