"""Loads an extractor file as plain data, with the line number of every key and item.

Every scalar but null stays text, so that `no`, `000123`, `9.00` and `2024-03-04` mean what they
say. The extractor's own types then turn some of them into numbers and truth values.
"""

import re
from typing import Any

from app.reading.decoding import decode, normalise_text
from onrecord.errors import RefusalError

MAX_BYTES = 500_000
MAX_NODES = 20_000
MAX_DEPTH = 30

Path = tuple[str | int, ...]


class DefinitionError(Exception):
    """An error at a path in an extractor file."""

    def __init__(self, path: Path, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.path, self.problem, self.line = path, problem, line


def load(source: bytes) -> tuple[Any, dict[Path, int]]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    if len(source) > MAX_BYTES:
        raise DefinitionError((), f"is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        text = decode(source).text
    except RefusalError:
        raise DefinitionError(
            (), "is not a text file; write it as YAML or JSON, in UTF-8"
        ) from None
    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")
    try:
        root = YAML(typ="safe", pure=True).compose(text)
    except (YAMLError, AssertionError, OverflowError, ValueError) as error:
        # The last three come from an unknown %YAML version and from an escape past Unicode.
        raise _syntax_error(error, text) from None
    except RecursionError:
        raise DefinitionError((), "is nested too deeply") from None
    if root is None:
        raise DefinitionError((), "is empty; `onrecord extractors init` writes a starter file")
    lines: dict[Path, int] = {(): root.start_mark.line + 1}
    return _to_data(root, (), lines, text), lines


def _syntax_error(error: Exception, text: str) -> DefinitionError:
    mark = getattr(error, "problem_mark", None)
    line = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
    problem = getattr(error, "problem", None) or str(error).splitlines()[0]
    if "'\\t'" in problem:
        problem = "indent with spaces, not tabs"
    elif "mapping values" in problem:
        problem += "; check the indentation, and put quotes around text that holds a colon"
    elif opened := getattr(error, "context_mark", None):
        problem += f" (in what starts on line {opened.line + 1})"
    return DefinitionError((), f"is not valid YAML or JSON: {problem}", line + 1)


def _to_data(node: Any, path: Path, lines: dict[Path, int], text: str) -> Any:
    line = node.start_mark.line + 1
    if len(lines) > MAX_NODES or len(path) > MAX_DEPTH:
        raise DefinitionError(path[:2], "is too large or nested too deeply", line)
    if node.id == "scalar":
        if not node.style and re.compile(r"[ \t]*#\w").match(text, node.end_mark.index):
            raise DefinitionError(path, "loses what follows its #; put the value in quotes", line)
        if not node.style and node.value in ("", "~", "null", "Null", "NULL"):
            return None
        return normalise_text(node.value)
    if node.id == "sequence":
        for index, item in enumerate(node.value):
            lines[(*path, index)] = item.start_mark.line + 1
        return [_to_data(item, (*path, at), lines, text) for at, item in enumerate(node.value)]
    mapping = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if key.id != "scalar":
            raise DefinitionError(path, "starts with a bracket or a brace; put it in quotes", line)
        name = normalise_text(key.value)
        if name in mapping:
            raise DefinitionError(
                (*path, name), f"is already given on line {lines[*path, name]}", line
            )
        lines[(*path, name)] = line
        mapping[name] = _to_data(value, (*path, name), lines, text)
    return mapping
