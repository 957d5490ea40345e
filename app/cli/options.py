"""The arguments that several commands share, and how a command opens the ledger."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, confirm

from app.cli.files import read_file
from app.cli.reads import recording_reads
from app.cli.render.output import print_note
from app.extraction.definition import parse_extractor
from app.extraction.spec.extractor import Extractor
from app.records.catalog import extractors
from app.records.catalog.principals import shell_actor
from app.records.reads import seal_if_due
from app.settings import Settings, load_settings
from app.wiring import Service, open_service
from ledger.store.clock import LONG_GAP
from onrecord.errors import Code, RefusalError

DocumentId = Annotated[str, Argument(metavar="DOCUMENT_ID", show_default=False)]
AsJson = Annotated[bool, Option("--json", help="Print JSON, one line for each item.")]
Reason = Annotated[str, Option("--reason", help="Why. It goes on record under your user name.")]
WhichExtractor = Annotated[
    str | None, Option("--extractor", help="Which one, if the document has several.")
]
Locale = Annotated[str | None, Option(help="Settles 03/04/2021 and 1.234, such as en_GB or de_DE.")]
Password = Annotated[str | None, Option(help="Opens encrypted PDFs. It is not stored.")]
AsOf = Annotated[
    str | None, Option(metavar="TIME_OR_POSITION", help="As things stood then. Times are in UTC.")
]

AuditorsCheckpoints = Annotated[
    list[Path] | None,
    Option("--checkpoint", help="One that the auditor kept, to link the file to."),
]
WithPrecedents = Annotated[
    bool, Option("--with-precedents", help="Include other documents' turns of the prompt.")
]


def _check_plot_path(path: Path | None) -> Path | None:
    """Validates --plot before the work starts, since that may take an hour."""
    if path and path.suffix.lower() not in ("", ".svg"):
        raise RefusalError(Code.USAGE, f"--plot writes SVG, so {path} should end in .svg.")
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise RefusalError(Code.USAGE, f"--plot is {path}. Name a file in a folder that exists.")
    return path


Plot = Annotated[
    Path | None, Option(help="Write a picture to this SVG file.", callback=_check_plot_path)
]


@contextlib.contextmanager
def open_for_reading() -> Iterator[Service]:
    with open_service(load_settings(), may_copy=True) as service, recording_reads(service):
        yield service


@contextlib.contextmanager
def open_for_signing(settings: Settings | None = None) -> Iterator[Service]:
    """Opens the service, and signs a checkpoint on entry and on exit."""
    with open_service(settings or load_settings()) as service:
        # A ledger that contradicts its last checkpoint is refused before anything is added to it.
        service.sign()
        try:
            yield service
        finally:
            service.sign_off()


@contextlib.contextmanager
def open_for_writing(settings: Settings | None = None) -> Iterator[tuple[Service, str]]:
    """Yields the service, and the actor that the command's events are recorded under."""
    with open_for_signing(settings) as service:
        if absence := service.signer.describe_absence():
            print_note(f"{absence} What you add stays unsigned until that home signs it.")
        _confirm_long_gap(service)
        with recording_reads(service):
            yield service, shell_actor(service.ledger)
        seal_if_due(service.ledger)


def _confirm_long_gap(service: Service) -> None:
    """Only a person can tell a wrong clock from an idle ledger. A script gets a warning."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return
    if (clocks := service.ledger.clocks()).gap > LONG_GAP:
        confirm(f"{clocks.describe_gap()} Is the clock right?", abort=True, err=True)


def confirm_erasure(what: str, yes: bool) -> None:
    if not yes:
        if not sys.stdin.isatty():
            raise BadParameter("an erasure is final. Confirm it with --yes.")
        confirm(f"Erase {what} for good?", abort=True, err=True)


def is_file_name(name_or_file: str) -> bool:
    """Tells a path from an extractor's name, which never has a dot or a slash."""
    return any(mark in name_or_file for mark in "./\\")


def read_extractor(path: Path) -> Extractor:
    return parse_extractor(read_file(path, Code.UNKNOWN_EXTRACTOR), str(path))


def resolve_extractor(
    service: Service, name_or_file: str, actor: str, candidate: bool = False
) -> str:
    """Returns the version id for an extractor's name or file. A file is registered first."""
    if not is_file_name(name_or_file):
        return extractors.resolve(service.ledger, name_or_file).id
    extractor, size = read_extractor(Path(name_or_file)), service.ledger.size()
    version = extractors.register(service.ledger, extractor, actor=actor, candidate=candidate)
    if version.registered.position >= size and version.version > 1 and not candidate:
        print_note(
            f"Registered {version.id}, which is what the name {version.name} means from now on."
        )
    return version.id
