"""Compares two extractions by tokens, text or values, and reports where and why they differ."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from sqlalchemy import select

from app.state.calls import StoredCall, load_call
from app.state.catalog import VERSION_ID, find_version, same_model
from app.state.changes import FieldChange, diff_fields, fields_of
from app.state.record import (
    document_id_of,
    load_document,
    pick_conclusion,
    require_active,
    require_content,
)
from app.state.search import documents_among
from inference.engine import Choice, EngineInfo
from ledger.format.contents import Contents
from ledger.format.events import ENGINES, EXTRACTORS
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.catalog import fold_engines, fold_extractors
from projections.document import Document
from projections.extraction import Extraction
from projections.runner import catch_up
from projections.tables import extractions

Criterion = Literal["tokens", "text", "values"]
Cause = Literal["input", "model", "sampling", "numerics", "parser"]


class FirstDifference(Value):
    call: int
    step: int
    left: Choice | None
    """None where that answer had already ended."""
    right: Choice | None


class Diff(Value):
    document_id: str
    left: str
    right: str
    by: Criterion
    same: bool
    first_difference: FirstDifference | None
    causes: tuple[Cause, ...]
    """What differs between the runs. `numerics` only where input and model are the same."""
    changes: tuple[FieldChange, ...]


@dataclass(frozen=True)
class _Run:
    extraction: Extraction
    calls: list[StoredCall]
    engine: EngineInfo


def diff(
    ledger: Ledger,
    left: str,
    right: str | None,
    criterion: Criterion,
    *,
    extractor: str | None = None,
    after: str = "",
    with_withdrawn: bool = True,
) -> Iterator[Diff]:
    """Compares two extraction ids, two extractor versions, or one document's last two answers."""
    require = require_content if with_withdrawn else require_active
    pairs: Iterator[tuple[Extraction, Extraction]]
    if right is None:
        require(document := load_document(ledger, left))
        pairs = iter([_last_two(document, extractor)])
    elif VERSION_ID.fullmatch(left) or VERSION_ID.fullmatch(right):
        versions = fold_extractors(ledger.about(EXTRACTORS))
        ids = find_version(versions, left).id, find_version(versions, right).id
        pairs = _version_pairs(ledger, *ids, after)
    else:
        pairs = iter(
            [(_load_answered(ledger, left, require), _load_answered(ledger, right, require))]
        )
    return (_compare(ledger, a, b, criterion) for a, b in pairs)


def _load_answered(
    ledger: Ledger, extraction_id: str, require: Callable[[Document], None]
) -> Extraction:
    require(document := load_document(ledger, document_id_of(ledger, extraction_id)))
    if not (extraction := document.extractions[extraction_id]).is_parsable:
        raise RefusalError(Code.NO_ANSWER, f"{extraction_id} has no model answer to compare.")
    return extraction


def _last_two(document: Document, extractor: str | None) -> tuple[Extraction, Extraction]:
    name = pick_conclusion(document, extractor).extractor
    own = (each for each in document.extractions.values() if each.request.extractor == name)
    if len(answered := [each for each in own if each.is_parsable]) < 2:
        raise RefusalError(
            Code.NO_ANSWER, f"{document.id} has no two answers to compare. Re-extract it."
        )
    return answered[-2], answered[-1]


def _version_pairs(
    ledger: Ledger, left: str, right: str, after: str
) -> Iterator[tuple[Extraction, Extraction]]:
    catch_up(ledger)
    query = select(extractions.c.document_id).where(extractions.c.extractor_version == right)
    for document in documents_among(ledger, query, after):
        answered = (each for each in document.extractions.values() if each.is_parsable)
        latest = {extraction.extractor_version: extraction for extraction in answered}
        if document.state == "active" and left in latest and right in latest:
            yield latest[left], latest[right]


def _compare(ledger: Ledger, left: Extraction, right: Extraction, criterion: Criterion) -> Diff:
    contents = Contents(ledger.parts)
    a, b = _load_run(ledger, left, contents), _load_run(ledger, right, contents)
    first = _first_difference(a, b)
    changed = diff_fields(fields_of(left.findings, contents), fields_of(right.findings, contents))
    same = {
        "tokens": first is None,
        "text": [call.answer.text for call in a.calls] == [call.answer.text for call in b.calls],
        "values": not changed and left.status == right.status,
    }
    causes = list(_causes(a, b))
    if same["text"] and not same["values"]:
        causes.append("parser")
    return Diff(
        document_id=right.request.document_id,
        left=left.id,
        right=right.id,
        by=criterion,
        same=same[criterion],
        first_difference=first,
        causes=tuple(causes),
        changes=changed,
    )


def _load_run(ledger: Ledger, extraction: Extraction, contents: Contents) -> _Run:
    engine = fold_engines(ledger.about(ENGINES))[extraction.deciding_calls[0].event.engine_id]
    calls = (load_call(call.event, contents) for call in extraction.deciding_calls)
    info = contents.require(engine.registered.event.info, EngineInfo)
    return _Run(extraction, list(filter(None, calls)), info)


def _first_difference(a: _Run, b: _Run) -> FirstDifference | None:
    choices = ([_choices(call) for call in run.calls] for run in (a, b))
    for call, pair in enumerate(zip_longest(*choices, fillvalue=())):
        for step, (left, right) in enumerate(zip_longest(*pair)):
            if not (left and right and _same_choice(left, right)):
                return FirstDifference(call=call, step=step, left=left, right=right)
    return None


def _choices(call: StoredCall) -> list[Choice]:
    """Returns the chosen tokens. An answer with no recorded tokens counts as a single one."""
    whole = Choice(token_id=None, text=call.answer.text)
    return [step.chosen for step in call.answer.steps] or [whole]


def _same_choice(a: Choice, b: Choice) -> bool:
    return a.text == b.text if None in (a.token_id, b.token_id) else a == b


def _causes(a: _Run, b: _Run) -> Iterator[Cause]:
    pairs = list(zip(a.calls, b.calls, strict=False))
    same_input = len(a.calls) == len(b.calls) and all(_same_input(*pair) for pair in pairs)
    is_same_model = same_model(a.engine.model, b.engine.model)
    if not same_input:
        yield "input"
    if not is_same_model:
        yield "model"
    if a.engine.decoder_version != b.engine.decoder_version or any(
        x.inputs.parameters != y.inputs.parameters for x, y in pairs
    ):
        yield "sampling"
    if same_input and is_same_model and not all(_same_logits(*pair) for pair in pairs):
        yield "numerics"


def _same_input(a: StoredCall, b: StoredCall) -> bool:
    """Compares prompts, or their context references if an erasure has removed turns."""
    if a.inputs.grammar != b.inputs.grammar:
        return False
    if a.answer.followed_grammar != b.answer.followed_grammar:
        return False
    if a.request and b.request:
        if a.request.token_ids and b.request.token_ids:
            return a.request.token_ids == b.request.token_ids
        return a.request.prompt == b.request.prompt
    return a.inputs.context == b.inputs.context


def _same_logits(a: StoredCall, b: StoredCall) -> bool:
    """Compares logits through the first step whose tokens differ. Later ones cannot agree."""
    if a.answer.digest_scheme != b.answer.digest_scheme:
        return False
    for left, right in zip(a.answer.steps, b.answer.steps, strict=False):
        if left.logits_digest != right.logits_digest:
            return False
        if left.chosen != right.chosen:
            break
    return True
