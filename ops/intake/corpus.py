"""A mix of the public document sets, each labelled with the kind that its set is of."""

import json
from pathlib import Path
from typing import NamedTuple

from app.extraction.builtin import BUILT_IN, built_in
from app.extraction.definition import parse_extractor
from app.extraction.spec.extractor import Extractor

# The sets' extractor files have no description, which a user of `auto` would give them.
DESCRIPTIONS = {
    "trials": "An abstract of a clinical trial.",
    "ad_buy": "An order or contract for television advertising.",
    "cuad": "A commercial contract or agreement.",
}
FILES = {
    "receipt": "receipts.jsonl",
    "nda": "contracts.jsonl",
    "invoice": "kinds/de_invoices.jsonl",
    **{name: f"kinds/{name}.jsonl" for name in DESCRIPTIONS},
}


class Labelled(NamedTuple):
    kind: str | None
    text: str


def load_extractors(data: Path) -> list[Extractor]:
    own = [
        parse_extractor((data / f"kinds/{name}.yaml").read_bytes(), name).model_copy(
            update={"description": description}
        )
        for name, description in DESCRIPTIONS.items()
    ]
    return [*map(built_in, BUILT_IN), *own]


def load_mix(data: Path, lines: slice) -> list[Labelled]:
    return [
        Labelled(kind, json.loads(line)["text"])
        for kind, file in FILES.items()
        for line in (data / file).read_bytes().splitlines()[lines]
    ]
