"""The command that verifies a ledger, a bundle or a pack."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from app.audit.pack.reader import PackVerified, is_pack, verify_pack
from app.audit.verify.integrity import BundleVerified, LedgerVerified, verify_bundle, verify_ledger
from app.audit.verify.links import Kept, parse_proof
from app.cli import options as o
from app.cli import policy as p
from app.cli.files import open_file, read_key, read_note
from app.cli.render.output import count, emit, print_line, text
from app.cli.render.packs import show_verified_pack
from app.settings import load_settings
from app.wiring import open_service

UNATTESTED = "No witness or timestamp covers it, so its times rest on the operator's clock."


def verify(
    bundle: Annotated[
        Path | None, Argument(metavar="[FILE]", help="Check this bundle or pack, and no ledger.")
    ] = None,
    checkpoints: Annotated[
        list[Path] | None,
        Option("--checkpoint", help="A signed checkpoint that was kept elsewhere."),
    ] = None,
    key: Annotated[
        str | None, Option(metavar="VKEY", help="The verifier key that you trust, or its file.")
    ] = None,
    proofs: Annotated[
        list[Path] | None,
        Option("--proof", help="From `prove --to`: links a checkpoint to the file's."),
    ] = None,
    unpack: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="A new folder for pages and files from the verified events."),
    ] = None,
    seed: Annotated[
        str | None, Option(help="The seed that you sent. A pack for any other fails.")
    ] = None,
    witnesses: p.Witnesses = None,
    quorum: p.Quorum = None,
    timestamp_roots: p.TimestampRoots = None,
    max_delay: p.MaxDelay = None,
    allow_lag: p.AllowLag = False,
    as_json: o.AsJson = False,
) -> None:
    """Check that the ledger, a bundle or a pack is untouched."""
    key = None if key is None else read_key(key)
    policy = p.make_policy(witnesses, quorum, timestamp_roots, max_delay, allow_lag)
    saved = [read_note(path) for path in checkpoints or ()]
    found: LedgerVerified | BundleVerified | PackVerified
    if bundle is None:
        if proofs or unpack or seed is not None:
            raise BadParameter(
                "--proof, --unpack and --seed go with a file, and not with a ledger."
            )
        with open_service(load_settings(), create=False, may_copy=True) as service:
            found = verify_ledger(service.ledger, service.signer, saved, key, policy)
        what = f"{count(found.events, 'event')} and {count(found.parts, 'part')}"
        emit(found, as_json, f"Verified {what} against {count(found.checkpoints, 'checkpoint')}.")
    else:
        kept = Kept(saved, [parse_proof(read_note(path), str(path)) for path in proofs or ()])
        with open_file(bundle) as file:
            if is_pack(file):
                found = verify_pack(file, key, kept, policy, unpack, seed)
                emit(found, as_json, show_verified_pack)
            elif seed is not None:
                raise BadParameter(f"--seed takes a pack, which {bundle} is not.")
            else:
                found = verify_bundle(file, key, policy, kept, unpack)
                what = f"{count(found.events, 'event')} and {count(found.parts, 'part')}"
                against = f", against {count(len(saved), 'checkpoint')}" if saved else ""
                emit(found, as_json, f"Verified {found.document_id}: {what}{against}.")
    if not as_json:
        print_line(found.attested.summary or UNATTESTED)
        for caveat in found.caveats:
            print_line(text(caveat, "yellow"))
