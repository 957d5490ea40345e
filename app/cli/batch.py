"""Runs a command's extractions in its own process, under a progress bar."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from pydantic import JsonValue

from app.cli.render.output import print_note, progress
from app.queue.protocol import Job
from app.records.documents.ingest import ExtractionOptions, reextract
from app.wiring import Service
from app.worker.loop import Outcome


@dataclass(frozen=True)
class Item:
    """One thing to extract: how to name it in the output, and how to request it."""

    about: dict[str, JsonValue]
    request: Callable[[], Job | None]

    @property
    def title(self) -> str:
        """Its file, its member of that, and its pages."""
        names = [str(self.about[key]) for key in ("path", "member") if self.about.get(key)]
        if isinstance(pages := self.about.get("pages"), list):
            names.append(
                f"page {pages[0]}" if len(set(pages)) == 1 else "pages {}-{}".format(*pages)
            )
        return " / ".join(names)


def run_all(
    service: Service, items: Sequence[Item], on_outcome: Callable[[Item, Outcome], None]
) -> None:
    async def run() -> None:
        remaining = iter(items)
        outcomes = service.worker.process(item.request for item in items)
        async with contextlib.aclosing(outcomes):
            async for outcome in outcomes:
                on_outcome(next(remaining), outcome)
                tick()

    with progress("Extracting", len(items)) as tick:
        try:
            asyncio.run(run())
        except KeyboardInterrupt:
            print_note(
                "Stopped. `onrecord serve` or `onrecord worker` finishes what is still pending."
            )
            raise


def answer_as_candidates(
    service: Service, document_ids: Sequence[str], extractor: str, actor: str
) -> None:
    """Puts an extractor's answers on record for comparison, and changes no conclusion."""

    def request(document_id: str) -> Job:
        options, worker = ExtractionOptions(extractor, candidate=True), service.prepare_worker()
        return reextract(service.ledger, document_id, options, actor=actor, worker=worker)

    run_all(service, [Item({}, partial(request, each)) for each in document_ids], lambda *_: None)
