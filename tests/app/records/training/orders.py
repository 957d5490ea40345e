"""A ledger of reviewed orders, on which generation gets the date right and the total wrong."""

import asyncio

from app.records.catalog.extractors import resolve
from tests.app.extraction.heads.orders import order

ORDERS = """\
name: orders
review_below: 0
fields:
  placed: {type: date}
  total: {type: money, label: false}
"""
NUM_REVIEWED = 12


def generated(seed):
    text, gold = order(seed)
    return {"placed": gold["placed"], "total": text.partition("Cash ")[2].split()[0]}


def send(harness, seed, **answer):
    return harness.extract(order(seed)[0], generated(seed) | answer, extractor="orders")


def review(harness, seed):
    document_id = send(harness, seed)
    harness.correct(document_id, total=order(seed)[1]["total"])
    return document_id


def fill(harness):
    harness.register(ORDERS)
    return [review(harness, seed) for seed in range(NUM_REVIEWED)]


def train(harness, name="orders"):
    trainer = harness.service.trainer
    return asyncio.run(trainer.train(resolve(harness.ledger, name), actor=harness.actor))
