"""Plans the model calls for a document: their prompts, grammars and token limits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from app.extraction.choose.answer_schema import build_schema
from app.extraction.choose.context import Context, Passage, ShownPrecedent
from app.extraction.choose.examples import (
    FewShotExample,
    build_example,
    few_shot_examples,
    hints_rule_out,
)
from app.extraction.choose.grammar import build_grammar, escape
from app.extraction.choose.precedents import Precedent, rank_precedents
from app.extraction.propose import passages
from app.extraction.propose.rows import row_slots
from app.extraction.spec.extractor import MAX_ITEMS, MAX_LENGTH, Extractor, FieldSpec
from app.extraction.spec.templates import render
from app.extraction.text.spans import TextSpan, collapse_whitespace, join_spans, merge
from app.extraction.values.typed_text import TypedText
from app.reading.result import Reading
from inference.engine import Engine, Message, Parameters, Request, Segment
from inference.grammar import to_lark
from onrecord.errors import Code, RefusalError

MAX_WINDOWS = 100
# The similarity from which two documents are taken to be on the same form.
SAME_FORM = 0.7
MIN_CHARACTERS = 100
# The longest typed value with its label, and a typical cell of a row.
TYPED_CHARACTERS, CELL_CHARACTERS = 100, 24
# What a server's chat template may add to a message.
TURN_TOKENS = 8


@dataclass(frozen=True)
class PlannedCall:
    request: Request
    sources: tuple[str, ...]
    """The owner of each prompt segment: `extractor`, `document`, or a precedent's document id."""
    context: Context


class _Question(NamedTuple):
    specs: tuple[FieldSpec, ...]
    method: Literal["whole", "retrieved", "window"]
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
    while True:
        last_try = max(part, whole) <= MIN_CHARACTERS
        calls = []
        for question in _questions(extractor, document, whole, max(part, MIN_CHARACTERS)):
            if not (call := _plan_call(extractor, document, question, ranked, engine, last_try)):
                break
            calls.append(call)
        else:
            return tuple(calls)
        if last_try:
            raise RefusalError(
                Code.CONTEXT_TOO_SMALL,
                f"the prompt of {extractor.name} does not fit the model's {context_length} tokens; "
                "shorten its instructions and descriptions, or use a model with a longer context",
            )
        whole, part = whole // 2, part // 2


def _questions(
    extractor: Extractor, document: TypedText, whole: int, part: int
) -> Iterator[_Question]:
    """One question for a short document, one per field for a long one, one per list window."""
    text = document.text
    if singles := tuple(spec for spec in extractor.fields if not spec.is_windowed_list):
        if len(text) <= whole:
            yield _Question(singles, "whole", dict.fromkeys([document.whole]))
        else:
            pieces = passages.split(text, min(part, passages.PASSAGE_CHARACTERS))
            for spec in singles:
                best = passages.retrieve(document, pieces, spec, part)
                yield _Question((spec,), "retrieved", best)
    for spec in extractor.fields:
        if spec.is_windowed_list:
            all_windows = passages.windows(text, part)
            windows = list(islice(all_windows, MAX_WINDOWS))
            unswept_from = windows[-1].end if windows[-1].end < len(text) else None
            for window in [one for one in windows if row_slots(document, spec, one)] or windows[:1]:
                yield _Question((spec,), "window", dict.fromkeys([window]), unswept_from)


def _plan_call(
    extractor: Extractor,
    document: TypedText,
    question: _Question,
    ranked: Sequence[tuple[Precedent, float]],
    engine: Engine,
    last_try: bool,
) -> PlannedCall | None:
    """None if the question does not fit the model's context even without few-shot examples."""
    specs, text, capacity = question.specs, document.text, engine.info.context_length
    spans = merge(text, question.passages) or [document.whole]
    shown = join_spans(text, spans)
    wanted = extractor.parameters.max_tokens or _answer_budget(
        document, specs, spans, shown, engine
    )
    examples = few_shot_examples(extractor, specs, whole=question.method != "retrieved")
    precedents = list(islice(_precedents(ranked, specs, document.locale), extractor.precedents))
    # The best precedent comes last, next to the document, and is the last to be dropped.
    sourced = [("extractor", one) for one in examples]
    sourced += [(reference.document_id, one) for reference, one in reversed(precedents)]
    for left_out in range(len(sourced) + 1):
        turns = _turns(extractor, specs, sourced[left_out:], shown)
        prompt = engine.render([message for _, message in turns])
        spare = capacity - sum(_token_count(segment, engine) for segment in prompt)
        if spare >= min(wanted, capacity // 2):
            break
    else:
        if not last_try or spare < 16:
            return None
    kept = [reference for reference, _ in precedents[: len(sourced) - left_out]]
    relaxed = _relax_hints(specs, ranked, kept, document.locale)
    grammar = build_grammar(document, relaxed, spans, extractor.examples)
    request = Request(
        prompt=prompt,
        grammar=to_lark(grammar),
        typed_grammar=grammar,
        json_schema=build_schema(specs),
        parameters=Parameters(max_tokens=min(wanted, spare), temperature=0.0),
        draft=escape(collapse_whitespace(shown)),
    )
    context = Context(
        fields=tuple(spec.name for spec in specs),
        method=question.method,
        passages=tuple(
            Passage(start=span.start, end=span.end, score=score)
            for span, score in sorted(question.passages.items())
        ),
        left_out=_uncovered(spans, len(text)),
        unswept_from=question.unswept_from,
        precedents=tuple(kept),
        examples_left_out=left_out,
    )
    return PlannedCall(request, tuple(source for source, _ in turns), context)


def _token_count(segment: Segment, engine: Engine) -> int:
    return len(segment.token_ids) or engine.count_tokens(segment.text) + TURN_TOKENS


def _precedents(
    ranked: Sequence[tuple[Precedent, float]], specs: Sequence[FieldSpec], locale: str | None
) -> Iterator[tuple[ShownPrecedent, FewShotExample]]:
    for precedent, similarity in ranked:
        document = TypedText(precedent.reading.text, locale)
        if example := build_example(document, specs, precedent.fields):
            reference = ShownPrecedent(
                document_id=precedent.document_id,
                revision=precedent.revision,
                score=precedent.score,
                similarity=similarity,
                passages=tuple(Passage(start=start, end=end) for start, end in example.spans),
            )
            yield reference, example


def _relax_hints(
    specs: Sequence[FieldSpec],
    ranked: Sequence[tuple[Precedent, float]],
    shown: Sequence[ShownPrecedent],
    locale: str | None,
) -> Sequence[FieldSpec]:
    """Drops the hints that would have ruled out a verified value on the same form."""
    if not shown or shown[0].similarity < SAME_FORM:
        return specs
    best = next(one for one, _ in ranked if one.document_id == shown[0].document_id)
    text = TypedText(best.reading.text, locale)
    return [s.without_hints if hints_rule_out(text, s, best.fields[s.name]) else s for s in specs]


def _turns(
    extractor: Extractor,
    specs: Sequence[FieldSpec],
    sourced: list[tuple[str, FewShotExample]],
    shown: str,
) -> list[tuple[str, Message]]:
    def user_turn(text: str) -> Message:
        content = render(extractor.template.document, extractor, specs, text)
        return Message(role="user", content=content)

    system = render(extractor.template.system, extractor, specs)
    turns = [("extractor", Message(role="system", content=system))]
    for source, one in sourced:
        answer = Message(role="assistant", content=one.answer)
        turns += [(source, user_turn(one.shown)), (source, answer)]
    return [*turns, ("document", user_turn(shown))]


def _answer_budget(
    document: TypedText,
    specs: Sequence[FieldSpec],
    spans: list[TextSpan],
    shown: str,
    engine: Engine,
) -> int:
    """A generous estimate, in tokens. A quote takes more tokens than the same text in a prompt."""
    tokens = engine.count_tokens(shown)
    per_character = max(0.5, 1.5 * tokens / max(1, len(shown)))

    def longest(spec: FieldSpec, characters: int) -> float:
        if spec.inferred:
            characters = max(map(len, spec.choices or [""])) or spec.max_length or MAX_LENGTH
            characters = 5 if spec.type == "boolean" else characters
        return len(spec.name.encode()) + 8 + characters * per_character

    def size(spec: FieldSpec) -> int:
        return min(len(shown), TYPED_CHARACTERS if spec.typed else spec.max_length or MAX_LENGTH)

    total = 8.0
    for spec in specs:
        if spec.type != "list":
            total += longest(spec, size(spec))
            continue
        count = spec.max_items or MAX_ITEMS
        if spec.is_windowed_list:
            count = sum(slot.max_items for slot in row_slots(document, spec, spans[0]))
        item = sum(longest(column, CELL_CHARACTERS) for column in spec.columns)
        total += longest(spec, 0) + count * item + 2 * tokens
    return int(total)


def _characters_per_token(text: str, engine: Engine) -> float:
    sample = text[:4000] if len(text) <= 8000 else text[:2000] + text[len(text) // 2 :][:2000]
    return min(6, (len(sample) + 1) / (engine.count_tokens(sample) + 1))


def _uncovered(spans: Sequence[TextSpan], length: int) -> tuple[Passage, ...]:
    edges = [0, *(edge for span in spans for edge in span), length]
    gaps = zip(edges[::2], edges[1::2], strict=True)
    return tuple(Passage(start=start, end=end) for start, end in gaps if start < end)
