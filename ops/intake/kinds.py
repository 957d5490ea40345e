"""How often the kind is right, with no reviewed documents and with some of each kind."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from app.extraction.spec.extractor import Extractor
from app.intake.decision import Decision, decide, decide_by_head
from app.intake.kind_head import encode, plan_reading, score
from app.intake.kinds import Kind, plan_naming, read_name
from app.intake.vocabulary import Vocabularies
from ops.intake.corpus import FILES, Labelled, load_extractors, load_mix

NUM_REVIEWED = 10
NUM_OTHERS = 8


async def measure_kinds(data: Path, engine: Any, lines: slice) -> list[str]:
    extractors, mix = load_extractors(data), load_mix(data, lines)
    articles = (data / "wikitext2_test.txt").read_text(encoding="utf-8").split("\n = ")
    openings = [each for each in articles if not each.startswith("=")]
    mix += [Labelled(None, each) for each in openings[-NUM_OTHERS:]]
    examples = defaultdict(list)
    for kind, text in load_mix(data, slice(NUM_REVIEWED)):
        examples[str(kind)].append(await _mean(text, engine))

    kinds, vocabularies = list(map(Kind.of, extractors)), Vocabularies(extractors)
    runs: dict[str, list[Decision]] = defaultdict(list)
    for _, text in mix:
        name = read_name(await engine.generate(plan_naming(kinds, text, engine).request))
        points, scores = vocabularies.points(text), score(examples, await _mean(text, engine))
        runs["shared words alone"].append(Decision(max(points, key=points.__getitem__), ""))
        runs["no reviews"].append(decide(extractors, text, name, None))
        by_head = decide_by_head(scores, _names(extractors))
        runs[f"{NUM_REVIEWED} of each"].append(by_head or decide(extractors, text, name, scores))
    heading = ["", "right", "wrong, not flagged", "right, flagged", *FILES, "of no kind"]
    rows = [heading, ["---"] * len(heading), *([x, *_cells(mix, runs[x])] for x in runs)]
    return [f"| {' | '.join(row)} |" for row in rows]


async def _mean(text: str, engine: Any) -> Any:
    return (await encode(plan_reading(text, engine).request.token_ids, engine)).mean


def _names(extractors: Sequence[Extractor]) -> list[str]:
    return [each.name for each in extractors]


def _cells(mix: Sequence[Labelled], decisions: Sequence[Decision]) -> Iterator[str]:
    pairs = list(zip((each.kind for each in mix), decisions, strict=True))
    known = [
        (got.extractor == kind, got.is_doubtful or not got.extractor) for kind, got in pairs if kind
    ]
    yield f"{sum(is_right for is_right, _ in known) / len(known):.0%}"
    yield from (f"{known.count(each) / len(known):.0%}" for each in ((False, False), (True, True)))
    totals = Counter(kind for kind, _ in pairs)
    right = Counter(kind for kind, got in pairs if got.extractor == kind)
    yield from (f"{right[kind]}/{totals[kind]}" for kind in (*FILES, None))
