"""Commands that run an auditor's witness, and send the ledger's checkpoint to its attesters."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Context, Exit, Option, Typer

from app.audit.verify.attesters import AttesterState, list_attesters
from app.cli import options as o
from app.cli.files import read_key
from app.cli.listening import address_of, bind
from app.cli.render.output import count, emit, format_time, print_line, print_note
from app.logs import configure_logs
from app.settings import load_settings
from app.wiring import open_service
from app.witness.witness import Witness
from onrecord.errors import Code, RefusalError
from onrecord.proofs.notes import VerifierKey, read_checkpoint
from onrecord.proofs.timeline import describe_duration

witness = Typer(invoke_without_command=True)

DEFAULT_FILE = Path("witness.db")
WitnessFile = Annotated[Path, Option("--file", help="The witness's key and memory.")]


@witness.callback()
def run_witness(
    context: Context,
    logs: Annotated[
        list[str] | None,
        Option("--log", metavar="VKEY", help="A ledger's verifier key, or its file."),
    ] = None,
    file: WitnessFile = DEFAULT_FILE,
    name: Annotated[str | None, Option(help="For a new witness, such as audit.example/w1.")] = None,
    port: Annotated[int, Option(min=0, max=65535)] = 7380,
    host: Annotated[str, Option(help="Beyond loopback, put TLS in front.")] = "127.0.0.1",
) -> None:
    """Run a witness, which cosigns a ledger's checkpoints and refuses a fork or a rollback."""
    if context.invoked_subcommand:
        if logs or name or file != DEFAULT_FILE:
            raise BadParameter(f"give options after `{context.invoked_subcommand}`.")
        return
    if not logs:
        raise BadParameter("give --log, with the key from `onrecord signing-key show`.")
    from app.witness.server import witness_server

    keys = {VerifierKey.from_text(read_key(each)) for each in logs}
    configure_logs()
    with bind(host, port) as listener:
        opened = Witness.open_or_create(file, name)
        listener.listen()
        print_note(f"Witnessing {', '.join(sorted(map(str, keys)))}. Its operator should set:")
        print_line(f"ONRECORD_WITNESSES='{opened.key.to_text()} {address_of(listener, host)}'")
        witness_server(opened, keys).run([listener])


@witness.command("key")
def show_key(file: WitnessFile = DEFAULT_FILE, as_json: o.AsJson = False) -> None:
    """Print the witness's key, for `verify --witness`."""
    key = Witness(file).key.to_text()
    emit({"key": key}, as_json, key)


@witness.command("checkpoint")
def show_checkpoint(
    origin: Annotated[str | None, Argument(help="Which log, if there are several.")] = None,
    file: WitnessFile = DEFAULT_FILE,
) -> None:
    """Print the last checkpoint that the witness cosigned, for `verify --checkpoint`."""
    known = Witness(file).checkpoints()
    if len(chosen := [note for name, note in known.items() if origin in (None, name)]) != 1:
        detail = f"Name one of the logs that it has cosigned: {', '.join(known) or 'none so far'}."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    sys.stdout.buffer.write(chosen[0].encode())


@witness.command()
def evidence(file: WitnessFile = DEFAULT_FILE, as_json: o.AsJson = False) -> None:
    """List the signed checkpoints that the witness refused. Exits with 1 if there are any."""
    found = Witness(file).evidence()
    for each in found:
        refused, cosigned = (read_checkpoint(x)[1].size for x in (each.refused, each.cosigned))
        what = f"a checkpoint of {refused:,} events, against the cosigned one of {cosigned:,}"
        emit(each, as_json, f"{format_time(each.time)}  {each.origin}  {each.fault}: {what}")
    print_note(f"{count(len(found), 'checkpoint')} refused.")
    if found:
        raise Exit(1)


def attest(
    only_show: Annotated[bool, Option("--status", help="Only show, and send nothing.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Send a checkpoint to the witnesses and timestamp authorities, and show their lag."""
    with open_service(load_settings(), create=False, may_copy=only_show) as service:
        size = service.ledger.size()
        if not only_show:
            service.signer.attest_now()
        states = list_attesters(service.ledger, service.signer.attesters)
    for state in states:
        emit(state, as_json, _describe(state))
    if not states:
        print_note("No witness or timestamp authority is set.")
    if not only_show and any(
        each.configured and (each.error or each.events_attested < size) for each in states
    ):
        raise Exit(1)


def _describe(state: AttesterState) -> str:
    lag = f"{count(state.lag_events, 'event')} and {describe_duration(state.lag_seconds)} behind"
    words = [state.kind, state.id, lag if state.lag_events else "up to date"]
    if state.attested_at:
        words.append(f"{count(state.events_attested, 'event')} at {format_time(state.attested_at)}")
    return "  ".join([*words, state.error] if state.error else words)
