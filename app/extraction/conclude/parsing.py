"""From stored answers to findings. No model is needed, so an old answer can be parsed again."""

from collections.abc import Sequence

from app.extraction.choose.context import Context
from app.extraction.conclude.answers import JsonNode, ParsedOutput
from app.extraction.conclude.checks import run_checks
from app.extraction.conclude.lists import gather
from app.extraction.conclude.quotes import Call
from app.extraction.conclude.review import flag
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.text.spans import merge
from app.extraction.values.document import TypedText
from app.reading.result import Reading
from inference.engine import Answer
from ledger.format.fields import Field, Findings
from onrecord.errors import Code, RefusalError

# Raised by any change that could make the same answer give other findings.
PARSER_VERSION = 1


def parse(
    extractor: Extractor,
    reading: Reading,
    *,
    locale: str | None,
    outputs: Sequence[tuple[Context, Answer]],
) -> Findings:
    document = TypedText(reading.text, locale)
    answered: dict[str, list[tuple[Call, JsonNode]]] = {}
    for index, (context, answer) in enumerate(outputs):
        output = ParsedOutput(index, answer)
        call = Call(reading, document, merge(reading.text, context.spans), output)
        for name, node in output.members(output.root, list(context.fields)).items():
            answered.setdefault(name, []).append((call, node))
    fields = {spec.name: _field(spec, answered.get(spec.name, [])) for spec in extractor.fields}
    fields, reasons = flag(extractor, reading, fields, [context for context, _ in outputs])
    checks, failures = run_checks(extractor, fields)
    return Findings(fields=fields, checks=checks, reasons=(*reasons, *failures))


def _field(spec: FieldSpec, answered: Sequence[tuple[Call, JsonNode]]) -> Field:
    if not answered:
        raise RefusalError(Code.OUTPUT_INVALID, f"no call answered {spec.name}; extract it again")
    if spec.type == "list":
        return gather(spec, answered)
    call, node = answered[0]
    return call.single(spec, node)
