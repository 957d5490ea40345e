"""The command that writes a period's pack."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

from typer import Option

from app.audit.pack.terms import MAX_SAMPLE, PackRequest
from app.audit.pack.writer import write_pack
from app.cli import options as o
from app.cli.files import read_note, write_file
from app.cli.render.output import count, print_json, print_line, print_note

CHUNK_BYTES = 2**20


def pack(
    since: Annotated[str, Option(help="The period's first day or time. Times are in UTC.")],
    sample: Annotated[int, Option(min=0, max=MAX_SAMPLE, help="How many documents to draw.")],
    seed: Annotated[str, Option(help="Any text of the auditor's choosing. It decides the draw.")],
    output: Annotated[Path, Option("--output", "-o", help="The ZIP file to write.")],
    until: Annotated[str | None, Option(help="Its last day or time; by default, now.")] = None,
    by_amount: Annotated[
        str | None,
        Option(metavar="FIELD", help="Draw monetary units of this field, in each currency."),
    ] = None,
    no_schedule: Annotated[
        bool, Option("--no-schedule", help="Leave out every document's values, and the totals.")
    ] = False,
    checkpoints: o.AuditorsCheckpoints = None,
    with_precedents: Annotated[
        bool | None,
        Option(
            "--with-precedents/--no-precedents",
            help="Include what the sample's prompts quote from other documents, for `replay`. "
            "It is the default, except with --no-schedule.",
        ),
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a period's documents, totals and a sample to one file for an auditor."""
    request = PackRequest(
        since=since,
        until=until,
        sample=sample,
        seed=seed,
        by_amount=by_amount,
        schedule=not no_schedule,
        with_precedents=with_precedents,
        checkpoints=tuple(read_note(path) for path in checkpoints or ()),
    )
    request.terms()  # Bad terms are refused before a ledger is opened.
    made = []

    def chunks() -> Iterator[bytes]:
        """Runs once the output has been opened, so that a wrong path wastes no work."""
        with o.open_for_reading() as service, TemporaryFile() as file:
            made.append(write_pack(service.ledger, service.signer, request, file))
            file.seek(0)
            yield from iter(partial(file.read, CHUNK_BYTES), b"")

    write_file(output, chunks())
    [(statement, summary)] = made
    if as_json:
        about = statement.model_dump(mode="json", include={"key", "terms", "tree_size", "withheld"})
        print_json(summary, path=str(output), **about)
    else:
        what = f"{count(summary.documents, 'document')}, {len(summary.sample):,} of them sampled"
        print_line(f"Wrote {output}: {what}.")
        print_line(f"Check it with: onrecord verify {output} --key {statement.key}")
    if request.schedule:
        print_note(
            "Its schedule discloses the values and quotes of every document in the period. "
            "--no-schedule leaves that out."
        )
    if request.includes_precedents:
        print_note(
            "It holds whatever the sample's prompts quote from other documents, of any period. "
            "--no-precedents leaves that out."
        )
    if statement.withheld:
        print_note(
            "Some prompts quote documents outside the sample, so those calls cannot be replayed. "
            "--with-precedents includes them."
        )
