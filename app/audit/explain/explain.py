"""Builds a document's explanation from stored facts. It never calls a model."""

import base64
from collections.abc import Iterator
from dataclasses import replace

from app.audit.explain.attested import find_attested
from app.audit.explain.explanation import (
    CallView,
    EventView,
    Explanation,
    ExtractionView,
    FieldAccount,
    Inclusion,
    ParseView,
    Proof,
    ReadingView,
    ReportView,
    RevisionView,
    SegmentView,
)
from app.audit.explain.fragility import Fragility, fragility
from app.audit.explain.intake import view_intake
from app.audit.explain.summaries import summarise_event, summarise_fields
from app.audit.explain.waiting import find_waiting_reason
from app.extraction.spec.paths import is_within, split_path
from app.reading.result import Reading
from app.state.as_of import resolve_position
from app.state.calls import CallInputs, Failure
from app.state.catalog import view_engine, view_extractor
from app.state.changes import diff_fields, fields_of, view_decision
from app.state.learning.heads import view_head
from app.state.record import DocumentRecord, load_document, load_record, pick_conclusion
from app.state.views import failure_reason, find_first_copy, view_conclusion, view_facts
from inference.engine import Answer, Segment
from ledger.format.contents import Contents, Report
from ledger.format.envelope import Envelope
from ledger.format.events import AnswerReported, HeadAnswered, ModelAnswered
from ledger.format.fields import Field, Findings
from ledger.store.ledger import Ledger
from ledger.store.tree import Tree
from onrecord.errors import Code, RefusalError
from onrecord.proofs.merkle import leaf_hash
from projections.folds.conclusion import Conclusion
from projections.folds.extraction import Extraction, stage_of
from projections.folds.fact import Fact


def explain(
    ledger: Ledger,
    document_id: str,
    *,
    as_of: str | None = None,
    extractor: str | None = None,
    field: str | None = None,
    with_withdrawn: bool = True,
) -> Explanation:
    """Explains a document. `with_withdrawn=False` hides withdrawn precedents' turns in prompts."""
    record = load_record(ledger, document_id, resolve_position(ledger, as_of))
    if not with_withdrawn:
        hidden = {id_ for id_ in record.precedents if load_document(ledger, id_).state != "active"}
        shown = Contents(lambda refs: ledger.parts(r for r in refs if r.owner not in hidden))
        record = replace(record, contents=shown)
    duplicate_of = find_first_copy(ledger, record.document, record.contents)
    proof = prove_conclusions(Tree(ledger), record)
    explained = explain_record(record, proof, duplicate_of, extractor=extractor, field=field)
    attested = find_attested(ledger, record.document.envelopes)
    explained = explained.model_copy(update={"attested": attested})
    if as_of is not None:  # The queue keeps no past.
        return explained
    listed = (record.document.extractions[each.extraction_id] for each in explained.extractions)
    reasons = (find_waiting_reason(ledger, each) for each in listed)
    return explained.model_copy(update={"waiting": tuple(filter(None, reasons))})


def explain_record(
    record: DocumentRecord,
    proof: Proof,
    duplicate_of: str | None = None,
    *,
    extractor: str | None = None,
    field: str | None = None,
) -> Explanation:
    document, contents = record.document, record.contents
    file = document.received.event.file
    contents.preload(ref for each in document.envelopes for ref in each.parts if ref != file)
    conclusions = [pick_conclusion(document, extractor)] if extractor else document.conclusions
    names = {conclusions[0].extractor} if extractor else set(document.by_extractor)
    reading = contents.get(document.reading, Reading)
    answers = (
        [a for c in conclusions for a in summarise_fields(record, c, reading)] if reading else []
    )
    history = [revision for each in conclusions for revision in _view_history(record, each, field)]
    fragilities = (fragility(document.id, each, contents) for each in conclusions)
    asked = document.intake.classification
    kind_calls = tuple(_view_call(record, call) for call in (asked.calls if asked else ()))
    return Explanation(
        document_id=document.id,
        position=record.position,
        answers=_select_answers(field, answers),
        conclusions=tuple(view_conclusion(each, contents) for each in conclusions),
        fragility=tuple(_select_fragility(field, each) for each in fragilities if each),
        history=tuple(sorted(history, key=lambda revision: revision.position)),
        decisions=tuple(
            view_decision(document, decision, contents)
            for decision in document.decisions
            if decision.event.extractor in names
        ),
        document=view_facts(document, contents, duplicate_of),
        reading=ReadingView.model_validate(reading, from_attributes=True) if reading else None,
        events=tuple(
            EventView(**dict(summarise_event(record, each)), type=each.type, stream=each.stream)
            for each in document.envelopes
        ),
        extractions=tuple(
            _view_extraction(record, extraction)
            for extraction in document.extractions.values()
            if extraction.request.extractor in names
        ),
        proof=proof,
        intake=view_intake(record, kind_calls),
    )


def _select_answers(field: str | None, answers: list[FieldAccount]) -> tuple[FieldAccount, ...]:
    chosen = tuple(a for a in answers if field is None or is_within(a.field, field))
    if answers and not chosen:
        names = ", ".join(dict.fromkeys(split_path(answer.field).name for answer in answers))
        raise RefusalError(Code.UNKNOWN_FIELD, f"There is no field {field!r}, only: {names}.")
    return chosen


def _concerns(name: str, path: str | None) -> bool:
    """Whether a field is in the object that a path names, or holds the cell that it names."""
    return path is None or is_within(name, path) or is_within(path, name)


def _select_fragility(field: str | None, found: Fragility) -> Fragility:
    chosen = tuple(each for each in found.fields if _concerns(each.field, field))
    return found.model_copy(update={"fields": chosen})


def _view_history(
    record: DocumentRecord, conclusion: Conclusion, field: str | None
) -> Iterator[RevisionView]:
    before: dict[str, Field] = {}
    for revision in conclusion.history:
        after = fields_of(revision.findings, record.contents)
        changes = diff_fields(before, after)
        yield RevisionView(
            **dict(summarise_event(record, revision.fact)),
            extractor=conclusion.extractor,
            extraction_id=revision.extraction.id,
            cause=revision.cause,
            status=revision.status,
            rule=revision.extraction.request.rule,
            changes=tuple(each for each in changes if _concerns(each.field, field)),
        )
        before = after


def _view_extraction(record: DocumentRecord, extraction: Extraction) -> ExtractionView:
    contents, engine_id = record.contents, extraction.engine_id

    def is_late(call: ModelAnswered) -> bool:
        return extraction.status != "pending" and call.attempt != extraction.attempt

    # An attempt's calls are recorded as they end, which differs from run to run.
    attempts = dict.fromkeys(call.event.attempt for call in extraction.calls)
    calls = (call for attempt in attempts for call in extraction.calls_of(attempt))
    return ExtractionView(
        extraction_id=extraction.id,
        requested=summarise_event(record, extraction.requested),
        status=extraction.status,
        current=any(c.current.extraction is extraction for c in record.document.conclusions),
        candidate=extraction.request.candidate,
        locale=extraction.request.locale,
        engine=view_engine(record.engines[engine_id], contents) if engine_id else None,
        extractor=view_extractor(record.extractor_of(extraction), contents),
        heads=tuple(
            view_head(record.heads[id_], record.engines, contents) for id_ in extraction.head_ids
        ),
        calls=tuple(_view_call(record, call, is_late(call.event)) for call in calls),
        parses=tuple(
            ParseView(
                position=parse.position,
                time=parse.time,
                parser_version=parse.event.parser_version,
                findings=contents.get(parse.event.findings.part, Findings),
            )
            for parse in extraction.parses
        ),
        failure=failure_reason(extraction, contents),
        reported=_view_report(record, extraction.reported) if extraction.reported else None,
    )


def _view_report(record: DocumentRecord, fact: Fact[AnswerReported]) -> ReportView:
    who, report = (
        summarise_event(record, fact).actor,
        record.contents.get(fact.event.report, Report),
    )
    return ReportView(
        position=fact.position,
        summary=f"{who.name or who.id} reported this as an answer of {fact.event.model}. "
        "onrecord did not see the call, and guarantees nothing of it.",
        model=fact.event.model,
        prompt=report.prompt if report else None,
        parameters=report.parameters if report else None,
        raw_output=report.raw_output if report else None,
    )


def _view_call(
    record: DocumentRecord, fact: Fact[ModelAnswered], superseded: bool = False
) -> CallView:
    call, contents = fact.event, record.contents
    segments = [contents.get(ref, Segment) for ref in call.prompt]
    # A prompt with a turn missing is not the one that was sent, so it is shown whole or not at all.
    whole = [segment for segment in segments if segment] if all(segments) else None
    inputs, answer = contents.get(call.recipe, CallInputs), contents.get(call.answer, Answer)
    outcome = answer or contents.get(call.error, Failure)
    remote = outcome.remote if outcome else None
    return CallView(
        position=fact.position,
        time=fact.time,
        superseded=superseded,
        stage=stage_of(call),
        head_id=call.head_id if isinstance(call, HeadAnswered) else None,
        engine_id=call.engine_id,
        model=record.engines[call.engine_id].registered.event.model,
        guarantee=call.guarantee,
        prompt="".join(map(_format_turn, whole)) if whole else None,
        prompt_token_ids=tuple(id_ for each in whole or () for id_ in each.token_ids) or None,
        segments=tuple(
            SegmentView(
                owner=ref.owner,
                role=segment.role if segment else None,
                text=segment.text if segment else None,
            )
            for ref, segment in zip(call.prompt, segments, strict=True)
        ),
        context=inputs.context if inputs else None,
        grammar=inputs.grammar if inputs else None,
        followed_grammar=answer.followed_grammar if answer else None,
        parameters=inputs.parameters if inputs else None,
        raw_output=answer.text if answer else None,
        output_token_ids=tuple(answer.token_ids if answer else ()) or None,
        finish_reason=answer.finish_reason if answer else None,
        logits_digest=answer.logits_digest if answer else None,
        digest_scheme=answer.digest_scheme if answer else None,
        steps=answer.steps if answer else None,
        conditions=answer.conditions if answer else None,
        request_body=remote.body(whole) if remote and whole else None,
        remote=remote,
        error=contents.note(call.error),
    )


def _format_turn(turn: Segment) -> str:
    return f"{turn.role}: {turn.text}\n" if turn.role else turn.text


def prove_conclusions(tree: Tree, record: DocumentRecord) -> Proof:
    size = record.position + 1
    intake = record.document.intake
    facts = record.document.received, intake.found, *intake.splits[-1:], *intake.kinds[-1:]
    positions = {fact.position for fact in facts if fact}
    for now in (conclusion.current for conclusion in record.document.conclusions):
        answers = *now.extraction.deciding_calls, now.extraction.reported
        positions |= {now.position, *(each.position for each in answers if each)}
    return Proof(
        tree_size=size,
        root_hash=to_base64(tree.root(size)),
        inclusions=tuple(
            prove_inclusion(tree, envelope, size)
            for envelope in record.document.envelopes
            if envelope.position in positions
        ),
    )


def prove_inclusion(tree: Tree, envelope: Envelope, size: int) -> Inclusion:
    return Inclusion(
        position=envelope.position,
        leaf_hash=to_base64(leaf_hash(envelope.raw)),
        path=tuple(map(to_base64, tree.inclusion(envelope.position, size))),
    )


def to_base64(digest: bytes) -> str:
    return base64.b64encode(digest).decode()
