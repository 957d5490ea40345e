"""Compares numerics 2 with float32: python -m ops.numerics.quality DATA [MODEL ...]"""

import argparse
import asyncio
import contextlib
import json
from pathlib import Path

import numpy as np

from inference.decoding.decoder import Logits
from inference.exact.engine import ExactEngine
from inference.loading import DEFAULT_MODEL, EngineOptions, open_engine

SKIPPED_CHARACTERS, SKIPPED_LINES = 200_000, 20
"""The design was chosen on text from the start of the files, so that is left out."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public documents")
    parser.add_argument("models", nargs="*", default=[DEFAULT_MODEL])
    parser.add_argument("--tokens", type=int, default=512, help="of each text (512)")
    parser.add_argument("--texts", nargs="+", default=["prose", "receipts", "contracts"])
    given = parser.parse_args()

    print("| model | text | KL divergence | in its last quarter | same top token |")
    print("|---|---|---|---|---|")
    texts = [_text(given.data, name)[: 10 * given.tokens] for name in given.texts]
    for model in given.models:
        exact, rounded = (_logits(model, numerics, texts, given.tokens) for numerics in (1, 2))
        for name, p, q in zip(given.texts, exact, rounded, strict=True):
            divergences = [_divergence(*rows) for rows in zip(p, q, strict=True)]
            whole, late = np.mean(divergences), np.mean(divergences[-len(p) // 4 :])
            same = np.mean(p.argmax(1) == q.argmax(1))
            print(f"| {model} | {name} | {whole:.4f} | {late:.4f} | {same:.1%} |", flush=True)


def _text(data: Path, name: str) -> str:
    if name == "prose":
        return (data / "wikitext2_test.txt").read_text("utf-8")[SKIPPED_CHARACTERS:]
    lines = (data / f"{name}.jsonl").read_bytes().splitlines()[SKIPPED_LINES:]
    return "\n\n".join(json.loads(line)["text"] for line in lines)


def _logits(model: str, numerics: int, texts: list[str], tokens: int) -> list[Logits]:
    options = EngineOptions(model=model, numerics=numerics, threads=1)
    with contextlib.closing(open_engine(options)) as engine:
        assert isinstance(engine, ExactEngine)
        return [asyncio.run(engine.logits(engine.tokenize(text).ids[:tokens])) for text in texts]


def _divergence(exact: Logits, rounded: Logits) -> float:
    p, q = (row.astype(np.float64) - row.max() for row in (exact, rounded))
    p, q = (row - np.log(np.exp(row).sum()) for row in (p, q))
    return float(np.exp(p) @ (p - q))


if __name__ == "__main__":
    main()
