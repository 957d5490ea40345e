"""Reads labelled documents from a JSON Lines file."""

import json
from dataclasses import dataclass
from pathlib import Path

from app.cli.files import read_file
from app.extraction.evaluate.scoring import Gold
from app.reading.decoding import decode
from app.records.append import replace_surrogates
from app.records.documents.submission import Submission, read_submission
from onrecord.errors import Code, RefusalError

MAX_LABELS_BYTES = 2**30


@dataclass(frozen=True)
class Sample:
    id: str
    text: str
    gold: Gold

    def submit(self) -> Submission:
        return read_submission(self.text.encode(), file_name=self.id, charset="utf-8")


def read_labels(path: Path, field_names: tuple[str, ...]) -> list[Sample]:
    data = read_file(path, Code.INVALID_REQUEST, MAX_LABELS_BYTES)
    # Only \n ends a line: JSON strings may hold the other line separators unescaped.
    lines = enumerate(decode(data).text.split("\n"), 1)
    found = [
        _parse(line, f"{path}, line {number}", number) for number, line in lines if line.strip()
    ]
    if not any(name in each.gold for each in found for name in field_names):
        raise RefusalError(
            Code.INVALID_REQUEST,
            f"{path} has no label for any of the extractor's fields: {', '.join(field_names)}.",
        )
    return found


def _parse(line: str, where: str, number: int) -> Sample:
    try:
        entry = json.loads(replace_surrogates(json.dumps(json.loads(line), ensure_ascii=False)))
    except (ValueError, RecursionError) as error:
        raise RefusalError(Code.INVALID_REQUEST, f"{where} is not JSON: {error}.") from None
    match entry:
        case {"text": str(text), "gold": dict(gold)}:
            return Sample(str(entry.get("id", number)), text, gold)
    raise RefusalError(
        Code.INVALID_REQUEST, f'{where} must be like {{"id": "1", "text": "...", "gold": {{...}}}}.'
    )
