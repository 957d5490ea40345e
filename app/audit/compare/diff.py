"""Compares two extractions by tokens, text or values, and reports where and why they differ."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, NamedTuple

from app.audit.compare.outcomes import (
    Outcome,
    OutcomeCounts,
    ReviewedField,
    count_outcomes,
    judge,
    learned_fields,
)
from app.state.calls import StoredCall, load_call
from app.state.catalog import same_model
from app.state.changes import FieldChange, diff_fields, fields_of
from app.state.learning.verified import verified_fields
from app.state.record import (
    document_id_of,
    load_document,
    pick_conclusion,
    require_active,
    require_content,
)
from app.state.search import documents_among
from app.state.sources import Source, find_source, is_source
from inference.engine import Choice, EngineInfo
from ledger.format.contents import Contents, Report
from ledger.format.events import ENGINES
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import fold_engines
from projections.folds.conclusion import Conclusion
from projections.folds.document import Document
from projections.folds.extraction import Extraction
from projections.runner import catch_up

Criterion = Literal["tokens", "text", "values"]
Cause = Literal["input", "model", "head", "sampling", "numerics", "parser", "reported"]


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
    """What differs between the runs. `numerics` only where input and model are the same.

    `reported` stands for all but `parser` if either ran elsewhere, where nothing was seen.
    """
    changes: tuple[FieldChange, ...]
    reviewed: tuple[ReviewedField, ...]
    """How each answer compares with the values that a person approved or corrected."""


class DiffSummary(Value):
    pairs: int
    same: int
    reviewed: int
    """The pairs that have reviewed values."""
    overall: OutcomeCounts
    fields: dict[str, OutcomeCounts]


class _Pair(NamedTuple):
    left: Extraction
    right: Extraction
    conclusion: Conclusion | None
    """The conclusion that both belong to, if they share one."""


@dataclass(frozen=True)
class _Run:
    extraction: Extraction
    calls: list[StoredCall]
    engines: list[EngineInfo]
    """Those of its calls, in order. An answer that needed no model has none."""
    report: Report | None

    @property
    def texts(self) -> list[str]:
        return [self.report.raw_output] if self.report else [x.answer.text for x in self.calls]

    @property
    def choices(self) -> list[list[Choice]]:
        """Each call's chosen tokens. An answer with no recorded tokens counts as a single one."""
        tokens = [[step.chosen for step in call.answer.steps] for call in self.calls]
        pairs = zip_longest(tokens, self.texts)
        return [chosen or [Choice(token_id=None, text=text)] for chosen, text in pairs]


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
    """Compares two extractions, extractor versions or models, or a document's last two answers."""
    require = require_content if with_withdrawn else require_active
    pairs: Iterable[_Pair]
    if right is None:
        require(document := load_document(ledger, left))
        pairs = [_pair(document, *_last_two(document, extractor))]
    elif is_source(ledger, left) or is_source(ledger, right):
        sources = find_source(ledger, left), find_source(ledger, right)
        pairs = _source_pairs(ledger, *sources, extractor, after)
    else:
        (_, a), (document, b) = (_load_answered(ledger, id_, require) for id_ in (left, right))
        pairs = [_pair(document, a, b)]
    return (_compare(ledger, pair, criterion) for pair in pairs)


def summarise(diffs: Iterable[Diff]) -> DiffSummary:
    pairs = same = reviewed = 0
    judged: dict[str, list[tuple[Outcome, bool]]] = defaultdict(list)
    for found in diffs:
        pairs, same, reviewed = pairs + 1, same + found.same, reviewed + bool(found.reviewed)
        for each in found.reviewed:
            judged[each.field].append((each.outcome, each.right))
    return DiffSummary(
        pairs=pairs,
        same=same,
        reviewed=reviewed,
        overall=count_outcomes(each for own in judged.values() for each in own),
        fields={name: count_outcomes(own) for name, own in judged.items()},
    )


def _pair(document: Document, left: Extraction, right: Extraction) -> _Pair:
    name = right.request.extractor
    shared = (left.request.document_id, left.request.extractor) == (document.id, name)
    return _Pair(left, right, document.by_extractor[name] if shared else None)


def _load_answered(
    ledger: Ledger, extraction_id: str, require: Callable[[Document], None]
) -> tuple[Document, Extraction]:
    require(document := load_document(ledger, document_id_of(ledger, extraction_id)))
    if not (extraction := document.extractions[extraction_id]).is_parsable:
        raise RefusalError(Code.NO_ANSWER, f"{extraction_id} has no model answer to compare.")
    return document, extraction


def _last_two(document: Document, extractor: str | None) -> tuple[Extraction, Extraction]:
    name = pick_conclusion(document, extractor).extractor
    own = (each for each in document.extractions.values() if each.request.extractor == name)
    if len(answered := [each for each in own if each.is_parsable]) < 2:
        raise RefusalError(
            Code.NO_ANSWER, f"{document.id} has no two answers to compare. Re-extract it."
        )
    return answered[-2], answered[-1]


def _source_pairs(
    ledger: Ledger, left: Source, right: Source, extractor: str | None, after: str
) -> Iterator[_Pair]:
    """Each document's latest answers from the two. Models are compared on one extractor version."""
    if bool(left.version) != bool(right.version):
        raise RefusalError(Code.INVALID_REQUEST, "Compare two extractor versions, or two models.")
    catch_up(ledger)
    for document in documents_among(ledger, right.document_ids, after):
        answered = [each for each in document.extractions.values() if each.is_parsable]
        pairs = (
            (a, b)
            for b in filter(right.made, reversed(answered))
            for a in filter(left.made, reversed(answered))
            if right.version
            or (
                a.extractor_version == b.extractor_version
                and extractor in (None, b.request.extractor, b.extractor_version)
            )
        )
        if document.state == "active" and (latest := next(pairs, None)):
            yield _pair(document, *latest)


def _compare(ledger: Ledger, pair: _Pair, criterion: Criterion) -> Diff:
    left, right, conclusion = pair
    contents = Contents(ledger.parts)
    a, b = _load_run(ledger, left, contents), _load_run(ledger, right, contents)
    first = _first_difference(a, b)
    before, after = fields_of(left.findings, contents), fields_of(right.findings, contents)
    changed = diff_fields(before, after)
    same = {
        "tokens": first is None,
        "text": a.texts == b.texts,
        "values": not changed and left.status == right.status,
    }
    causes: list[Cause] = ["reported"] if a.report or b.report else list(_causes(a, b))
    if same["text"] and not same["values"]:
        causes.append("parser")
    verified = verified_fields(conclusion, contents) if conclusion else {}
    learned = learned_fields(ledger, (left, right), contents) if verified else set()
    verified = {name: field for name, field in verified.items() if name not in learned}
    return Diff(
        document_id=right.request.document_id,
        left=left.id,
        right=right.id,
        by=criterion,
        same=same[criterion],
        first_difference=first,
        causes=tuple(causes),
        changes=changed,
        reviewed=tuple(judge(before, after, verified)),
    )


def _load_run(ledger: Ledger, extraction: Extraction, contents: Contents) -> _Run:
    known = fold_engines(ledger.about(ENGINES))
    events = [call.event for call in extraction.deciding_calls]
    calls = filter(None, (load_call(event, contents) for event in events))
    used = (known[id_].registered.event for id_ in dict.fromkeys(x.engine_id for x in events))
    engines = [contents.require(each.info, EngineInfo) for each in used]
    report = contents.get(extraction.reported.event.report, Report) if extraction.reported else None
    return _Run(extraction, list(calls), engines, report)


def _first_difference(a: _Run, b: _Run) -> FirstDifference | None:
    for call, pair in enumerate(zip_longest(a.choices, b.choices, fillvalue=())):
        for step, (left, right) in enumerate(zip_longest(*pair)):
            if not (left and right and _same_choice(left, right)):
                return FirstDifference(call=call, step=step, left=left, right=right)
    return None


def _same_choice(a: Choice, b: Choice) -> bool:
    return a.text == b.text if None in (a.token_id, b.token_id) else a == b


def _causes(a: _Run, b: _Run) -> Iterator[Cause]:
    pairs = list(zip(a.calls, b.calls, strict=False))
    same_input = len(a.calls) == len(b.calls) and all(_same_input(*pair) for pair in pairs)
    engines = list(zip(a.engines, b.engines, strict=False))
    is_same_model = all(same_model(x.model, y.model) for x, y in engines)
    if not same_input:
        yield "input"
    if not is_same_model:
        yield "model"
    if a.extraction.head_ids != b.extraction.head_ids:
        yield "head"
    if any(x.decoder_version != y.decoder_version for x, y in engines) or any(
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
    if not (a.answer.steps or b.answer.steps):
        return a.answer.logits_digest == b.answer.logits_digest
    for left, right in zip(a.answer.steps, b.answer.steps, strict=False):
        if left.logits_digest != right.logits_digest:
            return False
        if left.chosen != right.chosen:
            break
    return True
