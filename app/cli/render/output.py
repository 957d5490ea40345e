"""Terminal output: results to stdout, as text or JSON lines; progress and errors to stderr."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from pydantic import BaseModel, JsonValue
from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from app.audit.explain.report import escape_controls
from app.records.append import replace_surrogates
from onrecord.errors import OnrecordError

M = TypeVar("M", bound=BaseModel | Mapping[str, JsonValue])

# No string is read as markup, because most of them come from documents.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

STYLES = {
    "accepted": "green",
    "identical": "green",
    "passed": "green",
    "needs_review": "yellow",
    "pending": "yellow",
    "withdrawn": "yellow",
    "reported": "yellow",
    "skipped": "dim",
    "erased": "dim",
    "inputs_erased": "dim",
}


def text(words: object, style: str = "") -> Text:
    """Styled text with control characters escaped, so that a document cannot drive the terminal."""
    return Text(escape_controls(replace_surrogates("" if words is None else str(words))), style)


def status(word: str) -> Text:
    return text(word.replace("_", " "), STYLES.get(word, "red"))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_time(time: str | None) -> str:
    return f"{time[:10]} {time[11:19]}" if time else ""


def print_line(*pieces: str | Text) -> None:
    """Prints one line, never wrapped, so that ids and commands can be copied whole."""
    out.print(
        Text.assemble(*(text(p) if isinstance(p, str) else p for p in pieces)), soft_wrap=True
    )


def print_note(words: str) -> None:
    err.print(text(words, "dim"), soft_wrap=True)


def table(rows: Iterable[Iterable[object]], *headings: str) -> Table:
    grid = Table(box=None, show_header=bool(headings), header_style="dim", pad_edge=False)
    cells = [[cell if isinstance(cell, Text) else text(cell) for cell in row] for row in rows]
    for heading in headings or [""] * max(map(len, cells), default=0):
        grid.add_column(heading, overflow="fold")
    for row in cells:
        grid.add_row(*row)
    return grid


def labelled(rows: Iterable[tuple[str, object]]) -> Table:
    return table((text(label, "dim"), value) for label, value in rows)


def print_json(value: BaseModel | Mapping[str, JsonValue], **more: JsonValue) -> None:
    data = value.model_dump(mode="json") if isinstance(value, BaseModel) else value
    sys.stdout.write(json.dumps({**data, **more}) + "\n")
    sys.stdout.flush()


def emit(value: M, as_json: bool, show: Callable[[M], RenderableType] | str) -> None:
    if as_json:
        print_json(value)
    elif isinstance(show, str):
        print_line(show)
    else:
        out.print(show(value))


def emit_table(
    values: Iterable[BaseModel], as_json: bool, rows: Iterable[Iterable[object]], *headings: str
) -> None:
    if as_json:
        for value in values:
            print_json(value)
    else:
        out.print(table(rows, *headings))


def print_error(error: OnrecordError, as_json: bool, **about: JsonValue) -> None:
    detail = replace_surrogates(error.detail)
    if as_json:
        where = {"position": error.position} if hasattr(error, "position") else {}
        print_json(about, error={"code": error.code, "detail": detail, **where})
    line = Text.assemble(("error: ", "bold red"), text(" ".join(detail.splitlines())))
    err.print(line, soft_wrap=True)


@contextmanager
def progress(doing: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Shows a progress bar. Yields a function that advances it, by default one step."""
    with Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=err,
        transient=True,
        # Results share the terminal with the bar, unless they are going to a file.
        redirect_stdout=sys.stdout.isatty(),
        disable=not err.is_terminal,
    ) as bar:
        yield partial(bar.advance, bar.add_task(doing, total=total))
