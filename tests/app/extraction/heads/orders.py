"""Invented orders with a field of every type, read by a tiny model."""

import asyncio
import random

from app.extraction.evaluate.scoring import labelled_fields
from app.extraction.heads.calls import encode, plan_call
from app.extraction.heads.fitting import ReviewedDocument
from tests.app.extraction.helpers import extractor, reading

ORDER = extractor(
    buyer="text",
    placed="date",
    total="money",
    tip="{type: money, required: false}",
    urgent="boolean",
    goods="{type: list, of: text}",
    summary="{type: text, quote: false}",
)
NAMES = ["Alder", "Birch", "Cedar", "Dogwood", "Elm", "Fir", "Gum", "Hazel", "Ivy", "Juniper"]
GOODS = ["nails", "rope", "glue", "paint", "wire", "tape", "chalk", "sand"]


def order(seed):
    """A text and its labels. `random()` alone is the same in every version of Python."""
    chance = random.Random(seed).random

    def amount():
        return f"{1 + int(chance() * 90)}.{int(chance() * 100):02}"

    names = [NAMES[int(chance() * 10)] for _ in range(4)]
    gold = {
        "buyer": f"{names[0]} {names[1]} (UK) Inc.",
        "placed": f"2024-03-{1 + int(chance() * 28):02}",
        "total": amount(),
        "tip": amount() if seed % 2 else None,
        "urgent": seed % 3 == 0,
        "goods": sorted(GOODS, key=lambda _: chance())[: 1 + seed % 3],
    }
    lines = [
        f"Sold by {names[2]} {names[3]} Ltd",
        f"Buyer: {gold['buyer']}",
        f"Placed {gold['placed']}, due 2024-05-01",
        *(f"* {one}" for one in gold["goods"]),
        f"Net {amount()}",
        *([f"Tip= {gold['tip']}"] if gold["tip"] else []),
        f"Total: {gold['total']}",
        f"Cash {amount()}",
        "!!!!!!!!!!!!" if gold["urgent"] else "whenever you like",
    ]
    return "\n".join(lines), gold


def encoded(engine, text, spec=ORDER):
    return asyncio.run(encode(plan_call(spec, text, None, engine), text, engine))


def reviewed(engine, seed):
    text, gold = order(seed)
    fields = labelled_fields(ORDER, reading(text), None, gold)
    return ReviewedDocument(f"order-{seed}", encoded(engine, text), fields)
