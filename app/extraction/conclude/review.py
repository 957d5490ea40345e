"""Flags the fields that need review, and gives the reasons."""

from collections.abc import Iterator, Mapping, Sequence

from app.extraction.choose.context import Context
from app.extraction.conclude.cascade import disagreement
from app.extraction.conclude.lists import missed_lines
from app.extraction.evidence.fields import list_field, rows_of
from app.extraction.evidence.hybrid import page_disagreements
from app.extraction.evidence.misreads import misreads
from app.extraction.propose.passages import is_swept
from app.extraction.rows.fields import doubts
from app.extraction.rows.read import is_row_list
from app.extraction.spec.constraints import as_needed, unmet_constraint
from app.extraction.spec.extractor import (
    MAX_ITEMS,
    MAX_LENGTH,
    MAX_RETRIEVED_ITEMS,
    Extractor,
    FieldSpec,
)
from app.extraction.text.spans import TextSpan
from app.reading.result import Reading
from ledger.format.fields import Field, Reason

# A text this close to the grammar's length limit was probably truncated by it.
LIMIT_SLACK = 20

Problem = tuple[str, str]


def flag_for_review(
    extractor: Extractor, reading: Reading, fields: Mapping[str, Field], contexts: Sequence[Context]
) -> tuple[dict[str, Field], list[Reason]]:
    """Returns the fields with `review` set where needed, and the reasons."""
    flagged, reasons, text = {}, [], reading.printed.text
    contradictions = page_disagreements(extractor, reading)
    others = [TextSpan(at.start, at.end) for field in fields.values() for at in field.evidence]
    for spec in extractor.fields:
        field = fields[spec.name]
        threshold = extractor.threshold_of(spec)
        problems = list(_problems(as_needed(spec, fields), field, spec.name, threshold))
        if not problems and (detail := _unmeasured(extractor, spec, field)):
            problems.append(("unmeasured", detail))
        if detail := disagreement(spec.name, field):
            problems.append(("answers_disagree", detail))
        if spec.type == "list":
            field, more = _flag_cells(spec, field, threshold)
            problems += more
            if field.decided_by == "reported":
                if spec.is_windowed_list:
                    problems += _incomplete(spec, field, text, others, contexts)
            elif is_row_list(spec) and not any(one.generates(spec.name) for one in contexts):
                problems += doubts(spec, field, threshold)
            elif field.decided_by != "document":
                problems += _incomplete(spec, field, text, others, contexts)
        problems += misreads(spec, field, reading.text)
        problems += [(one.code, one.detail) for one in contradictions if one.field == spec.name]
        flagged[spec.name] = field.model_copy(update={"review": bool(problems)})
        reasons += [Reason(code=code, field=spec.name, detail=detail) for code, detail in problems]
    reasons += [one for one in contradictions if one.field is None]
    if reading.unread_pages:
        pages = ", ".join(map(str, reading.unread_pages))
        reasons.append(Reason(code="unread_page", detail=f"these pages were not read: {pages}"))
    return flagged, reasons


def _unmeasured(extractor: Extractor, spec: FieldSpec, field: Field) -> str | None:
    threshold = extractor.generation_threshold(spec)
    # A head is in use only once cross-validation has measured it.
    is_heads = any(each.stage == "head" and each.chosen for each in field.stages)
    if is_heads or field.confidence is None or field.confidence >= threshold:
        return None
    return (
        f"{spec.name} has confidence {field.confidence:g}; {extractor.name} has never been "
        f"measured, so it accepts only {threshold:g} or more. Run `onrecord eval` and set its "
        "review_below, or set a max_error"
    )


def _problems(spec: FieldSpec, field: Field, path: str, threshold: float) -> Iterator[Problem]:
    if field.status == "unread":
        yield "unread", f"{path} was not found, but may stand on a page that was not read"
    elif field.status == "not_found" and spec.required:
        yield "missing", f"{path} is required and was not found"
    elif field.status == "ambiguous" and field.decided_by == "document":
        yield "ambiguous", f"the e-invoice gives {path} as {' and as '.join(field.candidates)}"
    elif field.status == "ambiguous":
        yield (
            "ambiguous",
            f"{path} is {field.quote!r}, which could be {' or '.join(field.candidates)}"
            + ("" if _differ_in_sign(field.candidates) else "; a locale may settle it"),
        )
    elif field.status == "invalid" and field.quote and spec.type in ("iban", "vat_number"):
        yield "invalid", f"{path} is {field.quote!r}, whose check digits or length are wrong"
    elif field.status == "invalid" and field.quote:
        yield "invalid", f"{path} is {field.quote!r}, which gives no exact {spec.type}"
    elif field.status == "invalid" and field.decided_by == "reported":
        yield "invalid", f"the reported answer for {path} is not one value of the type {spec.type}"
    elif field.status == "invalid":
        yield "invalid", f"the model's answer for {path} is not one that the document allows"
    elif field.decided_by == "reported":
        yield from _unsupported(spec, field, path, threshold)
    elif field.confidence is None and threshold > 0 and not _needed_no_model(field):
        yield (
            "unknown_confidence",
            f"{path} has no confidence, since the engine told nothing of its tokens; "
            "with review_below: 0 the extractor accepts such values",
        )
    elif field.confidence is not None and field.confidence < threshold:
        yield "low_confidence", f"{path} has confidence {field.confidence:g}, below {threshold:g}"
    if unmet := unmet_constraint(spec, field):
        value = "" if spec.type == "list" else f" is {field.value!r}, and"
        yield "constraint_failed", f"{path}{value} must {unmet}"
    is_generated = field.decided_by not in ("document", "reported")
    unlimited = spec.type == "text" and spec.max_length is None and is_generated
    if unlimited and len(str(field.value)) > MAX_LENGTH - LIMIT_SLACK:
        yield "at_limit", f"{path} may run on past {MAX_LENGTH} characters; raise its max_length"


def _unsupported(spec: FieldSpec, field: Field, path: str, threshold: float) -> Iterator[Problem]:
    """A reported value has no confidence, so only its evidence speaks for it."""
    if field.status != "found" or field.evidence or spec.type == "list":
        return
    if not field.inferred:
        value = f"{field.value} {field.currency}" if field.currency else field.value
        yield (
            "not_in_document",
            f"{path} is reported as {value!r}, which the document does not hold",
        )
    elif threshold > 0:
        yield "reported_judgement", f"{path} is a reported judgement, which no quote can support"


def _differ_in_sign(values: Sequence[str]) -> bool:
    return len({value.removeprefix("-") for value in values}) == 1


def _needed_no_model(field: Field) -> bool:
    had_no_candidates = (field.status, field.decided_by, field.ranking) == ("not_found", "rule", ())
    return had_no_candidates or field.decided_by == "document"


def _flag_cells(spec: FieldSpec, field: Field, threshold: float) -> tuple[Field, list[Problem]]:
    problems, rows = [], rows_of(spec, field)
    for index, row in enumerate(rows):
        for column in spec.columns:
            path = f"{spec.name}.{index}" + ("" if spec.of else f".{column.name}")
            found = list(_problems(as_needed(column, row), row[column.name], path, threshold))
            row[column.name] = row[column.name].model_copy(update={"review": bool(found)})
            # The list's confidence is that of its weakest cell, and has its own reason.
            problems += [problem for problem in found if not problem[0].endswith("_confidence")]
    return list_field(spec, rows, field) if rows else field, problems[:10]


def _incomplete(
    spec: FieldSpec,
    field: Field,
    text: str,
    others: Sequence[TextSpan],
    contexts: Sequence[Context],
) -> Iterator[Problem]:
    rows = rows_of(spec, field)
    if not spec.is_windowed_list:
        if spec.max_items is None and len(rows) == MAX_ITEMS:
            yield "at_limit", f"{spec.name} may have more than {MAX_ITEMS} items; set its max_items"
        return
    methods = {one.method for one in contexts if one.generates(spec.name)}
    # A head's confidence covers further items, and in running text no line looks like an item.
    has_layout = bool(methods) or is_swept(spec, text, is_long=True)
    if "retrieved" in methods:
        yield (
            "partly_read",
            f"{spec.name} was gathered from a few passages of a long text; give it a max_items: "
            f"up to {MAX_RETRIEVED_ITEMS} to accept that, or more to read all of the text",
        )
    elif has_layout and (rows or spec.fields) and (missed := missed_lines(text, rows, others)):
        first = text.count("\n", 0, missed[0].start) + 1
        yield (
            "items_missed",
            f"{spec.name} may lack items: {len(missed)} more line(s) look like one, "
            f"the first being line {first}",
        )
    stops = {one.unswept_from for one in contexts if spec.name in one.fields and one.unswept_from}
    for stop in stops:
        yield "partly_read", f"{spec.name} was gathered from the first {stop} characters only"
