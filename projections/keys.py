"""Search keys.

What must match whole is stored as a digest: a key has one size and no character that a database
refuses, whatever a document holds.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from json.encoder import encode_basestring_ascii

from pydantic import JsonValue

from ledger.format.fields import Field

# 128 bits: no two different values will share a key.
KEY_LENGTH = 32
DECIMAL = re.compile(r"(?P<number>-?[0-9]+\.[0-9]+)(?P<currency> [a-z]{3}|)")
GROUPED_IBAN = re.compile(r"[a-z]{2}[0-9]{2}( [a-z0-9]{4}){2,7}( [a-z0-9]{1,3})?")


def _key(*words: str) -> str:
    quoted = "".join(map(encode_basestring_ascii, words))
    return hashlib.sha256(quoted.encode()).hexdigest()[:KEY_LENGTH]


def reference_key(reference: str) -> str:
    return _key("reference", reference)


def metadata_key(name: str, value: str) -> str:
    return _key("metadata", name, value)


def metadata_keys(metadata: Mapping[str, JsonValue], prefix: str = "") -> Iterator[str]:
    """A member goes by its dotted path, and a list's items by the list's."""
    for name, value in metadata.items():
        if isinstance(value, dict):
            yield from metadata_keys(value, f"{prefix}{name}.")
        elif isinstance(value, list):
            for item in value:
                yield from metadata_keys({name: item}, prefix)
        else:
            text = value if isinstance(value, str) else json.dumps(value)
            yield metadata_key(prefix + name, text)


def content_key(sha256: str) -> str:
    return _key("content", sha256)


def term_key(extractor: str, term: str) -> str:
    return _key("term", extractor, term)


def range_key(name: str, kind: str) -> str:
    return _key("range", name, kind)


def value_key(name: str, value: str) -> str:
    """Case, runs of white space, an IBAN's groups and zeros that end a decimal do not count."""
    plain = " ".join(value.casefold().split())
    if found := DECIMAL.fullmatch(plain):
        plain = found["number"].rstrip("0").removesuffix(".") + found["currency"]
    elif GROUPED_IBAN.fullmatch(plain):
        plain = plain.replace(" ", "")
    return _key("value", name, plain)


def value_keys(fields: Mapping[str, Field]) -> Iterator[str]:
    """An amount is found with or without its currency."""
    for name, field in scalar_fields(fields):
        yield value_key(name, str(field.value))
        if field.currency:
            yield value_key(name, f"{field.value} {field.currency}")


def scalar_fields(fields: Mapping[str, Field], prefix: str = "") -> Iterator[tuple[str, Field]]:
    """A list's items go by the list's name, and the cells of its rows by `list.cell`."""
    for name, field in fields.items():
        match field.value:
            case str() | bool():
                yield prefix + name, field
            case list():
                for item in field.value:
                    if isinstance(item, Field):
                        yield from scalar_fields({name: item}, prefix)
                    else:
                        yield from scalar_fields(item, f"{prefix}{name}.")
