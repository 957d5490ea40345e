"""Renders an extractor's Jinja templates. Document text is only ever a value in them."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

from app.extraction.spec.extractor import MAX_FIELDS, Extractor, FieldSpec
from onrecord.errors import Code, RefusalError

if TYPE_CHECKING:
    import jinja2

MAX_SEPARATOR = 20
# How much a template may add to the document. It exceeds any model's context.
MAX_CHARACTERS = 1_000_000

_FILTERS = (
    *("capitalize", "default", "first", "last", "length", "lower", "map", "rejectattr"),
    *("selectattr", "title", "trim", "upper"),
)
_SYNTAX = {
    *("Output", "TemplateData", "If", "For", "Name", "Const", "Getattr", "Getitem", "Filter"),
    *("Keyword", "Test", "CondExpr", "Compare", "Operand", "And", "Or", "Not", "Concat"),
}
_NODE_NAMES = {"Mul": "*", "Pow": "**", "Mod": "%", "Add": "+", "Assign": "set", "Call": "a call"}


def render(
    source: str, extractor: Extractor, specs: Sequence[FieldSpec], document: str = ""
) -> str:
    fields = [
        {
            "name": spec.name,
            "type": spec.type,
            "description": spec.description,
            "required": spec.required,
            "about": describe_field(spec),
        }
        for spec in specs
    ]
    try:
        text = ""
        for piece in _compiled(source).generate(
            instructions=extractor.instructions, fields=fields, document=document
        ):
            text += piece
            if len(text) > len(document) + MAX_CHARACTERS:
                raise ValueError(f"it adds more than {MAX_CHARACTERS:,} characters")
    except Exception as error:  # A template is a program, and can raise whatever Python can.
        raise RefusalError(Code.INVALID_EXTRACTOR, f"the template fails: {error}") from None
    return text.strip()


def describe_field(spec: FieldSpec) -> str:
    """A field's description for the prompt, with notes on its type, choices and examples."""
    notes = [spec.description.rstrip(".") or spec.name.replace("_", " ").replace(".", " ")]
    if spec.fields:
        columns = "; ".join(f"{column.name}: {describe_field(column)}" for column in spec.fields)
        notes.append(f"a list of rows ({columns})")
    elif spec.of:
        notes.append("a list")
    if spec.choices:
        notes.append("one of " + ", ".join(spec.choices))
    elif (spec.of or spec.type) == "boolean":
        notes.append("true or false")
    elif not spec.quote:
        notes.append("in your own words")
    if spec.examples:
        notes.append("such as " + " or ".join(spec.examples))
    return ", ".join(notes)


@lru_cache(maxsize=256)
def _compiled(source: str) -> "jinja2.Template":
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals.clear()
    environment.filters = {name: environment.filters[name] for name in _FILTERS} | {"join": _join}
    tree = environment.parse(source)
    _check_syntax(tree)
    return environment.from_string(tree)


def _check_syntax(tree: "jinja2.nodes.Template") -> None:
    """Jinja's sandbox limits neither time nor memory, so only cheap constructs are allowed."""
    from jinja2 import nodes

    for node in tree.find_all(nodes.Node):
        kind = type(node).__name__
        if kind not in _SYNTAX:
            raise ValueError(f"it cannot use {_NODE_NAMES.get(kind, kind.lower())}")
        if isinstance(node, nodes.For) and node.find(nodes.For):
            raise ValueError("it cannot have a loop inside a loop")
        if isinstance(node, nodes.For) and node.iter != nodes.Name("fields", "load"):
            raise ValueError("it can loop only over fields")


def _join(items: Iterable[object], separator: str = "") -> str:
    parts = list(islice(map(str, items), MAX_FIELDS + 1))
    if len(parts) > MAX_FIELDS or len(separator) > MAX_SEPARATOR:
        raise ValueError(f"join takes {MAX_FIELDS} items and {MAX_SEPARATOR} characters between")
    return separator.join(parts)
