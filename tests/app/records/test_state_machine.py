"""Any sequence of operations leaves a ledger that verifies, rebuilds, and keeps its past."""

import contextlib
import itertools

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from app.audit.export.export import export
from app.audit.verify.bundle import open_bundle
from app.audit.verify.bundle_writer import make_bundle
from app.records.catalog import engines, extractors
from app.records.documents import conclude, retention, review
from app.records.documents.decisions import decide
from app.state.record import load_document
from app.state.search import Filter
from app.worker import recovery
from ledger.format.events import EVENT_TYPES
from onrecord.errors import RefusalError
from projections import tables
from projections.rebuild import rebuild
from tests.harness import open_harness

SALE = """\
name: sale
precedents: 1
review_below: 0
fields:
  items: {type: list, fields: {name: text, amount: money}}
  total: {type: money, label: false}
checks: [sum(items.amount) == total]
"""
TEA, BUN = {"name": "Tea", "amount": "4.00"}, {"name": "Bun", "amount": "5.00"}
OUTPUTS = [
    {"items": [TEA, BUN], "total": "9.00"},
    {"items": [TEA], "total": "9.00"},
    {"items": [TEA, BUN], "total": None},
    "nonsense",
]
ANSWERS = st.sampled_from(OUTPUTS)
CHANGES = st.sampled_from([{"total": "4.00"}, {"total": None}, {"items.0": BUN}, {"items": [TEA]}])
PICK = st.integers(0, 99)
ADMINISTRATION = st.sampled_from(["register", "promote", "retire", "rotate", "retire model"])
# Events that need another engine or way in, a dozen reviews, a policy, a key or a changed host.
# tests/released requires every type in a golden ledger, which it verifies and rebuilds.
TESTED_APART = {
    "AnswerReported",
    "ClockReset",
    "ControlsSet",
    "DocumentFound",
    "HeadAnswered",
    "HeadErased",
    "HeadFitted",
    "HeadRetired",
    "KeyExpirySet",
    "KindAnswered",
    "KindDecided",
    "KindRequested",
    "MembersFound",
    "PagesSplit",
    "PersonAdmitted",
    "PrincipalRevoked",
    "ReadsSealed",
    "RetentionRunStarted",
    "RetentionScheduled",
    "SecondModelAnswered",
    "SignerStarted",
    "ThresholdsCalibrated",
    "UploadRefused",
}


def pick(options, number):
    return options[number % len(options)]


class DocumentStateMachine(RuleBasedStateMachine):
    def __init__(self, home, model):
        super().__init__()
        self.stack = contextlib.ExitStack()
        self.harness = self.stack.enter_context(open_harness(home, model))
        self.ledger, self.model = self.harness.ledger, str(model)
        self.by = {"actor": self.harness.actor}
        self.jobs, self.erased, self.past, self.exports = [], set(), {}, {}
        self.corrected = {}

    def document(self, number):
        return pick(self.jobs, number).document_id

    @contextlib.contextmanager
    def attempt(self):
        """An operation may be refused, and has then appended nothing."""
        head = self.harness.head
        try:
            yield
        except RefusalError:
            assert self.harness.head == head

    @initialize(answer=ANSWERS)
    def start(self, answer):
        self.harness.register(SALE)
        self.send(answer, 0)

    @rule(answer=st.none() | ANSWERS, variant=st.integers(0, 2))
    def send(self, answer, variant):
        with self.attempt():
            text = f"Quince Cafe {'*' * variant}\nTea 4.00\nBun 5.00\nTotal 9.00\n"
            self.jobs.append(self.harness.send(text, "sale"))
            if answer:
                self.harness.run(self.jobs[-1], answer)

    @rule(number=PICK, candidate=st.booleans(), answer=st.none() | ANSWERS)
    def reextract(self, number, candidate, answer):
        with self.attempt():
            self.jobs.append(self.harness.request(self.document(number), candidate=candidate))
            if answer:
                self.harness.run(self.jobs[-1], answer)

    @rule(number=PICK, answer=ANSWERS)
    def work(self, number, answer):
        self.harness.run(pick(self.jobs, number), answer)

    @rule(number=PICK)
    def interrupt(self, number):
        job = pick(self.jobs, number)
        recovery.interrupt(self.ledger, job, lambda _: [job], max_attempts=2)

    @rule(number=PICK)
    def reparse(self, number):
        with self.attempt():
            conclude.reparse(self.ledger, pick(self.jobs, number), **self.by)

    @rule(number=PICK)
    def promote(self, number):
        with self.attempt():
            review.promote(self.ledger, pick(self.jobs, number).extraction_id, "Why.", **self.by)

    @rule(number=PICK, changes=CHANGES)
    def correct(self, number, changes):
        with self.attempt():
            view = self.harness.correct(self.document(number), **changes)
            name = next(iter(changes)).partition(".")[0]
            self.corrected[view.document_id, name] = view.fields[name].value

    @rule(number=PICK)
    def approve(self, number):
        with self.attempt():
            self.harness.approve(self.document(number))

    @rule(number=PICK)
    def revoke(self, number):
        with self.attempt():
            review.revoke_approval(self.ledger, self.document(number), "Why.", **self.by)

    @rule(
        number=PICK,
        operation=st.sampled_from(
            [retention.withdraw, retention.reinstate, retention.place_hold, decide]
        ),
    )
    def note(self, number, operation):
        with self.attempt():
            operation(self.ledger, self.document(number), "Why.", **self.by)

    @rule(number=PICK)
    def release(self, number):
        with self.attempt():
            retention.release_hold(self.ledger, self.document(number), None, "Why.", **self.by)

    @rule(number=PICK)
    def erase(self, number):
        with self.attempt():
            self.erased.add(self.harness.erase(self.document(number)).document_id)

    @rule(number=PICK, change=ADMINISTRATION)
    def administer(self, number, change):
        with self.attempt():
            if change == "register":
                self.harness.register(f"{SALE}description: d{number}\n")
            elif change == "retire":
                extractors.retire(self.ledger, f"sale@{1 + number % 2}", "Why.", **self.by)
            elif change == "promote":
                extractors.promote(self.ledger, f"sale@{1 + number % 2}", "Why.", **self.by)
            elif change == "rotate":
                self.harness.service.signer.rotate(self.harness.actor)
            else:
                engines.retire_model(self.ledger, self.model, "Why.", **self.by)

    @rule(number=PICK)
    def bundle(self, number):
        signer, document_id = self.harness.service.signer, self.document(number)
        opened = open_bundle(make_bundle(self.ledger, signer, document_id), signer.verifier_key())
        assert opened.record.document == load_document(self.ledger, document_id)

    @invariant()
    def live_state_is_rebuilt_state(self):
        assert rebuild(self.ledger, check=True).drifted == ()

    @invariant()
    def corrections_stand(self):
        for (document_id, name), value in self.corrected.items():
            if document_id not in self.erased:
                assert plain_value(self.harness.values(document_id)[name]) == plain_value(value)

    @invariant()
    def remember_the_present(self):
        if (head := self.harness.head) not in self.exports:
            self.exports[head] = self.export(head)
            for document_id in {job.document_id for job in self.jobs}:
                # What waits for a worker is the queue's state, and is not on record.
                now = self.harness.explain(document_id).model_copy(update={"waiting": ()})
                self.past[document_id, head] = now.model_dump_json()

    def export(self, position):
        chunks = export(self.ledger, Filter(status="accepted"), position, "jsonl")
        return b"".join(chunks).decode().splitlines()

    def teardown(self):
        with self.stack:
            live = rebuild(self.ledger, check=True).digest
            tables.metadata.drop_all(self.ledger.database)
            tables.install(self.ledger.database)
            assert rebuild(self.ledger).digest == live
            self.harness.assert_consistent()
            for (document_id, position), then in self.past.items():
                # An erasure reaches the document, its duplicates and prompts that quoted it.
                if not any(erased in then for erased in self.erased):
                    assert self.harness.explain(document_id, position).model_dump_json() == then
            for position, lines in self.exports.items():
                if not any(erased in line for erased in self.erased for line in lines):
                    assert self.export(position) == lines


def plain_value(value):
    if isinstance(value, list):
        return [{name: cell.value for name, cell in row.items()} for row in value]
    return value


def test_the_record_holds_under_any_sequence_of_operations(tmp_path, tiny):
    homes = (tmp_path / str(number) for number in itertools.count())
    run_state_machine_as_test(
        lambda: DocumentStateMachine(next(homes), tiny),
        settings=settings(max_examples=20, stateful_step_count=20),
    )


def test_the_record_holds_through_every_kind_of_event(tmp_path, tiny):
    """Random sequences are mostly refused at some point, so one is spelled out that never is."""
    machine = DocumentStateMachine(tmp_path, tiny)
    right, short, _, nonsense = OUTPUTS
    for step, *arguments in [
        (machine.start, short),
        (machine.note, 0, decide),
        (machine.correct, 0, {"items.1": BUN}),
        (machine.approve, 0),
        (machine.revoke, 0),
        (machine.approve, 0),
        (machine.send, right, 1),
        (machine.administer, 0, "register"),
        (machine.reextract, 0, True, short),
        (machine.promote, 2),
        (machine.reparse, 2),
        (machine.reextract, 1, False, nonsense),
        (machine.note, 1, retention.withdraw),
        (machine.note, 1, retention.reinstate),
        (machine.note, 0, retention.place_hold),
        (machine.release, 0),
        (machine.send, right, 2),
        (machine.administer, 0, "rotate"),
        (machine.send, None, 2),
        (machine.interrupt, 5),
        (machine.interrupt, 5),
        (machine.erase, 4),
        (machine.administer, 0, "promote"),
        (machine.administer, 0, "retire"),
        (machine.administer, 0, "retire model"),
        (machine.bundle, 1),
    ]:
        step(*arguments)
        machine.live_state_is_rebuilt_state()
        machine.corrections_stand()
        machine.remember_the_present()
    seen = {envelope.type for envelope in machine.ledger.read()}
    machine.teardown()
    assert seen == EVENT_TYPES.keys() - TESTED_APART
