"""The public document sets, each with its extractor and its split."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from app.extraction.builtin import built_in
from app.extraction.definition import parse_extractor
from app.extraction.spec.extractor import Extractor


class Split(NamedTuple):
    file: str
    locale: str
    num_training: int
    """Labelled documents are the first so many lines."""
    test: slice
    num_generated: int
    """Generation is slow, so it is measured on the first so many of the test documents."""


KINDS = {
    "cord": Split("kinds/cord.jsonl", "id_ID", 60, slice(90, 150), 60),
    "trials": Split("kinds/trials.jsonl", "en_US", 60, slice(110, 150), 20),
    "ad_buy": Split("kinds/ad_buy.jsonl", "en_US", 60, slice(120, 150), 10),
    "cuad": Split("kinds/cuad.jsonl", "en_US", 40, slice(40, 60), 10),
    # Many are near-copies of each other, so a head would be tested on what it was fitted to.
    "de_invoices": Split("kinds/de_invoices.jsonl", "de_DE", 0, slice(19, 49), 10),
}
BUILT_INS = {
    "receipt": Split("receipts.jsonl", "en_MY", 300, slice(317, 417), 50),
    "nda": Split("contracts.jsonl", "en_US", 60, slice(60, 100), 15),
}


@dataclass(frozen=True)
class Corpus:
    name: str
    extractor: Extractor
    locale: str
    training: list[dict[str, Any]]
    test: list[dict[str, Any]]
    num_generated: int


def load_corpus(data: Path, name: str) -> Corpus:
    split = (KINDS | BUILT_INS)[name]
    lines = [json.loads(line) for line in (data / split.file).read_bytes().splitlines()]
    source = (data / split.file).with_suffix(".yaml")
    extractor = built_in(name) if name in BUILT_INS else parse_extractor(source.read_bytes(), name)
    training, test = lines[: split.num_training], lines[split.test]
    return Corpus(name, extractor, split.locale, training, test, split.num_generated)
