"""A test harness: a real service on a tiny model, driven through the shared operations."""

import asyncio
import json
from contextlib import contextmanager

import pytest

from app.audit.explain.explain import explain
from app.audit.verify.integrity import verify_ledger
from app.extraction.definition import parse_extractor
from app.records.catalog import extractors
from app.records.catalog.principals import shell_actor
from app.records.documents import retention, review
from app.records.documents.extraction.extract import extract
from app.records.documents.ingest import ExtractionOptions, ingest, reextract
from app.records.documents.submission import read_submission
from app.settings import Settings
from app.state.record import load_document
from app.state.views import view_conclusion
from app.wiring import open_service
from ledger.format.contents import Contents
from onrecord.errors import RefusalError
from projections.rebuild import rebuild

BILL = """\
name: bill
locale: en_GB
precedents: 1
review_below: 0
template: "{{ document }}"
fields:
  shop: {type: text, max_length: 30}
  date: {type: date}
  total: {type: money, label: false}
"""
TEXT = "Quince Cafe\n14 Mar 2023\nDeposit 50.00\nTotal 9.00\n"
ANSWER = {"shop": "Quince Cafe", "date": "14 Mar 2023", "total": "9.00"}


class ForcedAnswerEngine:
    """Wraps the real engine, and forces its answer with a grammar that allows only that one."""

    def __init__(self, engine, answer):
        self._engine = engine
        self._answer = answer

    def __getattr__(self, name):
        return getattr(self._engine, name)

    async def generate(self, request):
        if not isinstance(text := self._answer, str):
            asked = {
                key: value for key, value in text.items() if f'\\"{key}\\": ' in request.grammar
            }
            text = json.dumps(asked, ensure_ascii=False)
        grammar = f"start: {json.dumps(text)}"
        answer = await self._engine.generate(request.model_copy(update={"grammar": grammar}))
        # The only runners-up are other spellings of the same text. No rule should outweigh it.
        steps = tuple(
            step.model_copy(update={"margin": step.margin + 40}) if step.runner_up else step
            for step in answer.steps
        )
        return answer.model_copy(update={"steps": steps})


class Harness:
    def __init__(self, service):
        self.service = service
        self.ledger = service.ledger
        self.actor = shell_actor(self.ledger)
        self.register(BILL)

    def register(self, source):
        return extractors.register(
            self.ledger, parse_extractor(source.encode(), "test.yaml"), actor=self.actor
        )

    def send(self, text=TEXT, extractor="bill", **label):
        submission = read_submission(text.encode(), **label)
        return ingest(self.ledger, submission, ExtractionOptions(extractor), actor=self.actor)

    def request(self, document_id, extractor=None, **options):
        return reextract(
            self.ledger, document_id, ExtractionOptions(extractor, **options), actor=self.actor
        )

    def run(self, job, answer=ANSWER):
        """Runs the job with the given answer forced. With None, the model chooses."""
        engine = self.service.engine
        asyncio.run(
            extract(
                self.ledger,
                ForcedAnswerEngine(engine, answer) if answer else engine,
                job,
                self.service.other_engines,
            )
        )
        return job

    def extract(self, text=TEXT, answer=ANSWER, **more):
        return self.run(self.send(text, **more), answer).document_id

    def reextract(self, document_id, answer=ANSWER, **options):
        return self.run(self.request(document_id, **options), answer).extraction_id

    def correct(self, document_id, reason="Misread.", revision=None, **changes):
        return review.correct(
            self.ledger, document_id, changes, reason, actor=self.actor, revision=revision
        )

    def approve(self, document_id):
        return review.approve(self.ledger, document_id, "Looks right.", actor=self.actor)

    def erase(self, document_id, days=0):
        return retention.erase(
            self.ledger, document_id, "On request.", actor=self.actor, min_retention_days=days
        )

    def conclusion(self, document_id):
        first = load_document(self.ledger, document_id).conclusions[0]
        return view_conclusion(first, Contents(self.ledger.parts))

    def values(self, document_id):
        return {name: field.value for name, field in self.conclusion(document_id).fields.items()}

    def explain(self, document_id, as_of=None, **more):
        return explain(
            self.ledger, document_id, as_of=None if as_of is None else str(as_of), **more
        )

    @property
    def head(self):
        return self.ledger.size() - 1

    def assert_consistent(self):
        self.service.signer.checkpoint()
        assert verify_ledger(self.ledger, self.service.signer).events == self.ledger.size()
        assert rebuild(self.ledger, check=True).drifted == ()


@contextmanager
def open_harness(home, model, database_url=None):
    settings = Settings(home=home, model=str(model), database_url=database_url, threads=1)
    with open_service(settings) as service:
        yield Harness(service)


@contextmanager
def refused(code):
    with pytest.raises(RefusalError) as caught:
        yield caught
    assert caught.value.code == code


def reasons(conclusion):
    return [(reason.code, reason.field) for reason in conclusion.reasons]
