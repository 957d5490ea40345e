"""Commands that show waiting work, and resume webhooks."""

from typing import Annotated

from rich.console import Group
from typer import Argument, Typer

from app.audit.explain.waiting import QueueState, view_queue
from app.cli import options as o
from app.cli.render.output import count, emit, text
from app.settings import load_settings
from app.webhooks import cursors
from app.wiring import open_service
from app.workspaces import directory
from onrecord.errors import Code, RefusalError

webhooks = Typer(help="Resume a webhook destination that answered 410.", no_args_is_help=True)


def queue(as_json: o.AsJson = False) -> None:
    """Count the pending extractions, and name those that no worker can run."""
    with open_service(load_settings(), create=False) as service:
        emit(view_queue(service.ledger), as_json, _show_queue)


def _show_queue(state: QueueState) -> Group:
    lines = [f"{job.document_id}  {job.detail}" for job in state.unserved]
    lines.append(f"{count(state.pending, 'extraction')} pending, {len(lines)} with no worker.")
    return Group(*map(text, lines))


@webhooks.command()
def enable(
    name: Annotated[str, Argument(help="As in ONRECORD_WEBHOOK_URLS, or in the log.")],
    as_json: o.AsJson = False,
) -> None:
    """Resume delivery, from the message that was refused."""
    with open_service(load_settings(), create=False) as service:
        if not cursors.enable(service.ledger, name):
            disabled = ", ".join(sorted(cursors.disabled(service.ledger))) or "none"
            detail = f"{name!r} is not a disabled destination. Disabled are: {disabled}."
            raise RefusalError(Code.INVALID_REQUEST, detail)
        directory.announce_changes(service.ledger, [service.ledger.workspace])
    emit(
        {"enabled": name}, as_json, f"Enabled {name}. A running server resumes delivery by itself."
    )
