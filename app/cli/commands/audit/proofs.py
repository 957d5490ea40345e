"""Commands that print proofs, keep the signing key, write bundles and replay answers."""

import asyncio
import contextlib
import sys
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated

from rich.text import Text
from typer import Argument, BadParameter, Exit, Option, Typer

from app.audit.compare import replay as replays
from app.audit.explain.explain import to_base64
from app.audit.pack.reader import is_pack, open_pack
from app.audit.verify.archive import CHECKPOINT, Archive, refusing
from app.audit.verify.bundle import open_bundle
from app.audit.verify.bundle_writer import make_bundle
from app.audit.verify.integrity import retired_keys
from app.audit.verify.links import prove_consistency, require_prefix
from app.cli import options as o
from app.cli.files import open_file, read_note, write_file
from app.cli.render.output import (
    count,
    emit,
    format_time,
    print_error,
    print_json,
    print_note,
    status,
    text,
)
from app.records.append import note
from app.records.catalog.principals import shell_actor
from app.settings import load_settings
from app.state.record import DocumentRecord
from app.wiring import Engines, open_service
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from onrecord.proofs.notes import read_checkpoint

signing_key = Typer(help="The key that signs checkpoints and bundles.", no_args_is_help=True)

Replayable = tuple[DocumentRecord, replays.Asked] | RefusalError


def checkpoint(as_json: o.AsJson = False) -> None:
    """Print a signed checkpoint, to keep where the ledger's operator cannot reach it."""
    with o.open_for_reading() as service:
        signed = service.signer.attested_checkpoint(with_timestamps=False)
        key = service.signer.verifier_key()
    if as_json:
        head = read_checkpoint(signed)[1]
        print_json(
            {"checkpoint": signed, "size": head.size, "root_hash": to_base64(head.root)}, key=key
        )
    else:
        sys.stdout.buffer.write(signed.encode())
        print_note(f"Verifier key: {key}")


def prove(
    position: Annotated[
        int | None, Argument(min=0, help="Prove that this event is in the log.")
    ] = None,
    saved: Annotated[
        Path | None, Option("--checkpoint", help="Prove that the log has only grown since this.")
    ] = None,
    to: Annotated[
        Path | None, Option(metavar="FILE", help="Link the checkpoint to this bundle or pack.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Print an inclusion proof (a C2SP tlog-proof), or a consistency proof."""
    with o.open_for_reading() as service:
        if position is not None and saved is None and to is None:
            proof = service.signer.receipt(position)
            emit({"proof": proof}, as_json, proof.removesuffix("\n"))
        elif saved is not None and position is None:
            ledger = service.ledger
            size = require_prefix(ledger, read_note(saved))
            other = require_prefix(ledger, _checkpoint_in(to)) if to else ledger.size()
            print_json(prove_consistency(ledger, min(size, other), max(size, other)))
        else:
            raise BadParameter("give a position or --checkpoint.")


def _checkpoint_in(path: Path) -> str:
    with open_file(path) as file, refusing(Code.INVALID_BUNDLE, "file"):
        return Archive(file).read(CHECKPOINT).decode()


@signing_key.command()
def show(as_json: o.AsJson = False) -> None:
    """Print the verifier key, which auditors give to `verify --key`."""
    with o.open_for_reading() as service:
        key = service.signer.verifier_key()
    emit({"key": key}, as_json, key)


@signing_key.command("list")
def list_retired(as_json: o.AsJson = False) -> None:
    """List the earlier verifier keys, which check the bundles of their time."""
    with o.open_for_reading() as service:
        for old in retired_keys(service.ledger):
            emit(old, as_json, f"{old.key}  until {format_time(old.retired_at)}")


@signing_key.command()
def rotate(as_json: o.AsJson = False) -> None:
    """Hand over to a new key, and print its verifier key."""
    with o.open_for_writing() as (service, actor):
        key = service.signer.rotate(actor)
    emit({"key": key}, as_json, key)


@signing_key.command()
def start(reason: o.Reason, as_json: o.AsJson = False) -> None:
    """Go on under a new signer, when the old one's key is lost. It goes on record."""
    with open_service(load_settings(), create=False) as service:
        actor = shell_actor(service.ledger)
        key = service.signer.start(note(actor, reason), actor)
    emit({"key": key}, as_json, key)
    print_note("No handover leads to this key. Auditors must pin it afresh.")


def bundle(
    document_id: o.DocumentId,
    output: Annotated[Path, Option("--output", "-o", help="The ZIP file to write.")],
    with_precedents: o.WithPrecedents = False,
    checkpoints: o.AuditorsCheckpoints = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a document's record, with proofs and a report, to one file for an auditor."""
    with o.open_for_reading() as service:
        ledger, signer = service.ledger, service.signer
        sizes = [require_prefix(ledger, read_note(path)) for path in checkpoints or ()]
        data = make_bundle(
            ledger, signer, document_id, with_precedents=with_precedents, old_sizes=sizes
        )
        key = service.signer.verifier_key()
    write_file(output, data)
    advice = f"Wrote {output}. Check it with: onrecord verify {output} --key {key}"
    emit({"document_id": document_id, "path": str(output), "key": key}, as_json, advice)


def replay(
    targets: Annotated[list[str] | None, Argument(metavar="[EXTRACTION_ID... | FILE]")] = None,
    everything: Annotated[bool, Option("--all", help="Every extraction in the ledger.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Run stored requests again, and compare the logits bit for bit."""
    if bool(targets) == everything:
        raise BadParameter("give extraction ids, a bundle, a pack or --all.")
    settings = load_settings()
    withheld: Collection[str] = ()
    is_many = everything
    items: Iterable[Replayable]
    with contextlib.ExitStack() as stack:
        if targets and len(targets) == 1 and (Path(targets[0]).exists() or "." in targets[0]):
            items, withheld, is_many = stack.enter_context(_answers_in(Path(targets[0])))
        else:
            ledger = stack.enter_context(o.open_for_reading()).ledger
            items = _named(ledger, targets) if targets else replays.find_all(ledger)
        engines = stack.enter_context(contextlib.closing(Engines(settings)))
        verdicts = asyncio.run(_replay_all(items, engines, withheld, settings.max_batch, as_json))
    print_note(
        f"{verdicts.count('identical'):,} of {count(len(verdicts), 'extraction')} identical."
    )
    # Erasure is lawful and a report promises nothing, so neither fails a whole ledger or a sample.
    if set(verdicts) - {"identical", *(("inputs_erased", "reported") if is_many else ())}:
        raise Exit(1)


@contextlib.contextmanager
def _answers_in(path: Path) -> Iterator[tuple[Iterator[Replayable], Collection[str], bool]]:
    """Verifies a file. Yields its answers, what it may withhold, and whether it is a pack."""
    with open_file(path) as file, contextlib.ExitStack() as stack:
        if is_sample := is_pack(file):
            pack = stack.enter_context(open_pack(file))
            records: Iterable[DocumentRecord] = _without_erased(pack.sample())
            withheld: Collection[str] = pack.unerased_inputs()
        else:
            opened = open_bundle(file)
            records, withheld = [opened.record], opened.statement.withheld
        answers = (each for record in records for each in replays.answered(record))
        if (first := next(answers, None)) is None:
            raise RefusalError(Code.NO_ANSWER, f"{path} has no model answer to replay.")
        yield chain([first], answers), withheld, is_sample


def _without_erased(sample: Iterable[DocumentRecord]) -> Iterator[DocumentRecord]:
    """An erasure that is on record is lawful, so it does not fail the check of a sample."""
    for record in sample:
        if record.document.state == "erased":
            print_note(f"{record.document.id} was erased, and cannot be replayed.")
        else:
            yield record


def _named(ledger: Ledger, extraction_ids: list[str]) -> Iterator[Replayable]:
    for extraction_id in extraction_ids:
        try:
            yield replays.find(ledger, extraction_id)
        except RefusalError as refusal:
            yield refusal


async def _replay_all(
    items: Iterable[Replayable],
    engines: Engines,
    withheld: Collection[str],
    batch: int,
    as_json: bool,
) -> list[str]:
    """Keeps a batch in flight, and prints in the order given."""
    verdicts: list[str] = []
    queue: deque[asyncio.Task[replays.Replay] | RefusalError] = deque()

    async def print_next() -> None:
        if isinstance(first := queue.popleft(), RefusalError):
            print_error(first, as_json)
            verdicts.append(first.code)
        else:
            emit(done := await first, as_json, show_replay)
            verdicts.append(done.verdict)

    for item in items:
        if isinstance(item, RefusalError):
            queue.append(item)
        else:
            queue.append(asyncio.create_task(replays.replay(*item, engines.matching, withheld)))
        if len(queue) >= batch:
            await print_next()
    while queue:
        await print_next()
    return verdicts


def show_replay(done: replays.Replay) -> Text:
    why = "" if done.verdict == "identical" else f"  {done.detail}"
    return Text.assemble(f"{done.extraction_id}  ", status(done.verdict), text(why, "dim"))
