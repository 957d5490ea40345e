"""Passes a list of ids as one JSON parameter, so that a statement is compiled only once."""

from collections.abc import Iterable
from json.encoder import encode_basestring as _quote
from typing import Any

from pydantic_core import to_json
from sqlalchemy import ColumnElement, TableValuedAlias, Text, bindparam, column, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

# Far below the size at which PostgreSQL refuses an index entry.
MAX_ID_LENGTH = 255


def is_id(text: str) -> bool:
    """Whether both databases can store it. NUL and lone surrogates are not printable."""
    return 0 < len(text) <= MAX_ID_LENGTH and text.isprintable()


def pack_ids(ids: Iterable[str]) -> str:
    """The parameter value for `each`. Invalid ids could match nothing, and are dropped."""
    return to_json(list(filter(is_id, ids))).decode()


def each(parameter: str) -> ColumnElement[str]:
    """A column with one row for each id packed into the parameter."""
    return _Elements(bindparam(parameter, type_=Text)).table_valued(column("value", Text)).c.value


def pack_pairs(pairs: Iterable[tuple[str, str]]) -> str:
    """The parameter value for `each_pair`: a JSON object, in which a key may repeat."""
    members = [f"{_quote(a)}:{_quote(b)}" for a, b in pairs if is_id(a) and is_id(b)]
    return "{" + ",".join(members) + "}"


def each_pair(parameter: str) -> TableValuedAlias:
    """A table with a row of `key` and `value` for each pair of ids packed into the parameter."""
    members = _Members(bindparam(parameter, type_=Text))
    return members.table_valued(column("key", Text), column("value", Text))


def is_among(key: ColumnElement[str], parameter: str) -> ColumnElement[bool]:
    """Whether the key is one of the ids packed into the parameter."""
    return _IsAmong(key, select(each(parameter)).scalar_subquery()).as_comparison(1, 2)


class _IsAmong(FunctionElement[bool]):
    inherit_cache = True


class _Elements(FunctionElement[str]):
    name = "ids"
    inherit_cache = True


class _Members(FunctionElement[str]):
    name = "pairs"
    inherit_cache = True


@compiles(_Elements, "sqlite")
@compiles(_Members, "sqlite")
def _json_each(element: FunctionElement[str], compiler: SQLCompiler, **options: Any) -> str:
    return f"json_each({compiler.process(element.clauses, **options)})"


@compiles(_Elements, "postgresql")
@compiles(_Members, "postgresql")
def _json_text_rows(element: FunctionElement[str], compiler: SQLCompiler, **options: Any) -> str:
    function = "json_each_text" if isinstance(element, _Members) else "json_array_elements_text"
    return f"{function}(CAST({compiler.process(element.clauses, **options)} AS json))"


@compiles(_IsAmong, "sqlite")
def _in(element: _IsAmong, compiler: SQLCompiler, **options: Any) -> str:
    key, ids = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{key} IN {ids}"


@compiles(_IsAmong, "postgresql")
def _any(element: _IsAmong, compiler: SQLCompiler, **options: Any) -> str:
    # Given IN, the planner expects a hundred ids, and may scan the whole table for one.
    key, ids = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{key} = ANY (ARRAY{ids})"
