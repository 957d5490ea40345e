"""Turns readings of a list into fields, and says which of their rows are in doubt."""

from collections.abc import Iterator, Sequence

from app.extraction.evidence.fields import Row, list_field, rows_of
from app.extraction.evidence.locate import cite, currency_of
from app.extraction.rows.candidates import Cell, RowCandidate, RowList, effect
from app.extraction.rows.options import RowScores
from app.extraction.rows.read import RowReader
from app.extraction.rows.tables.columns import Advice
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan
from app.extraction.values.typed_text import Candidate, TypedText
from app.reading.result import Reading
from ledger.format.fields import Field, RuleEffect, ScoredCandidate

# A rule has no probabilities. These grades order its rows by what bears them out.
PROVED_IN_TABLE = 0.99
IN_TABLE = 0.95
PROVED_IN_LINES = 0.9
RUNS_ON = 0.8
UNPROVED = 0.6
CONTRADICTED = 0.3
MAX_ROWS_NAMED = 10

_BLANK = effect("blank", 0, "the row has nothing in this column")
_GUESS = effect("columns", -1, "its columns could be taken in another order")
_RUNS_ON = effect("words", -1, "its name may run on to the line below")
_UNCHECKED = effect("lines", -1, "no arithmetic bears it out")


def read_fields(reader: RowReader, spec: FieldSpec, advice: Advice | None = None) -> list[Field]:
    """The list in each of its leading readings, the best first."""
    readings = reader.readings(spec, advice)
    if not readings:
        rule = effect("table", 0, "no table or run of lines has its columns")
        return [
            Field(
                status="unread" if reader.reading.unread_pages else "not_found",
                value=[],
                decided_by="rule",
                confidence=IN_TABLE,
                ranking=(ScoredCandidate(value=None, rules=(rule,)),),
            )
        ]
    ranking = _ranking(readings)
    return [
        _field(reader, spec, one, [own, *(other for other in ranking if other is not own)])
        for one, own in zip(readings, ranking, strict=True)
    ]


def cell_field(reading: Reading, document: TypedText, column: FieldSpec, found: Candidate) -> Field:
    meaning: dict[str, object] = {"value": found.values[0]} if len(found.values) == 1 else {}
    if not meaning:
        meaning = {"status": "ambiguous" if found.values else "invalid", "candidates": found.values}
    meaning["currency"] = currency_of(document, column, found)
    return cite(reading, [found.span]).model_copy(update=meaning)


def doubts(spec: FieldSpec, field: Field, threshold: float) -> Iterator[tuple[str, str]]:
    """The code and detail of each reason to look at a row, or for rows that may be missing."""
    for rule in field.ranking[0].rules if field.ranking and threshold else ():
        if rule.rule == "sum" and rule.points < 0:
            yield "items_missed", f"{spec.name} may lack rows or have too many: {rule.detail}"
    details = []
    for index, row in enumerate(rows_of(spec, field)):
        name, cell = min(row.items(), key=lambda item: item[1].confidence or 0)
        if cell.confidence is not None and cell.confidence < threshold:
            rules = (rule for c in row.values() for one in c.ranking[:1] for rule in one.rules)
            against = next((rule.detail for rule in rules if rule.points < 0), None)
            why = against or f"its {name} has confidence {cell.confidence:g}"
            details.append(f"{spec.name}.{index} is in doubt: {why}")
    if more := len(details[MAX_ROWS_NAMED:]):
        details[MAX_ROWS_NAMED:] = [f"{more} more row(s) of {spec.name} are in doubt"]
    yield from (("doubtful_row", detail) for detail in details)


def _ranking(readings: Sequence[RowList]) -> list[ScoredCandidate]:
    weights = [2 ** (one.points - readings[0].points) for one in readings]
    return [
        ScoredCandidate(
            value=f"{len(one.rows)} row{'s' * (len(one.rows) > 1)}",
            start=one.extent.start,
            end=one.extent.end,
            score=round(weight / sum(weights), 4),
            rules=one.rules,
        )
        for one, weight in zip(readings, weights, strict=True)
    ]


def _field(
    reader: RowReader, spec: FieldSpec, chosen: RowList, ranking: Sequence[ScoredCandidate]
) -> Field:
    adds_up = chosen.adds_up
    unnamed = [rule for rule in chosen.rules if rule.rule == "subject" and rule.points < 0]
    grades = ((UNPROVED, (*unnamed,)) if unnamed else _grade(row, adds_up) for row in chosen.rows)
    rows = [_row(reader, spec, row, *grade) for row, grade in zip(chosen.rows, grades, strict=True)]
    least = min(cell.confidence or 0 for row in rows for cell in row.values())
    base = Field(status="found", decided_by="rule", confidence=least, ranking=tuple(ranking))
    return list_field(spec, rows, base)


def _row(
    reader: RowReader,
    spec: FieldSpec,
    row: RowCandidate,
    grade: float,
    against: tuple[RuleEffect, ...],
) -> Row:
    cells = {}
    for column in spec.fields:
        if cell := row.cells.get(column.name):
            cells[column.name] = _cell(reader, column, cell, grade, against)
        else:
            ranking = (ScoredCandidate(value=None, rules=(_BLANK,)),)
            cells[column.name] = Field(
                status="not_found", decided_by="rule", confidence=grade, ranking=ranking
            )
    return cells


def _grade(row: RowCandidate, adds_up: bool) -> tuple[float, tuple[RuleEffect, ...]]:
    if row.doubt and not (
        adds_up and row.doubt.rule == "blank" and not row.has_quantity and not row.movement
    ):
        return CONTRADICTED, (row.doubt,)
    if row.may_run_on:
        return RUNS_ON if row.proof or adds_up else UNPROVED, (_RUNS_ON,)
    if row.grid:
        return PROVED_IN_TABLE if row.proof or adds_up else IN_TABLE, ()
    return (PROVED_IN_LINES, ()) if row.proof or adds_up else (UNPROVED, (_UNCHECKED,))


def _cell(
    reader: RowReader, column: FieldSpec, cell: Cell, grade: float, against: tuple[RuleEffect, ...]
) -> Field:
    if cell.is_guess:
        grade, against = min(grade, UNPROVED), (*against, _GUESS)
    field = cell_field(reader.reading, reader.values.document, column, cell.found)
    scored = ScoredCandidate(
        value=field.value if isinstance(field.value, str) else field.quote,
        label=cell.heading or None,
        start=cell.found.span.start,
        end=cell.found.span.end,
        model_choice=cell.by_model,
        rules=(cell.rule, *against),
    )
    decider = "model" if cell.by_model else "rule"
    return field.model_copy(
        update={"decided_by": decider, "confidence": grade, "ranking": (scored,)}
    )


def head_field(reading: Reading, document: TypedText, spec: FieldSpec, scores: RowScores) -> Field:
    """The rows that a head chose."""
    rows = []
    for row in scores.rows or ():
        cells = {}
        for column, (option, probability) in zip(spec.fields, row.cells, strict=True):
            cell = Field(status="not_found")
            if option:
                found = Candidate(
                    TextSpan(option.start, option.end), option.values, sign=option.sign
                )
                cell = cell_field(reading, document, column, found)
            confidence = round(row.probability * probability, 4)
            cells[column.name] = cell.model_copy(
                update={"decided_by": "model", "confidence": confidence}
            )
        rows.append(cells)
    base = Field(status="found", decided_by="model", confidence=scores.confidence)
    field = list_field(spec, rows, base)
    return (
        field.model_copy(update={"status": "unread"})
        if reading.unread_pages and not rows
        else field
    )
