"""Commands that hand conclusions to other systems: an export, and the change feed."""

import sys
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from app.audit.export import export as exports
from app.audit.export.feed import START, Change, read_changes
from app.cli import options as o
from app.cli.files import read_note, write_file
from app.cli.filters import with_filters
from app.cli.render.output import format_time, print_json, print_line, print_note
from app.state.as_of import POSITION, resolve_position
from app.state.search import BATCH, Filter
from onrecord.errors import Code, RefusalError

SUFFIXES: dict[str, exports.Format] = {".csv": "csv", ".parquet": "parquet"}

After = Annotated[
    int | None, Option(min=START, metavar="POSITION", help="Only what has changed since.")
]


@with_filters()
def export(
    criteria: Filter,
    output: Annotated[Path | None, Option("--output", "-o", help="By default, stdout.")] = None,
    format_: Annotated[
        exports.Format | None,
        Option("--format", help="By default csv or parquet for a file so named, else jsonl."),
    ] = None,
    rows: Annotated[
        str | None, Option(metavar="LIST", help="Write this list's rows, such as those of items.")
    ] = None,
    after: After = None,
    cursor_file: Annotated[
        Path | None, Option(help="Keeps the position for --after from one run to the next.")
    ] = None,
    as_of: o.AsOf = None,
    as_json: o.AsJson = False,
) -> None:
    """Write conclusions, or the rows of a list, as JSON Lines, CSV or Parquet."""
    suffix = output.suffix.lower() if output and not as_json else ""
    format_ = format_ or SUFFIXES.get(suffix, "jsonl")
    if format_ == "parquet" and output is None and sys.stdout.isatty():
        raise BadParameter("Parquet is not text. Give a file with --output.")
    if format_ == "excel" and suffix in (".xlsx", ".xls"):
        raise BadParameter("the format excel is CSV. Give the file a name that ends in .csv.")
    if cursor_file and after is None:
        after = _read_cursor(cursor_file)
    with o.open_for_reading() as service:
        position = resolve_position(service.ledger, as_of)
        data = exports.export(service.ledger, criteria, position, format_, rows, after)
        if output is None:
            sys.stdout.buffer.writelines(data)
            sys.stdout.buffer.flush()
        else:
            write_file(output, data)
    if cursor_file:
        write_file(cursor_file, f"{position}\n".encode())
    print_note(f"As of position {position}.")


def _read_cursor(path: Path) -> int:
    saved = read_note(path).strip() if path.exists() else str(START)
    if saved != str(START) and not POSITION.fullmatch(saved):
        detail = f"{path} holds no position. Delete it to start again from a full export."
        raise RefusalError(Code.INVALID_POSITION, detail)
    return int(saved)


@with_filters()
def changes(
    criteria: Filter,
    after: After = None,
    as_json: o.AsJson = False,
) -> None:
    """List each change to a conclusion in order, with withdrawals and erasures."""
    position, has_more = START if after is None else after, True
    with o.open_for_reading() as service:
        while has_more:
            page = read_changes(service.ledger, criteria, position, BATCH)
            for change in page.items:
                (print_json if as_json else _change_line)(change)
            position, has_more = page.position, page.has_more
    print_note(f"Through position {position}.")


def _change_line(change: Change) -> None:
    now = ", ".join(f"{each.extractor} {each.status}" for each in change.conclusions) or "removed"
    when = format_time(change.time)
    print_line(f"{change.position:>6}  {when}  {change.document_id}  {change.cause}: {now}")
