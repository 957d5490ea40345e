"""The long-running commands: `serve` and `worker`."""

import asyncio
import gc
import signal
import sys
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Annotated

from typer import Option

from app.cli import options as o
from app.cli.listening import address_of, bind
from app.cli.render.output import err, print_note
from app.hosting import Host, Workspace
from app.logs import configure_logs
from app.settings import load_default_settings
from app.state.catalog import list_keys
from app.state.subscription import POLL_SECONDS, EventSubscription
from app.wiring import Service, open_service
from app.worker.signals import SIGNALS
from app.workspaces import directory
from inference.host.cores import lower_engine_priority
from onrecord.errors import Code, RefusalError

if TYPE_CHECKING:
    from app.worker.metrics import ProcessMetrics


def serve(
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    host: Annotated[str, Option(help="Beyond loopback, put TLS in front.")] = "127.0.0.1",
    no_engine: Annotated[bool, Option("--no-engine", help="Leave extraction to workers.")] = False,
) -> None:
    """Serve the console and the REST API, and extract what it is sent."""
    from app.site import Site

    configure_logs()
    _exit_cleanly_on_signals()
    # Bound first, so that a port in use is reported before a model is downloaded.
    with bind(host, port) as listener, o.open_for_signing(load_default_settings()) as service:
        has_keys = any(key.revoked_at is None for key in list_keys(service.ledger))
        if not (has_keys or directory.read_entries(service.ledger)):
            err.print("Every request needs an API key, and there is none yet. Make one with:")
            err.print("  onrecord keys create --role admin")
        if not service.sign():
            print_note(
                f"{service.signer.describe_absence()} Checkpoints and proofs are that home's job."
            )
        if not no_engine:
            service.prepare_worker()
            lower_engine_priority()
        site = Site(service, with_engine=not no_engine)
        address = address_of(listener, host) + service.settings.path_prefix
        # Keeps start-up objects out of full garbage collections, which would stall requests.
        gc.freeze()
        listener.listen()
        print_note(f"The console is at {address} and the API is described at {address}/docs")
        site.run(listener)


def worker(
    metrics_port: Annotated[
        int | None, Option(min=1, max=65535, help="Serve this process's metrics, with no key.")
    ] = None,
    metrics_host: Annotated[str, Option(help="The address for --metrics-port.")] = "127.0.0.1",
) -> None:
    """Extract what is pending in the ledger, and whatever is sent from now on."""

    def prepare(service: Service) -> Workspace:
        if metrics:
            metrics.watch(service.ledger)
        return Workspace(service, EventSubscription(service.ledger))

    def background_tasks(each: Workspace) -> AbstractAsyncContextManager[None]:
        return each.service.background_tasks(
            each.subscription, with_engine=True, may_make_key=False
        )

    async def work(service: Service) -> None:
        received: list[int] = []
        for signal_ in SIGNALS:
            signal.signal(signal_, lambda number, _: received.append(number))
        default = Workspace(service, EventSubscription(service.ledger))
        async with Host(default, prepare, background_tasks).running():
            while service.engine.is_alive and not service.worker.too_new and not received:
                await asyncio.sleep(POLL_SECONDS)

    configure_logs()
    _exit_cleanly_on_signals()
    with open_service(load_default_settings()) as service:
        metrics = _serve_metrics(service, metrics_host, metrics_port) if metrics_port else None
        # A worker may be the first to start, and on any host, so it signs only with a key it finds.
        service.sign(may_make_key=False)
        print_note(f"Working as {service.prepare_worker()}")
        asyncio.run(work(service))
        if service.worker.too_new:
            raise service.worker.too_new
        service.sign_off(may_make_key=False)
        if not service.engine.is_alive:
            detail = "The engine has stopped, and its work is back in line. Start the worker again."
            raise RefusalError(Code.ENGINE_CLOSED, detail)


def _serve_metrics(service: Service, host: str, port: int) -> "ProcessMetrics":
    from prometheus_client import start_http_server

    from app.worker.metrics import ProcessMetrics

    metrics = ProcessMetrics(service.ledger)
    try:
        start_http_server(port, host, metrics.registry)
    except OSError as error:
        detail = f"Cannot listen on {host}:{port}: {error.strerror}. Try another --metrics-port."
        raise RefusalError(Code.CANNOT_LISTEN, detail) from None
    return metrics


def _exit_cleanly_on_signals() -> None:
    """uvicorn re-raises the signal after it stops, which would skip the last checkpoint."""
    for signal_ in SIGNALS:
        signal.signal(signal_, lambda *_: sys.exit(0))
