"""Records which documents' content a command loaded."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from app.cli.render.output import print_note
from app.records.catalog.principals import shell_reader
from app.wiring import Service
from ledger.maintenance.read_only import ReadOnlyLedger

# These load documents' content, and print none of it.
GIVE_NO_CONTENT = frozenset({"train", "heads", "error-rate"})

command_name = ContextVar("command_name", default="onrecord")


@contextlib.contextmanager
def recording_reads(service: Service) -> Iterator[set[str]]:
    """Records even if the command fails, since it may have printed by then."""
    with service.ledger.watching_reads() as loaded:
        try:
            yield loaded
        finally:
            is_copy, name = isinstance(service.ledger, ReadOnlyLedger), command_name.get()
            if loaded and not is_copy and name not in GIVE_NO_CONTENT:
                service.reads.add(shell_reader(service.ledger), "command", name, loaded)
                if not service.reads.flush():
                    print_note("This read is not on record: the database takes no write from you.")
