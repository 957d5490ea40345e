"""Asks what kind a document is, stores the answers, and requests its extraction."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from app.intake.decision import Decision, decide, decide_by_head, decide_without_model
from app.intake.kinds import PROMPT_OWNER, Kind, plan_naming, read_name
from app.queue.protocol import Job
from app.records.append import SYSTEM, new_id, retrying
from app.records.catalog import engines
from app.records.catalog.other_engines import OtherEngines
from app.records.documents.extraction.calls import Attempt, generate, store_answer
from app.records.intake.kinds import append_kind
from app.records.training.cache import StatesCache
from app.state.calls import Failure
from app.state.catalog import definition_of
from app.state.intake import KindExamples
from app.state.record import DocumentRecord, load_document, load_record
from inference.engine import Answer, Engine
from inference.errors import InferenceError
from ledger.format.contents import Contents, pack
from ledger.format.events import KindAnswered
from ledger.store.ledger import Ledger
from onrecord.errors import Code
from projections.folds.document import Document

if TYPE_CHECKING:
    from app.intake.kind_head import KindScores


class Classifier:
    def __init__(self, ledger: Ledger, others: OtherEngines, cache: StatesCache) -> None:
        self.ledger = ledger
        self._others = others
        self._cache = cache

    async def classify(self, engine: Engine, id_: str, worker: str | None = None) -> Job | None:
        """Returns the document's extraction, or None if it is of no known kind.

        Raises InferenceError, and leaves the document as it is, while the engine is away.
        """
        record = await asyncio.to_thread(load_record, self.ledger, id_)
        if record.document.kind_status == "pending":
            decision = await self._decide(engine, record)
            await asyncio.to_thread(self.record, id_, decision, worker)
        conclusions = (await asyncio.to_thread(load_document, self.ledger, id_)).conclusions
        return Job(id_, conclusions[0].current.extraction.id) if conclusions else None

    @retrying
    def record(self, document_id: str, decision: Decision, worker: str | None = None) -> None:
        """Appends the decision, unless a person or another worker has decided meanwhile."""
        document = load_document(self.ledger, document_id)
        if document.kind_status == "pending":
            append_kind(self.ledger, document, decision, actor=SYSTEM, worker=worker)

    async def _decide(self, engine: Engine, record: DocumentRecord) -> Decision:
        document = record.document
        assert document.intake.classification
        request = document.intake.classification.requested.event
        versions = [record.extractors[id_] for id_ in request.options.extractors]
        offered = await asyncio.to_thread(
            lambda: [definition_of(version, record.contents) for version in versions]
        )
        names, reading = [x.name for x in offered], await asyncio.to_thread(record.load_reading)
        if decision := decide_without_model(reading, offered):
            return decision
        attempt = Attempt(new_id("try"), Job(document.id, request.classification_id), PROMPT_OWNER)
        scores = await self._ask_head(attempt, names, reading.text)
        if scores and (decision := decide_by_head(scores, names)):
            return decision
        known = await asyncio.to_thread(engines.register, self.ledger, engine.info)
        call = plan_naming(list(map(Kind.of, offered)), reading.text, engine)
        engines.require_model_in_service(known)
        stage = attempt.add_stage(KindAnswered, known, engine.info, (call,))
        await generate(self.ledger, engine, stage)
        answer = await asyncio.to_thread(self._last_answer, document, attempt)
        if isinstance(answer, Answer):
            return decide(offered, reading.text, read_name(answer), scores)
        if answer.code in engines.SERVER_FAULTS:
            raise InferenceError(Code(answer.code), answer.text)
        return Decision(None, f"The model gave no answer: {answer.text}", "rule")

    def _last_answer(self, document: Document, attempt: Attempt) -> Answer | Failure:
        """Reads the answer back, so that the decision rests on what is stored."""
        events = (envelope.event for envelope in self.ledger.about(document.id))
        *_, call = (x for x in events if isinstance(x, KindAnswered) and x.attempt == attempt.id)
        contents = Contents(self.ledger.parts)
        erased = Failure(code=Code.ERASED, text="The document was erased.")
        return contents.get(call.answer, Answer) or contents.get(call.error, Failure) or erased

    async def _ask_head(
        self, attempt: Attempt, extractors: Sequence[str], text: str
    ) -> "KindScores | None":
        # Imported here because they load NumPy, which most commands do without.
        from app.intake.kind_head import KindScores, encode, head_answer, plan_reading
        from app.records.intake.kind_examples import find_examples, load_means

        ledger = self.ledger
        examples = await asyncio.to_thread(find_examples, ledger, extractors)
        engine = await asyncio.to_thread(self._others.for_heads_if_available) if examples else None
        if not engine or not (means := await load_means(ledger, engine, self._cache, examples)):
            return None
        call = plan_reading(text, engine)
        answer = head_answer(means, await encode(call.request.token_ids, engine))

        def store() -> None:
            used = KindExamples(examples=tuple(examples))
            [part] = ledger.deduplicate([pack(PROMPT_OWNER, used)])
            known = engines.register(ledger, engine.info)
            event = partial(KindAnswered, examples=part.ref)
            store_answer(
                ledger, attempt.add_stage(event, known, engine.info, (call,)), 0, answer, part
            )

        await asyncio.to_thread(store)
        return KindScores.model_validate_json(answer.text)
