"""Finds the reviewed documents of each kind, and keeps their mean hidden states."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from sqlalchemy import select

from app.extraction.heads.linear.arithmetic import Integers
from app.intake.kind_head import encode, plan_reading
from app.reading.result import Reading
from app.records.training.cache import StatesCache
from app.state.intake import KindExample
from inference.hidden_states import StatesEngine
from ledger.database.connections import read_transaction
from ledger.format.contents import Contents, unpack
from ledger.format.parts import Part
from ledger.store.ledger import Ledger
from projections.folds.document import fold_document
from projections.runner import catch_up
from projections.tables import known_kinds

# One example cannot show how alike a kind's documents usually are.
MIN_EXAMPLES = 3
MAX_EXAMPLES = 20


def find_examples(ledger: Ledger, extractors: Sequence[str]) -> list[KindExample]:
    """The latest reviewed documents of each extractor that has enough, if two or more have."""
    catch_up(ledger)
    rows = known_kinds.c
    latest = select(rows.document_id).order_by(rows.position.desc()).limit(MAX_EXAMPLES)
    with read_transaction(ledger.database) as connection:
        found = {x: list(connection.scalars(latest.where(rows.extractor == x))) for x in extractors}
    found = {name: ids for name, ids in found.items() if len(ids) >= MIN_EXAMPLES}
    if len(found) < 2:
        return []
    events = ledger.about_many([id_ for ids in found.values() for id_ in ids])
    return [
        KindExample(document_id=id_, extractor=name, reading=document.reading)
        for name, ids in found.items()
        for id_ in ids
        if (document := fold_document(events[id_]))
    ]


async def load_means(
    ledger: Ledger, engine: StatesEngine, cache: StatesCache, examples: Sequence[KindExample]
) -> dict[str, list[Integers]] | None:
    """Each kind's examples, encoded. None if one has been erased meanwhile."""
    contents, info = Contents(ledger.parts), engine.info
    await asyncio.to_thread(contents.preload, [each.reading for each in examples])
    key = json.dumps(["kind/1", info.model.weights, info.numerics_version]).encode()

    async def mean_of(reading: Part) -> Integers:
        if kept := await asyncio.to_thread(cache.get, reading, key):
            return np.frombuffer(kept, "<i8")
        call = plan_reading(unpack(reading, Reading).text, engine)
        mean = (await encode(call.request.token_ids, engine)).mean
        await asyncio.to_thread(cache.put, reading, key, mean.astype("<i8").tobytes())
        return mean

    means = defaultdict(list)
    for example in examples:
        if (reading := contents.part(example.reading)) is None:
            return None
        means[example.extractor].append(await mean_of(reading))
    return means
