"""Matches a field's `pattern` with Rust's regex engine, whose time is linear in the text."""

from functools import lru_cache

from pydantic_core import SchemaError, SchemaValidator, core_schema


def matches_pattern(pattern: str, text: str) -> bool:
    """As in JSON Schema, a pattern without `^` and `$` may match any part of the text."""
    return _compiled(pattern).isinstance_python(text)


def check_pattern(pattern: str) -> str:
    try:
        _compiled(pattern)
    except SchemaError as error:
        cause = str(error).strip().splitlines()[-1].rpartition("rror: ")[2]
        raise ValueError(f"it is no regular expression that runs in linear time: {cause}") from None
    return pattern


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> SchemaValidator:
    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
