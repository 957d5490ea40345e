"""Gives the hidden states of reviewed documents, from the cache or else from the model."""

import asyncio
import json
from collections.abc import Callable, Sequence

import numpy as np

from app.extraction.heads.calls import EncodedDocument, HeadCall, encode, plan_call
from app.extraction.spec.extractor import Extractor
from app.reading.result import Reading
from app.records.training.cache import StatesCache
from app.records.training.reviews import Review
from inference.engine import Conditions
from inference.hidden_states import StatesEngine
from ledger.format.contents import unpack
from ledger.format.value import Value

# Enough short documents to fill a pass, and few enough to leave room for extractions.
AT_ONCE = 4


class _Header(Value):
    digest: str
    conditions: Conditions


async def encode_reviews(
    extractor: Extractor,
    reviews: Sequence[Review],
    engine: StatesEngine,
    cache: StatesCache,
    tick: Callable[[], None],
) -> list[EncodedDocument]:
    async def encode_one(review: Review) -> EncodedDocument:
        reading = unpack(review.reading, Reading).printed
        text = reading.text
        call = await asyncio.to_thread(plan_call, extractor, text, review.locale, engine, reading)
        key = _key(call, engine)
        if content := await asyncio.to_thread(cache.get, review.reading, key):
            document = _from_bytes(content, text, call)
        else:
            document = await encode(call, text, engine)
            await asyncio.to_thread(cache.put, review.reading, key, _to_bytes(document))
        tick()
        return document

    documents: list[EncodedDocument] = []
    try:
        for start in range(0, len(reviews), AT_ONCE):
            documents += await asyncio.gather(*map(encode_one, reviews[start : start + AT_ONCE]))
    finally:
        cache.trim()
    return documents


def _key(call: HeadCall, engine: StatesEngine) -> bytes:
    model = engine.info.model
    numerics = model.weights, model.config_sha256, engine.info.numerics_version
    return json.dumps([numerics, call.scheme, call.layers, call.token_ids]).encode()


def _to_bytes(document: EncodedDocument) -> bytes:
    header = _Header(digest=document.digest, conditions=document.conditions)
    return header.model_dump_json().encode() + b"\n" + document.states.tobytes()


def _from_bytes(content: bytes, text: str, call: HeadCall) -> EncodedDocument:
    line, _, values = content.partition(b"\n")
    header = _Header.model_validate_json(line)
    # Copied, because the compiled kernels take writable arrays.
    states = np.frombuffer(values, np.int8).reshape(len(call.token_ids), -1).copy()
    return EncodedDocument(text, call, states, header.digest, header.conditions)
