"""The command that extracts each file that appears in a folder."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from typer import Argument, Exit, Option

from app.cli import options as o
from app.cli.arrivals import Arrivals, resolve_options
from app.cli.commands.intake.folder import WatchedFolder
from app.cli.files import read_file
from app.cli.outcomes import run_and_print
from app.cli.reads import recording_reads
from app.cli.render.output import print_error, print_note
from app.extraction.values.locales import check_locale
from app.records.append import replace_surrogates
from app.records.intake.options import AUTO
from app.records.reads import seal_if_due
from app.wiring import Service
from onrecord.errors import Code, RefusalError

POLL_SECONDS = 1.0
# A file that could not be opened, for its permissions say, is tried again after so long.
RETRY_SECONDS = 60.0


def watch(
    folder: Annotated[Path, Argument(exists=True, file_okay=False, resolve_path=True)],
    extractor: Annotated[str, Option(metavar="NAME_OR_FILE", help="As for `extract`.")] = AUTO,
    locale: o.Locale = None,
    settle: Annotated[
        float, Option(min=0, help="Seconds for which a file must not have changed.")
    ] = 5,
    once: Annotated[bool, Option("--once", help="Take what is there, and stop.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Extract each file that appears in a folder, once, when it is fully written."""
    locale = locale and check_locale(locale)
    with o.open_for_writing() as (service, actor), _journal(service.settings.home, folder) as kept:
        arrivals = Arrivals(service, actor, resolve_options(service, extractor, locale, actor))
        watched, retry_at = WatchedFolder(folder, kept, settle), dict[str, float]()
        print_note(f"Watching {folder}.")
        all_went_well = True
        while True:
            for path, version in watched.finished_files().items():
                if time.monotonic() >= retry_at.get(version, 0):
                    retry_at[version] = time.monotonic() + RETRY_SECONDS
                    with recording_reads(service):
                        all_went_well &= _take(arrivals, watched, path, version, as_json)
                    service.sign()
                    _seal_and_attest(service)
            _seal_and_attest(service)
            retry_at = {each: at for each, at in retry_at.items() if at > time.monotonic()}
            if once and not watched.is_settling:
                raise Exit(0 if all_went_well else 1)
            time.sleep(min(POLL_SECONDS, settle or POLL_SECONDS))


def _seal_and_attest(service: Service) -> None:
    """Other commands do this as they end, which for this one may be in months, or never."""
    seal_if_due(service.ledger)
    if service.signer.attesters and service.sign():
        service.signer.attest_on_schedule()


def _take(
    arrivals: Arrivals, watched: WatchedFolder, path: Path, version: str, as_json: bool
) -> bool:
    """Returns False if anything in the file was refused or failed."""
    try:
        file = read_file(path)
    except RefusalError as refusal:
        print_error(refusal, as_json, path=replace_surrogates(str(path)))
        if refusal.code == Code.TOO_LARGE:
            watched.mark_taken(version)
        return False
    if watched.version_of(path) != version:
        return True
    # The key covers a crash between the ledger and the journal, and a file that was only touched.
    key = hashlib.sha256(os.fsencode(path) + b"\0" + file).hexdigest()
    went_well = run_and_print(arrivals.service, arrivals.items(path, file, key), as_json)
    watched.mark_taken(version)
    # No other process tells this one of an erasure, so it keeps no text between files.
    arrivals.service.engines.forget()
    return went_well


@contextlib.contextmanager
def _journal(home: Path, folder: Path) -> Iterator[Path]:
    """The folder's journal, which one process at a time may keep."""
    if home.resolve().is_relative_to(folder):
        detail = f"{folder} holds ONRECORD_HOME, whose files would be taken. Watch another folder."
        raise RefusalError(Code.USAGE, detail)
    journal = home / "watched" / hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]
    journal.parent.mkdir(exist_ok=True)
    try:
        lock = FileLock(journal.with_suffix(".lock")).acquire(timeout=0)
    except Timeout:
        raise RefusalError(Code.CONFLICT, f"Another process is watching {folder}.") from None
    with lock:
        yield journal
