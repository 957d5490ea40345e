"""Fits an extractor version's heads to its reviewed documents, and records the result."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial

from app.extraction.heads.calls import can_have_head
from app.extraction.heads.fitting import FittedHead, ReviewedDocument, fit_heads
from app.extraction.heads.head import Head
from app.extraction.heads.snippets import Snippet, make_snippets
from app.extraction.rows.read import is_row_list
from app.extraction.spec.extractor import Extractor
from app.records.append import new_id, retrying
from app.records.catalog import engines
from app.records.training.cache import StatesCache
from app.records.training.comparison import compare, worth_of_agreement
from app.records.training.reviews import Review
from app.records.training.states import encode_reviews
from app.state.learning.head_answers import HeadWeights
from app.state.learning.heads import HeadFigures, LearnedDocument, Lineage, lineage_of, newest_heads
from inference.engine import EngineInfo
from inference.hidden_states import StatesEngine
from ledger.format.contents import Contents, pack
from ledger.format.events import HEADS, HeadFitted
from ledger.format.parts import Part
from ledger.store.ledger import Ledger
from projections.folds.catalog import ExtractorVersion, expected_version
from projections.folds.document import fold_document
from projections.folds.heads import KnownHead, fold_heads

# Takes what is being done and how many steps it has, and gives a function to call after each.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


async def fit_to_reviews(
    extractor: Extractor,
    reviews: Sequence[Review],
    engine: StatesEngine,
    cache: StatesCache,
    progress: Progress,
) -> dict[str, FittedHead]:
    specs = [spec for spec in extractor.fields if can_have_head(spec) or is_row_list(spec)]
    if not specs:
        return {}
    examples = [*reviews, *map(_as_review, make_snippets(extractor, len(reviews)))]
    with progress("Reading reviewed documents", len(examples)) as tick:
        encoded = await encode_reviews(extractor, examples, engine, cache, tick)
    documents = [
        ReviewedDocument(review.document_id, states, review.labels)
        for review, states in zip(examples, encoded, strict=True)
    ]
    fit = partial(
        fit_heads, extractor, documents[: len(reviews)], made_up=documents[len(reviews) :]
    )
    fitted: dict[str, FittedHead] = {}
    with progress("Fitting heads", len(specs)) as tick:
        # A field at a time, so that a server that is stopping waits for one at most.
        for spec in specs:
            fitted |= await asyncio.to_thread(fit, fields=[spec.name])
            tick()
    return fitted


def _as_review(snippet: Snippet) -> Review:
    """A snippet hides nothing, so its states are cached under a salt that is always the same."""
    reading = Part("snippets", b"", pack("snippets", snippet.reading).content)
    return Review("snippet", 0, reading, None, snippet.fields, {})


def describe_fit(
    extractor: Extractor, fitted: Mapping[str, FittedHead], reviews: Sequence[Review]
) -> tuple[dict[str, Head], Lineage]:
    """The heads that proved better than generation, and the record of how they came about."""
    by_id = {review.document_id: review for review in reviews}
    figures: list[HeadFigures] = [
        compare(spec, fitted[spec.name], by_id) for spec in extractor.only(fitted).fields
    ]
    used = {each.field: fitted[each.field] for each in figures if each.used}
    learned = {id_ for each in fitted.values() for id_ in each.document_ids}
    any_head = next(iter(fitted.values())).head
    lineage = Lineage(
        layers=any_head.layers,
        settings=any_head.settings.model_dump(),
        documents=tuple(
            LearnedDocument(document_id=review.document_id, revision=review.revision)
            for review in reviews
            if review.document_id in learned
        ),
        figures=tuple(figures),
        # The bound of `max_error` is proved for a head's own confidence, so that must stand.
        agreement=1.0 if extractor.states_max_error else worth_of_agreement(extractor, used, by_id),
    )
    return {name: each.head for name, each in used.items()}, lineage


@retrying
def record_head(
    ledger: Ledger,
    version: ExtractorVersion,
    engine: EngineInfo,
    heads: Mapping[str, Head],
    lineage: Lineage,
    *,
    actor: str,
) -> KnownHead | None:
    """Appends a head, unless the same one is in place. None if one of its documents has gone."""
    known = engines.require_model_in_service(engines.register(ledger, engine))
    subjects = ledger.about_many([HEADS, *(each.document_id for each in lineage.documents)])
    learned = (fold_document(subjects[each.document_id]) for each in lineage.documents)
    if not all(document and document.state == "active" for document in learned):
        return None
    stored = HeadWeights(fields=dict(heads), agreement=lineage.agreement)
    weights = pack(new_id("head"), stored)
    described = pack(version.id, lineage)
    event = HeadFitted(
        head_id=weights.owner,
        extractor=version.name,
        extractor_version=version.version,
        engine_id=known.id,
        model_weights=engine.model.weights,
        numerics_version=engine.numerics_version,
        fields=tuple(heads),
        num_documents=len(lineage.documents),
        lineage=described.ref,
        weights=weights.ref,
    )
    contents = Contents(ledger.parts)
    for head in newest_heads(fold_heads(subjects[HEADS]).values()):
        alike = head.extractor_version == version.id and head.states == event.states
        if (
            alike
            and not head.retired
            and lineage_of(head, contents) == lineage
            and contents.get(head.fitted.event.weights, HeadWeights) == stored
        ):
            return head
    unchanged: dict[str, int] = {}
    for subject, seen in subjects.items():
        unchanged |= expected_version(subject, seen)
    added = ledger.append([event], actor=actor, parts=[weights, described], unchanged=unchanged)
    return fold_heads(added)[event.head_id]
