"""The options by which `verify` is told which outside parties to trust."""

from pathlib import Path
from typing import Annotated

from typer import Option

from app.audit.verify.attesters import read_policy
from app.cli.files import MAX_NOTE_BYTES, read_file, read_key
from onrecord.proofs.policy import Policy

_PANEL = "Whom to trust"

Witnesses = Annotated[
    list[str] | None,
    Option(
        "--witness", metavar="KEY", help="A witness's key, or its file.", rich_help_panel=_PANEL
    ),
]
Quorum = Annotated[
    int | None,
    Option(min=1, help="How many of them must cosign. By default, all.", rich_help_panel=_PANEL),
]
TimestampRoots = Annotated[
    list[Path] | None,
    Option("--timestamp-root", help="A timestamp authority's certificate.", rich_help_panel=_PANEL),
]
MaxDelay = Annotated[
    float | None,
    Option(
        metavar="HOURS",
        help="Fail if an event is dated further than this from its first attestation.",
        rich_help_panel=_PANEL,
    ),
]
AllowLag = Annotated[
    bool,
    Option("--allow-lag", help="Let the newest events be unattested.", rich_help_panel=_PANEL),
]


def make_policy(
    witnesses: list[str] | None,
    quorum: int | None,
    timestamp_roots: list[Path] | None,
    max_delay: float | None,
    allow_lag: bool,
) -> Policy:
    keys = [read_key(each) for each in witnesses or ()]
    certificates = [read_file(path, limit=MAX_NOTE_BYTES) for path in timestamp_roots or ()]
    return read_policy(keys, quorum, certificates, max_delay, allow_lag)
