"""The entry point of a test process: the real command, with short leases and injected faults."""

import asyncio
import os
import signal
import sys
import time
from pathlib import Path

from sqlalchemy import insert, literal, select

from app.cli.main import run
from app.queue import protocol
from app.settings import load_settings
from app.wiring import open_service
from app.worker import loop, signals
from inference.runtime.local import LocalEngine
from ledger.database import connections, postgresql
from projections import rebuild, tables

# A document with this word kills the process that asks a model about it.
POISON = "Hemlock"
# With $ENGINE_CAN_DIE set, a document with this word closes the engine but not its process.
FATAL = "Nightshade"
# A document with this word stays in the engine for as long as the file $GATE exists.
SLOW = "Treacle"
STRAY = "stray"


def main(arguments, environment, log):
    os.environ.update(environment)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    protocol.LEASE_SECONDS, protocol.RENEW_SECONDS, loop.IDLE_SECONDS = 2.0, 0.25, 0.25
    loop.DRAIN_SECONDS = float(os.environ.get("DRAIN_SECONDS", loop.DRAIN_SECONDS))
    signals.DEADLINE_SECONDS = float(os.environ.get("DEADLINE_SECONDS", 600))
    postgresql.IDLE_TRANSACTION_SECONDS = 5
    LocalEngine.generate = with_injected_faults(LocalEngine.generate)
    sys.exit(keep_rebuilding() if arguments == ("keep-rebuilding",) else run(list(arguments)))


def with_injected_faults(generate):
    async def generate_or_fail(engine, request):
        prompt = "".join(segment.text for segment in request.prompt)
        if POISON in prompt:
            os.kill(os.getpid(), signal.SIGKILL)
        if FATAL in prompt and "ENGINE_CAN_DIE" in os.environ:
            engine.close()
        if SLOW in prompt and (gate := os.environ.get("GATE")):
            print("at the gate", flush=True)
            while Path(gate).exists():
                await asyncio.sleep(0.02)
        print("asking", flush=True)
        await asyncio.sleep(float(os.environ.get("MODEL_DELAY_SECONDS", 0)))
        return await generate(engine, request)

    return generate_or_fail


def keep_rebuilding():
    """Rebuilds in a loop. A stray row for every document makes each round replace every range."""
    rebuild.BATCH_SUBJECTS = 5
    stray = literal(f"{STRAY} {os.getpid()}")
    rows = select(tables.documents.c.document_id, stray, literal(STRAY), literal(0))
    with open_service(load_settings()) as service:
        print("Rebuilding", flush=True)
        while True:
            with connections.write_transaction(service.ledger.database) as connection:
                remove_stray_rows(connection)
                connection.execute(insert(tables.decisions).from_select(tables.decisions.c, rows))
            # It pauses between batches, so that it is always under way without taking a core.
            rebuild.rebuild(service.ledger, on_progress=lambda *_: time.sleep(0.1))
            time.sleep(0.02)


def remove_stray_rows(connection):
    # Under the lock that keeps the runner out.
    connection.execute(select(tables.progress).with_for_update())
    connection.execute(tables.decisions.delete().where(tables.decisions.c.extractor == STRAY))
