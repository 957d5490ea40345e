"""Extracts labelled documents in a scratch ledger, through the same code as real ingestion."""

import asyncio
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from app.cli import options as o
from app.cli.batch import Item, answer_as_candidates, run_all
from app.cli.labels import Sample
from app.cli.render.heads import show_training
from app.cli.render.output import err, print_error, print_json, print_note, progress
from app.extraction.evaluate.baseline import conclude_without_model
from app.extraction.evaluate.gold import assign_folds
from app.extraction.evaluate.scoring import LabelledResult
from app.extraction.spec.extractor import Extractor
from app.queue.protocol import Job
from app.records.catalog import extractors
from app.records.documents import review
from app.records.documents.ingest import ExtractionOptions, ingest
from app.settings import load_settings
from app.state.record import load_document
from app.state.views import view_outcome
from app.wiring import Service
from app.worker.loop import Outcome
from ledger.format.contents import Contents
from onrecord.errors import RefusalError

# Each document is then extracted with four fifths of what the real ledger has to learn from.
NUM_FOLDS = 5
# Enough to tell whether a head is better than generation, which takes far longer for a document.
NUM_COMPARED = 30


@dataclass(frozen=True)
class Trial:
    """How to run the documents."""

    extractor: Extractor
    locale: str | None
    """If given, it takes the place of a stored document's own."""
    as_json: bool
    learns: bool = False
    """Whether the extractor is trained on the examples, which are otherwise only precedents."""

    def options(self, sample: Sample) -> ExtractionOptions:
        return ExtractionOptions(self.extractor.name, self.locale or sample.locale)


def cross_validate(trial: Trial, documents: list[Sample]) -> list[LabelledResult]:
    """Extracts each fold of the documents, with the other folds loaded as reviewed."""
    folds = assign_folds([each.text for each in documents], NUM_FOLDS)
    dealt = list(zip(documents, folds, strict=True))
    results: list[LabelledResult] = []
    for held_out in sorted(set(folds)):
        examples = [each for each, fold in dealt if fold != held_out]
        results += run_trial(trial, examples, [each for each, fold in dealt if fold == held_out])
    return results


def run_trial(
    trial: Trial, examples: list[Sample], documents: list[Sample]
) -> list[LabelledResult]:
    """Loads the examples as reviewed documents, then extracts the documents."""
    with tempfile.TemporaryDirectory(prefix="onrecord-eval-") as home:
        scratch = load_settings().in_scratch_home(Path(home))
        with o.open_for_writing(scratch) as (service, actor):
            extractors.register(service.ledger, trial.extractor, actor=actor)
            document_ids = _load(service, trial, examples, actor)
            if trial.learns and document_ids:
                _learn(service, trial, document_ids, actor)
            return _extract(service, trial, documents, actor)


def run_baseline(trial: Trial, documents: list[Sample]) -> list[LabelledResult]:
    """Concludes the documents by the rules alone. It needs neither a model nor a ledger."""
    results: list[LabelledResult] = []
    for document in documents:
        try:
            reading = document.submit().reading
        except RefusalError as refusal:
            print_error(refusal, trial.as_json, id=document.id, fields={})
            results.append((document.id, document.gold, {}))
            continue
        locale = trial.options(document).locale or trial.extractor.locale
        findings = conclude_without_model(trial.extractor, reading, locale)
        results.append((document.id, document.gold, findings.fields))
        if trial.as_json:
            status = "needs_review" if findings.reasons else "accepted"
            shown = findings.model_dump(mode="json", include={"reasons", "fields"})
            print_json(shown, id=document.id, status=status)
    return results


def _load(service: Service, trial: Trial, examples: list[Sample], actor: str) -> list[str]:
    document_ids = []
    with progress("Loading labelled documents", len(examples)) as tick:
        for example in examples:
            job = ingest(service.ledger, example.submit(), trial.options(example), actor=actor)
            review.label(service.ledger, job, example.gold, actor=actor)
            document_ids.append(job.document_id)
            tick()
    return document_ids


def _learn(service: Service, trial: Trial, document_ids: list[str], actor: str) -> None:
    """Generates answers beside the labels, as a live ledger would have them, and then trains."""
    ledger, name = service.ledger, trial.extractor.name
    # A threshold rests on every answer.
    compared = document_ids if trial.extractor.states_max_error else document_ids[:NUM_COMPARED]
    answer_as_candidates(service, compared, name, actor)
    version = extractors.resolve(ledger, name)
    done = asyncio.run(service.trainer.train(version, actor=actor, progress=progress))
    err.print(show_training(done))


def _extract(
    service: Service, trial: Trial, documents: list[Sample], actor: str
) -> list[LabelledResult]:
    """A document that is refused or fails has no fields, and so counts as wrong."""
    ledger = service.ledger
    results: list[LabelledResult] = []

    def request(document: Sample) -> Job:
        submission, options = document.submit(), trial.options(document)
        return ingest(ledger, submission, options, actor=actor, worker=service.prepare_worker())

    def collect(item: Item, outcome: Outcome) -> None:
        assert outcome
        labelled = documents[len(results)]
        if isinstance(outcome, RefusalError):
            print_error(outcome, trial.as_json, **item.about, fields={})
            results.append((labelled.id, labelled.gold, {}))
            return
        document = load_document(ledger, outcome.document_id)
        view = view_outcome(document, outcome.extraction_id, Contents(ledger.parts))
        results.append((labelled.id, labelled.gold, view.fields))
        if trial.as_json:
            print_json(
                view.model_dump(mode="json", include={"status", "reasons", "fields"}), **item.about
            )
        elif view.status == "failed":
            print_note(f"{labelled.id} failed: {view.reasons[0].detail}")

    run_all(service, [Item({"id": each.id}, partial(request, each)) for each in documents], collect)
    return results
