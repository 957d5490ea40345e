"""The extractors that ship with onrecord, and the starter file for a new one."""

import re
from functools import cache
from pathlib import Path

from app.extraction.spec.extractor import NAME_PATTERN, Extractor
from onrecord.errors import Code, RefusalError

BUILT_IN: tuple[str, ...] = ("receipt", "invoice", "purchase_order", "bank_statement", "nda")

_FOLDER = Path(__file__).with_name("extractors")


@cache
def built_in(name: str) -> Extractor:
    from app.extraction.definition import parse_extractor

    if name not in BUILT_IN:
        raise RefusalError(
            Code.UNKNOWN_EXTRACTOR, f"{name!r} is not built in; use one of {', '.join(BUILT_IN)}"
        )
    return parse_extractor((_FOLDER / f"{name}.yaml").read_bytes(), f"{name}.yaml")


def starter_file(name: str) -> str:
    """The text of a commented, working extractor file with the given name."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise RefusalError(
            Code.INVALID_EXTRACTOR,
            f"{name!r} cannot name an extractor; use up to 64 lower-case letters, digits, - and _",
        )
    text = (_FOLDER / "starter.yaml").read_text(encoding="utf-8")
    return text.replace(
        "name: starter", f'name: "{name}"' if name == "null" else f"name: {name}", 1
    )
