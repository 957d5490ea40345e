"""Estimates from stored logit margins how likely numerical noise is to change a conclusion."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from app.extraction.conclude.answers import JsonNode, ParsedOutput
from app.state.changes import fields_of
from app.state.search import Filter
from inference.engine import Answer
from inference.lab.noise import DEFAULT_NOISE, chance_of_any, flip_chance, near_tie_margin
from ledger.format.contents import Contents
from ledger.format.events import HeadAnswered
from ledger.format.fields import ClosestChoice, Field
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import RefusalError
from projections.folds.conclusion import Conclusion
from projections.folds.document import Document

MIN_NOISE, MAX_NOISE = 1e-9, 100.0
# Chances are rounded, because further digits depend on the machine's `erfc`.
DECIMALS = 6


class KnifeEdge(Value):
    """A near tie: a token that won by less than five times the noise."""

    call: int
    step: int
    chosen: str
    runner_up: str
    margin: float
    chance: float


class FieldFragility(Value):
    field: str
    chance: float | None
    """None if the engine did not report the margins that decide it."""
    least_margin: float | None
    """The smallest margin over a runner-up that led to another value, if there was one."""
    knife_edges: tuple[KnifeEdge, ...]


class Fragility(Value):
    document_id: str
    extractor: str
    extraction_id: str
    noise: float
    """E|δ|: by how many logits the noisy stack moves a margin, on average."""
    chance: float | None
    """The chance that any field would differ. None if one field's chance is unknown."""
    fields: tuple[FieldFragility, ...]
    """Leaves out corrected fields, which no model would change."""


class FieldTotal(Value):
    extractor: str
    field: str
    measured: int
    knife_edges: int
    expected: float
    """How many of the measured values would differ, on average."""


class FragilitySummary(Value):
    position: int
    noise: float
    measured: int
    """Conclusions whose chance is known."""
    unmeasured: int
    knife_edges: int
    expected: float
    """How many of the measured conclusions would differ, on average."""
    chance: float | None
    """The chance that at least one would differ. None if none was measured."""
    fields: tuple[FieldTotal, ...]


def measure_documents(
    ledger: Ledger, documents: Iterable[Document], wanted: Filter, noise: float
) -> Iterator[Fragility]:
    for document in documents:
        contents = Contents(ledger.parts)
        for conclusion in filter(wanted.matches, document.conclusions):
            if found := fragility(document.id, conclusion, contents, noise):
                yield found


def fragility(
    document_id: str, conclusion: Conclusion, contents: Contents, noise: float = DEFAULT_NOISE
) -> Fragility | None:
    """Returns None if the conclusion did not come from a model's answer, or has been erased."""
    extraction = conclusion.current.extraction
    if conclusion.current.findings is None:
        return None
    model_fields = fields_of(extraction.findings, contents)
    calls = [call.event for call in extraction.deciding_calls]
    answers = {c.call: answer for c in calls if (answer := contents.get(c.answer, Answer))}
    if not model_fields or not (answers or extraction.reported):
        return None

    rivals: dict[str, list[ClosestChoice]] = {name: [] for name in model_fields}
    # A head's scores have no token margins, by which noise is measured.
    unknown = {name for call in calls if isinstance(call, HeadAnswered) for name in call.fields}
    unknown.update(model_fields if extraction.reported else ())
    for index, answer in answers.items():
        try:
            output = ParsedOutput(index, answer)
        except RefusalError:
            continue  # A later stage's answer that could not be read played no part.
        members = output.root.value if isinstance(output.root.value, dict) else {}
        for name in members.keys() & rivals.keys():
            rivals[name] += output.rivals(members[name])
            if not _margins_are_known(answer, members[name], noise):
                unknown.add(name)
    fields = tuple(
        _field_fragility(name, _value_changing(rivals[name], field), name not in unknown, noise)
        for name, field in model_fields.items()
        if name not in conclusion.corrections
    )
    chances = [field.chance for field in fields if field.chance is not None]
    return Fragility(
        document_id=document_id,
        extractor=conclusion.extractor,
        extraction_id=extraction.id,
        noise=noise,
        chance=round(chance_of_any(chances), DECIMALS) if len(chances) == len(fields) else None,
        fields=fields,
    )


def _margins_are_known(answer: Answer, node: JsonNode, noise: float) -> bool:
    """A server may report only a lower bound on a margin, enough if noise cannot reach it."""
    start = 0
    for step in answer.steps:
        is_inside = start < node.end and node.start < step.end
        bound = step.least_margin
        if is_inside and bound is not None and bound < near_tie_margin(noise):
            return False
        start = step.end
    return bool(answer.steps)


def _value_changing(rivals: list[ClosestChoice], field: Field) -> list[ClosestChoice]:
    """Drops the runners-up that, by the stored parse, would have led to the same value."""
    if field.closest is None or isinstance(field.value, list):
        return rivals
    if field.closest.harmless:
        return []
    return [rival for rival in rivals if rival.margin >= field.closest.margin]


def _field_fragility(
    name: str, rivals: list[ClosestChoice], known: bool, noise: float
) -> FieldFragility:
    chances = [flip_chance(rival.margin, noise) for rival in rivals]
    return FieldFragility(
        field=name,
        chance=round(chance_of_any(chances), DECIMALS) if known else None,
        least_margin=min((rival.margin for rival in rivals), default=None) if known else None,
        knife_edges=tuple(
            KnifeEdge(**rival.model_dump(exclude={"harmless"}), chance=round(chance, DECIMALS))
            for rival, chance in zip(rivals, chances, strict=True)
            if rival.margin < near_tie_margin(noise)
        ),
    )


def summarise(found: Iterable[Fragility], position: int, noise: float) -> FragilitySummary:
    """Aggregates with running totals, so that memory does not grow with the ledger."""
    values, edges = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    flips = defaultdict[tuple[str, str], float](float)
    measured = unmeasured = 0
    expected = chance = 0.0
    for each in found:
        if each.chance is None:
            unmeasured += 1
        else:
            measured += 1
            expected, chance = expected + each.chance, chance_of_any([chance, each.chance])
        for field in each.fields:
            key = each.extractor, field.field
            values[key] += field.chance is not None
            edges[key] += len(field.knife_edges)
            flips[key] += field.chance or 0
    return FragilitySummary(
        position=position,
        noise=noise,
        measured=measured,
        unmeasured=unmeasured,
        knife_edges=edges.total(),
        expected=round(expected, DECIMALS),
        chance=round(chance, DECIMALS) if measured else None,
        fields=tuple(
            FieldTotal(
                extractor=extractor,
                field=field,
                measured=values[extractor, field],
                knife_edges=edges[extractor, field],
                expected=round(flips[extractor, field], DECIMALS),
            )
            for extractor, field in values
        ),
    )


def describe_chance(chance: float | None) -> str:
    """Formats a chance coarsely, because the tails of real noise are not well known."""
    if chance is None:
        return "unknown"
    if chance < 0.0001:
        return "under 0.01%"
    return "over 99%" if chance > 0.99 else f"{100 * chance:.2g}%"


def describe_fragility(found: Fragility) -> str:
    if found.chance is None:
        return "Too few margins are on record to say how fragile this conclusion is."
    return (
        f"The chance that a stack with a noise of {found.noise:g} logits would have concluded "
        f"otherwise is {describe_chance(found.chance)}."
    )
