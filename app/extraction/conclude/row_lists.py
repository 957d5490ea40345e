"""Concludes the lists of rows that no stage has answered, and flags their rows one by one."""

import json
from collections.abc import Iterable, Mapping, Sequence

from app.extraction.choose.context import Context
from app.extraction.conclude.answers import ParsedOutput
from app.extraction.conclude.checking.checks import failing_rows
from app.extraction.conclude.lists import merge_list
from app.extraction.conclude.quotes import AnsweredCall
from app.extraction.evidence.fields import list_field, rows_of
from app.extraction.rows.fields import read_fields
from app.extraction.rows.options import RowScores
from app.extraction.rows.read import RowReader, is_row_list
from app.extraction.rows.tables.columns import Advice
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.text.spans import TextSpan
from inference.engine import Answer
from ledger.format.fields import CheckResult, Field

Output = tuple[Context, Answer]


def read_row_lists(
    reader: RowReader, specs: Iterable[FieldSpec], outputs: Sequence[Output]
) -> dict[str, list[Field]]:
    """Each list's leading readings by the rules, with what the model and a head have to add."""
    return {
        spec.name: read_fields(reader, spec, _advice(reader, spec, outputs))
        for spec in specs
        if is_row_list(spec)
    }


def flag_failing_rows(
    extractor: Extractor, fields: Mapping[str, Field], checks: Sequence[CheckResult]
) -> dict[str, Field]:
    """Marks the cells of the rows that a failed check names. The check's reason covers them."""
    failed = (one.check for one in checks if one.outcome == "failed")
    paths = {path for check in failed for path in failing_rows(extractor, fields, check)}
    flagged = dict(fields)
    for spec in extractor.fields if paths else ():
        rows = rows_of(spec, fields[spec.name])
        for index, row in enumerate(rows):
            if f"{spec.name}.{index}" in paths:
                row |= {name: c.model_copy(update={"review": True}) for name, c in row.items()}
        if any(f"{spec.name}.{index}" in paths for index in range(len(rows))):
            flagged[spec.name] = list_field(spec, rows, fields[spec.name])
    return flagged


def _advice(reader: RowReader, spec: FieldSpec, outputs: Sequence[Output]) -> Advice | None:
    quoted: dict[str, list[TextSpan]] = {}
    headings: dict[str, str] = {}
    for index, (context, answer) in enumerate(outputs):
        if spec.name not in context.fields:
            continue
        if context.stage == "head":
            scores = json.loads(answer.text)["fields"][spec.name]["rows"]
            headings = RowScores.model_validate(scores).headings
        elif context.method == "sample" and not quoted:
            output = ParsedOutput(index, answer)
            document = reader.values.document
            call = AnsweredCall(reader.reading, document, context.spans, output, context)
            node = output.members(output.root, [spec.name])[spec.name]
            for row in rows_of(spec, merge_list(spec, [(call, node)])):
                for name, cell in row.items():
                    spans = (TextSpan(at.start, at.end) for at in cell.evidence[:1])
                    quoted.setdefault(name, []).extend(spans)
    return Advice(quoted, headings) if quoted or headings else None
