"""Plans the model calls for a document: their prompts, grammars and token limits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from app.extraction.choose.answer_schema import build_schema
from app.extraction.choose.budget import answer_budget
from app.extraction.choose.context import (
    Context,
    Method,
    Offered,
    Passage,
    PassedOver,
    ShownPrecedent,
)
from app.extraction.choose.examples import (
    FewShotExample,
    few_shot_examples,
    rules_miss,
)
from app.extraction.choose.grammar import build_grammar, escape
from app.extraction.choose.precedents import Precedent, rank_precedents, select_precedents
from app.extraction.choose.prompts import WorkedExample, build_turns, group_fields
from app.extraction.propose import passages
from app.extraction.propose.candidates import needs_ordering
from app.extraction.propose.rows import row_slots
from app.extraction.rows.read import RowReader
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.text.spans import TextSpan, collapse_whitespace, join_spans, merge
from app.extraction.values.typed_text import TypedText
from app.reading.result import Reading
from inference.engine import Engine, EngineInfo, Parameters, Request, Segment
from inference.grammar import Grammar, to_lark
from onrecord.errors import Code, RefusalError

MAX_WINDOWS = 100
# The similarity from which two documents are taken to be on the same form.
SAME_FORM = 0.7
MIN_CHARACTERS = 100
# What a server's chat template may add to a message.
TURN_TOKENS = 8


@dataclass(frozen=True)
class PlannedCall:
    request: Request
    sources: tuple[str, ...]
    """The owner of each prompt segment: `extractor`, `document`, or a precedent's document id."""
    context: Context


class _View(NamedTuple):
    """What the model is shown of a document, and the fields that it is asked about there."""

    specs: tuple[FieldSpec, ...]
    method: Method
    passages: dict[TextSpan, float] | dict[TextSpan, None]
    unswept_from: int | None = None


def plan(
    extractor: Extractor,
    reading: Reading,
    *,
    locale: str | None,
    precedents: Sequence[Precedent],
    engine: Engine,
) -> tuple[PlannedCall, ...]:
    document = TypedText(reading.text, locale)
    ranked = rank_precedents(reading.text, precedents) if extractor.precedents else []
    context_length = engine.info.context_length
    per_token = _characters_per_token(reading.text, engine)
    whole = int(min(extractor.retrieval.whole_tokens, context_length / 2) * per_token)
    part = int(min(extractor.retrieval.passage_tokens, context_length / 6) * per_token)
    reader = RowReader(extractor, reading, document)
    while True:
        last_try = max(part, whole) <= MIN_CHARACTERS
        calls = []
        for view in _views(extractor, reader, whole, max(part, MIN_CHARACTERS)):
            if not (more := _plan_calls(extractor, document, view, ranked, engine, last_try)):
                break
            calls += more
        else:
            return tuple(calls)
        if last_try:
            raise RefusalError(
                Code.CONTEXT_TOO_SMALL,
                f"the prompt of {extractor.name} does not fit the model's {context_length} tokens; "
                "shorten its instructions and descriptions, or use a model with a longer context",
            )
        whole, part = whole // 2, part // 2


def _views(extractor: Extractor, reader: RowReader, whole: int, part: int) -> Iterator[_View]:
    """One view of a short document, one per field of a long one, and those that lists need."""
    document, text = reader.values.document, reader.reading.text
    is_long = len(text) > whole
    lists = [spec for spec in extractor.fields if passages.is_swept(spec, text, is_long)]
    singles = tuple(spec for spec in extractor.fields if spec not in lists)
    if singles and not is_long:
        yield _View(singles, "whole", dict.fromkeys([document.whole]))
    for spec in singles if is_long else ():
        best = passages.passages_for(document, spec, part)
        yield _View((spec.as_retrieved,), "retrieved", best)
    if not singles and not any(map(reader.needs_model, lists)):
        # An extraction rests on at least one stored answer.
        yield _View((lists[0],), "sample", dict.fromkeys([reader.sample(lists[0], part)]))
    for spec in filter(reader.needs_model, lists):
        if not reader.needs_generation(spec):
            yield _View((spec,), "sample", dict.fromkeys([reader.sample(spec, part)]))
        else:
            all_windows = passages.windows(text, part)
            windows = list(islice(all_windows, MAX_WINDOWS))
            unswept_from = windows[-1].end if windows[-1].end < len(text) else None
            for window in [one for one in windows if row_slots(document, spec, one)] or windows[:1]:
                yield _View((spec,), "window", dict.fromkeys([window]), unswept_from)


def _plan_calls(
    extractor: Extractor,
    document: TypedText,
    view: _View,
    ranked: Sequence[tuple[Precedent, float]],
    engine: Engine,
    last_try: bool,
) -> list[PlannedCall] | None:
    """None if a question does not fit the model's context even without worked examples."""
    text, capacity = document.text, engine.info.context_length
    spans = merge(text, view.passages) or [document.whole]
    shown = join_spans(text, spans)
    singly = bool(extractor.template.question) and _is_cheap_to_ask_again(engine.info)
    precedents, unfit = select_precedents(ranked, view.specs, document.locale, extractor.precedents)
    examples = _worked_examples(extractor, view, precedents)
    calls = []
    for specs in group_fields(view.specs, singly=singly):
        unhinted = [spec.without_hints for spec in specs]
        wanted = extractor.parameters.max_tokens or answer_budget(
            document, unhinted, spans, shown, engine
        )
        for left_out in range(len(examples) + 1):
            turns = build_turns(extractor, specs, examples[left_out:], shown, singly=singly)
            prompt = engine.render([turn.message for turn in turns])
            spare = capacity - sum(_token_count(segment, engine) for segment in prompt)
            if spare >= min(wanted, capacity // 2):
                break
        else:
            if not last_try or spare < 16:
                return None
        kept = [reference for reference, _ in precedents[: len(examples) - left_out]]
        no_room = [
            PassedOver(document_id=one.document_id, revision=one.revision, reason="no_room")
            for one, _ in precedents[len(kept) :]
        ]
        lifted = _lifted_rules(extractor, specs, ranked, kept, document.locale)
        context = Context(
            fields=tuple(spec.name for spec in specs),
            method=view.method,
            passages=tuple(
                Passage(start=span.start, end=span.end, score=score)
                for span, score in sorted(view.passages.items())
            ),
            left_out=_uncovered(spans, len(text)),
            unswept_from=view.unswept_from,
            precedents=tuple(kept),
            passed_over=(*unfit, *no_room),
            examples_left_out=left_out,
            rules_lifted=tuple(sorted(lifted)),
        )
        hinted = [spec.without_hints if spec.name in lifted else spec for spec in specs]
        for offered, grammar in _grammars(document, hinted, spans, engine.info):
            request = Request(
                prompt=prompt,
                grammar=to_lark(grammar),
                typed_grammar=grammar,
                json_schema=build_schema(specs),
                parameters=Parameters(max_tokens=min(wanted, spare), temperature=0.0),
                draft=escape(collapse_whitespace(shown)),
            )
            sources = tuple(turn.source for turn in turns)
            calls.append(
                PlannedCall(request, sources, context.model_copy(update={"offered": offered}))
            )
    return calls


def _grammars(
    document: TypedText, specs: Sequence[FieldSpec], spans: Sequence[TextSpan], engine: EngineInfo
) -> Iterator[tuple[Offered, Grammar]]:
    """One that offers every candidate, and one for the hints' shortlist if that needs ordering."""
    everything = build_grammar(document, [spec.without_hints for spec in specs], spans)
    yield "all", everything
    is_needed = engine.follows_grammars and any(needs_ordering(document, s, spans) for s in specs)
    if is_needed and (shortlist := build_grammar(document, specs, spans)) != everything:
        yield "shortlist", shortlist


def _is_cheap_to_ask_again(engine: EngineInfo) -> bool:
    """A server may charge for the whole document with each question, or compute it again."""
    return engine.engine != "openai" or "shared prefixes" in engine.cache_mode


def _worked_examples(
    extractor: Extractor,
    view: _View,
    precedents: Sequence[tuple[ShownPrecedent, FewShotExample]],
) -> list[WorkedExample]:
    """The best precedent comes last, next to the document, and is the last to be dropped."""
    own = few_shot_examples(extractor, view.specs, whole=view.method != "retrieved")
    sourced = [("extractor", one) for one in own]
    sourced += [(reference.document_id, one) for reference, one in reversed(precedents)]
    return [WorkedExample(source, one.shown, view.specs, one.answers) for source, one in sourced]


def _token_count(segment: Segment, engine: Engine) -> int:
    return len(segment.token_ids) or engine.count_tokens(segment.text) + TURN_TOKENS


def _lifted_rules(
    extractor: Extractor,
    specs: Sequence[FieldSpec],
    ranked: Sequence[tuple[Precedent, float]],
    shown: Sequence[ShownPrecedent],
    locale: str | None,
) -> set[str]:
    """The fields whose rules would have ranked down a verified value on the same form."""
    if not shown or shown[0].similarity < SAME_FORM:
        return set()
    best = next(one for one, _ in ranked if one.document_id == shown[0].document_id)
    text = TypedText(best.reading.text, locale)
    return {s.name for s in specs if rules_miss(text, extractor, s, best.fields[s.name])}


def _characters_per_token(text: str, engine: Engine) -> float:
    sample = text[:4000] if len(text) <= 8000 else text[:2000] + text[len(text) // 2 :][:2000]
    return min(6, (len(sample) + 1) / (engine.count_tokens(sample) + 1))


def _uncovered(spans: Sequence[TextSpan], length: int) -> tuple[Passage, ...]:
    edges = [0, *(edge for span in spans for edge in span), length]
    gaps = zip(edges[::2], edges[1::2], strict=True)
    return tuple(Passage(start=start, end=end) for start, end in gaps if start < end)
