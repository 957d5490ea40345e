"""Parses stored answers into findings. It needs no model, so old answers can be parsed again."""

from collections.abc import Sequence

from app.extraction.choose.context import Context
from app.extraction.conclude.answers import JsonNode, ParsedOutput
from app.extraction.conclude.checks import run_checks
from app.extraction.conclude.lists import merge_list
from app.extraction.conclude.quotes import AnsweredCall
from app.extraction.conclude.review import flag_for_review
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.text.spans import merge
from app.extraction.values.typed_text import TypedText
from app.reading.result import Reading
from inference.engine import Answer
from ledger.format.fields import Field, Findings
from onrecord.errors import Code, RefusalError

# Increment on any change that could make the same answer give different findings.
PARSER_VERSION = 1


def parse(
    extractor: Extractor,
    reading: Reading,
    *,
    locale: str | None,
    outputs: Sequence[tuple[Context, Answer]],
) -> Findings:
    document = TypedText(reading.text, locale)
    answered: dict[str, list[tuple[AnsweredCall, JsonNode]]] = {}
    for index, (context, answer) in enumerate(outputs):
        output = ParsedOutput(index, answer)
        call = AnsweredCall(reading, document, merge(reading.text, context.spans), output)
        for name, node in output.members(output.root, list(context.fields)).items():
            answered.setdefault(name, []).append((call, node))
    fields = {spec.name: _field(spec, answered.get(spec.name, [])) for spec in extractor.fields}
    contexts = [context for context, _ in outputs]
    fields, reasons = flag_for_review(extractor, reading, fields, contexts)
    checks, failures = run_checks(extractor, fields)
    return Findings(fields=fields, checks=checks, reasons=(*reasons, *failures))


def _field(spec: FieldSpec, answered: Sequence[tuple[AnsweredCall, JsonNode]]) -> Field:
    if not answered:
        raise RefusalError(Code.OUTPUT_INVALID, f"no call answered {spec.name}; extract it again")
    if spec.type == "list":
        return merge_list(spec, answered)
    call, node = answered[0]
    return call.scalar_field(spec, node)
