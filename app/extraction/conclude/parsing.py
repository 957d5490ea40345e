"""Parses stored answers into findings. It needs no model, so old answers can be parsed again."""

import json
from collections.abc import Mapping, Sequence
from itertools import groupby

from app.extraction.choose.context import Context
from app.extraction.conclude.answers import ParsedOutput
from app.extraction.conclude.cascade import settle
from app.extraction.conclude.checking.checks import run_checks
from app.extraction.conclude.checking.computed import compute_fields
from app.extraction.conclude.checking.consistency import prefer_consistent, settle_ambiguous
from app.extraction.conclude.decision import Answered, Answers, decide_fields
from app.extraction.conclude.lists import decide_list, merge_list
from app.extraction.conclude.quotes import AnsweredCall
from app.extraction.conclude.review import flag_for_review
from app.extraction.conclude.row_lists import flag_failing_rows, read_row_lists
from app.extraction.evidence.stated import stated_fields
from app.extraction.expressions.operands import Arrival
from app.extraction.rows.read import RowReader, is_row_list
from app.extraction.spec.constraints import drop_repeats
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.text.spans import merge
from app.extraction.values.typed_text import TypedText
from app.reading.result import Reading
from inference.engine import Answer
from ledger.format.fields import CheckResult, Field, Findings, Stage
from onrecord.errors import Code, RefusalError

# Increment on any change that could make the same answer give different findings.
PARSER_VERSION = 2

Output = tuple[Context, Answer]

# The reasons for review that another stage's answer could remove, or help a person with.
DOUBTS = frozenset(
    {
        "low_confidence",
        "unknown_confidence",
        "unmeasured",
        "missing",
        "invalid",
        "constraint_failed",
    }
)


def parse(
    extractor: Extractor,
    reading: Reading,
    *,
    locale: str | None,
    outputs: Sequence[Output],
    arrival: Arrival | None = None,
) -> Findings:
    fields = _read_fields(extractor, reading, locale, outputs)
    document = TypedText(reading.printed.text, locale)
    reader = RowReader(extractor, reading.printed, document)
    lists = read_row_lists(reader, (s for s in extractor.fields if s.name not in fields), outputs)
    fields |= {name: readings[0] for name, readings in lists.items()}
    if unanswered := [name for name in extractor.field_names if name not in fields]:
        raise RefusalError(
            Code.OUTPUT_INVALID, f"no call answered {unanswered[0]}; extract it again"
        )

    def check(fields: Mapping[str, Field]) -> Sequence[CheckResult]:
        return run_checks(extractor, compute_fields(extractor, fields, arrival)[0], arrival)[0]

    rivals = {name: readings[1:] for name, readings in lists.items()}
    fields = settle_ambiguous(fields, check)
    fields = prefer_consistent(extractor, reading.printed, document, fields, rivals, check)
    contexts = [context for context, _ in outputs]
    fields, reasons = flag_for_review(extractor, reading, fields, contexts)
    fields, uncomputed = compute_fields(extractor, fields, arrival)
    checks, failures = run_checks(extractor, fields, arrival)
    fields = flag_failing_rows(extractor, fields, checks)
    return Findings(fields=fields, checks=checks, reasons=(*reasons, *uncomputed, *failures))


def open_fields(
    extractor: Extractor, reading: Reading, *, locale: str | None, outputs: Sequence[Output]
) -> list[str]:
    """The fields to ask the next stage for: those with no answer yet, and those in doubt."""
    fields = _read_fields(extractor, reading, locale, outputs)
    contexts = [context for context, _ in outputs]
    _, reasons = flag_for_review(extractor.only(fields), reading, fields, contexts)
    doubted = {reason.field for reason in reasons if reason.code in DOUBTS}
    # A disagreement goes to a person, whatever a further stage might say.
    doubted -= {reason.field for reason in reasons if reason.code == "answers_disagree"}
    doubted -= {name for name, field in fields.items() if field.decided_by == "document"}
    # Rules and heads read rows better than generation does, where they can read them at all.
    reader = RowReader(extractor, reading.printed, TypedText(reading.printed.text, locale))
    is_first = all(context.stage == "head" for context in contexts)
    is_open = {name: name not in fields or name in doubted for name in extractor.field_names}
    for spec in filter(is_row_list, extractor.fields):
        if not any(context.generates(spec.name) for context in contexts):
            is_open[spec.name] = spec.name not in fields and is_first and reader.needs_model(spec)
    return [name for name in extractor.field_names if is_open[name]]


def _read_fields(
    extractor: Extractor, reading: Reading, locale: str | None, outputs: Sequence[Output]
) -> dict[str, Field]:
    stated, reading = stated_fields(extractor, reading), reading.printed
    document = TypedText(reading.text, locale)
    answers: dict[str, list[tuple[Stage, Field]]] = {}
    for stage, group in groupby(enumerate(outputs), key=lambda call: call[1][0].stage):
        calls = dict(group)
        read = _head_fields if stage == "head" else _generated_fields
        try:
            found = read(extractor, reading, document, calls)
        except RefusalError:
            # An unreadable second opinion leaves its fields as doubtful as they were.
            if all(name in answers for context, _ in calls.values() for name in context.fields):
                continue
            raise
        for name, field in found.items():
            answers.setdefault(name, []).append((stage, field))
    by_head = (output for output in outputs if output[0].stage == "head")
    agreement = {
        n: json.loads(a.text)["agreement"] for context, a in by_head for n in context.fields
    }
    return stated | {
        spec.name: drop_repeats(spec, settle(spec, answers[spec.name], agreement.get(spec.name, 1)))
        for spec in extractor.only(answers.keys() - stated.keys()).fields
    }


def _head_fields(
    extractor: Extractor, reading: Reading, document: TypedText, calls: Mapping[int, Output]
) -> dict[str, Field]:
    # Imported here because they load NumPy, which most commands do without.
    from app.extraction.heads.fields import fields_of
    from app.extraction.heads.scoring import HeadOutput

    fields: dict[str, Field] = {}
    for _, answer in calls.values():
        output = HeadOutput.model_validate_json(answer.text)
        fields |= fields_of(extractor, reading, document.locale, output)
    return fields


def _generated_fields(
    extractor: Extractor, reading: Reading, document: TypedText, calls: Mapping[int, Output]
) -> dict[str, Field]:
    answered: dict[str, list[Answered]] = {}
    for index, (context, answer) in calls.items():
        if context.method == "sample":
            continue
        output = ParsedOutput(index, answer)
        call = AnsweredCall(reading, document, merge(reading.text, context.spans), output, context)
        for name, node in output.members(output.root, list(context.fields)).items():
            answered.setdefault(name, []).append((call, node))
    fields, scalars = {}, {}
    for spec in extractor.only(answered).fields:
        own = answered[spec.name]
        free = [one for one in own if one[0].context.offered == "all"]
        shortlisted = [one for one in own if one[0].context.offered == "shortlist"]
        if not free:
            fields[spec.name] = _unattributed_field(spec, own)
        elif spec.type == "list":
            fields[spec.name] = decide_list(spec, free, shortlisted)
        else:
            scalars[spec.name] = Answers(free[0], shortlisted[0] if shortlisted else None)
    return fields | decide_fields(extractor, scalars)


def _unattributed_field(spec: FieldSpec, answered: Sequence[Answered]) -> Field:
    """A call that does not say what it was offered may have been left no choice by the hints."""
    if spec.type == "list":
        return merge_list(spec, answered)
    call, node = answered[0]
    return call.field(spec, node, call.occurrences(spec, node))
