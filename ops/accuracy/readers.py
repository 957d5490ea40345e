"""The three ways to read a document: by rules alone, by generation, and by heads."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, cast

from app.extraction.choose.planning import plan
from app.extraction.conclude.parsing import parse
from app.extraction.conclude.review import flag_for_review
from app.extraction.evaluate.baseline import conclude_without_model
from app.extraction.evaluate.scoring import Outcome, labelled_fields, score_document
from app.extraction.heads.calls import EncodedDocument, encode, plan_call
from app.extraction.heads.fields import fields_of
from app.extraction.heads.fitting import ReviewedDocument, fit_heads
from app.extraction.heads.scoring import score_document as score_with_heads
from app.extraction.heads.snippets import make_snippets
from app.reading.result import Reading
from inference.engine import Answer, Engine
from ledger.format.fields import Field
from onrecord.errors import RefusalError
from ops.accuracy.cache import CachingEngine
from ops.accuracy.corpora import Corpus

Line = dict[str, Any]

# Which few documents are labelled matters, so small samples are drawn several times.
MAX_DRAWS = 3


@dataclass
class Run:
    outcomes: dict[str, list[Outcome]] = field(default_factory=dict)
    """By document. Each draw of labelled documents adds to them."""
    seconds: list[float] = field(default_factory=list)
    """The CPU time of each extraction."""


class Readers:
    def __init__(self, corpus: Corpus, engine: CachingEngine) -> None:
        self._corpus, self._engine = corpus, engine
        names = [spec.name for spec in corpus.extractor.fields if not spec.fields]
        self._extractor = corpus.extractor.only(names)
        self._encoded: dict[str, tuple[EncodedDocument, float]] = {}

    def by_rules(self) -> Run:
        def read(reading: Reading) -> Mapping[str, Field]:
            return conclude_without_model(self._extractor, reading, self._corpus.locale).fields

        return self._measure(Run(), read, self._corpus.test)

    def by_generation(self) -> Run:
        engine, locale = cast(Engine, self._engine), self._corpus.locale

        async def read(reading: Reading) -> Mapping[str, Field]:
            calls = plan(self._extractor, reading, locale=locale, precedents=(), engine=engine)
            answers: list[Answer] = await asyncio.gather(
                *(engine.generate(c.request) for c in calls)
            )
            outputs = [(call.context, answer) for call, answer in zip(calls, answers, strict=True)]
            return parse(self._extractor, reading, locale=locale, outputs=outputs).fields

        return self._measure(
            Run(),
            lambda one: asyncio.run(read(one)),
            self._corpus.test[: self._corpus.num_generated],
        )

    def by_heads(self, num_labelled: int) -> Run:
        """Heads decide every field. Nothing is generated for those that they doubt."""
        run, training = Run(), self._corpus.training
        # A head is spared the higher threshold of an extractor that was never measured.
        extractor = self._extractor.model_copy(update={"cautious": False})
        made_up = [
            ReviewedDocument("snippet", self._encode(one.reading.text, None), one.fields)
            for one in make_snippets(self._corpus.extractor, num_labelled)
        ]
        for draw in range(min(MAX_DRAWS, len(training[:60]) // num_labelled) or 1):
            labelled = self.reviewed(training[draw * num_labelled :][:num_labelled])
            fitted = fit_heads(extractor, labelled, made_up=made_up, cross_validate=False)
            heads = [one.head for one in fitted.values()]

            def read(reading: Reading, heads: Any = heads) -> Mapping[str, Field]:
                output = score_with_heads(heads, self._encode(reading.text, self._corpus.locale))
                fields = fields_of(extractor, reading, self._corpus.locale, output)
                return flag_for_review(extractor.only(fields), reading, fields, ())[0]

            self._measure(run, read, self._corpus.test)
        return run

    def reviewed(self, lines: Sequence[Line]) -> list[ReviewedDocument]:
        extractor, locale = self._extractor, self._corpus.locale
        return [
            ReviewedDocument(
                line["id"],
                self._encode(line["text"], locale),
                labelled_fields(extractor, _reading(line), locale, line["gold"]),
            )
            for line in lines
        ]

    def _encode(self, text: str, locale: str | None) -> EncodedDocument:
        if text in self._encoded:
            self._engine.cached_seconds += self._encoded[text][1]
        else:
            seconds: list[float] = []
            with self._timed(seconds):
                call = plan_call(self._corpus.extractor, text, locale, self._engine)
                document = asyncio.run(encode(call, text, self._engine))
            self._encoded[text] = document, seconds[0]
        return self._encoded[text][0]

    def _measure(
        self, run: Run, read: Callable[[Reading], Mapping[str, Field]], lines: Sequence[Line]
    ) -> Run:
        for line in lines:
            with self._timed(run.seconds):
                try:
                    fields = read(_reading(line))
                except RefusalError:  # A failed extraction is wrong in every field.
                    fields = {}
            run.outcomes.setdefault(line["id"], []).extend(self._score(line, fields))
        return run

    def _score(self, line: Line, fields: Mapping[str, Field]) -> Iterator[Outcome]:
        """A value is right if it matches the label, or one of the label's other spellings."""
        locale = self._corpus.locale
        for name in self._extractor.field_names:
            if name in line["gold"]:
                others = (
                    [] if self._extractor.field(name).of else line.get("also", {}).get(name, [])
                )
                outcomes = (
                    score_document(self._extractor, (line["id"], {name: one}, fields), locale)[0]
                    for one in [line["gold"][name], *others]
                )
                yield max(outcomes, key=lambda outcome: outcome.right)

    @contextmanager
    def _timed(self, seconds: list[float]) -> Iterator[None]:
        started = time.process_time() + self._engine.cached_seconds
        yield
        seconds.append(time.process_time() + self._engine.cached_seconds - started)


def _reading(line: Line) -> Reading:
    return Reading(text=line["text"], media_type="text/plain", reader="benchmark")
