"""The `demo` command: extract, explain, rebuild, replay and verify on invented receipts."""

import asyncio
import tempfile
from functools import partial
from pathlib import Path

from typer import Exit

from app.audit.compare import replay
from app.audit.explain.explain import explain
from app.audit.verify.integrity import verify_ledger
from app.cli import options as o
from app.cli.batch import Item
from app.cli.commands.audit.proofs import show_replay
from app.cli.outcomes import print_outcomes
from app.cli.render.conclusions import show_answer
from app.cli.render.output import count, out, print_line, status, text
from app.queue.protocol import Job
from app.records.catalog.principals import create_key
from app.records.documents.ingest import ExtractionOptions, ingest
from app.records.documents.submission import read_submission
from app.settings import load_settings
from app.state.search import Filter, search
from app.wiring import Service
from projections import tables
from projections.rebuild import rebuild

SAMPLES = Path(__file__).parents[2] / "samples"


def demo() -> None:
    """Extract, explain, rebuild, replay and verify invented receipts, in a temporary ledger."""
    home = Path(tempfile.mkdtemp(prefix="onrecord-demo-"))
    settings = load_settings().in_scratch_home(home)
    with o.open_for_writing(settings) as (service, actor):
        _extract(service, actor)
        document_id = next(search(service.ledger, Filter(), service.ledger.size() - 1)).id
        _explain(service, document_id)
        passed = [_rebuild(service), _replay(service)]
        _verify(service)
        key = create_key(service.ledger, "admin", "Demo", actor=actor).key
    print_line()
    print_line(f"The ledger is in {home}. Ask it more:")
    print_line(text(f"  ONRECORD_HOME={home} onrecord explain {document_id}", "cyan"))
    print_line("Or start the console, open http://127.0.0.1:8000 and sign in with this key:")
    print_line(text(f"  ONRECORD_HOME={home} onrecord serve", "cyan"))
    print_line(text(f"  {key}", "cyan"))
    if not all(passed):
        raise Exit(1)


def _step(title: str, subtitle: str) -> None:
    print_line()
    print_line(text(title, "bold underline"), text(f"  {subtitle}", "dim"))


def _extract(service: Service, actor: str) -> None:
    def request(path: Path) -> Job:
        submission = read_submission(path.read_bytes(), file_name=path.name)
        options = ExtractionOptions("receipt", locale="en_GB")
        return ingest(service.ledger, submission, options, actor=actor, worker=worker)

    _step("1. Extract", "The receipts share a batch. Each answer is stored before it is parsed.")
    worker = service.prepare_worker()
    print_line()
    paths = sorted(SAMPLES.glob("*.txt"))
    print_outcomes(service, [Item({"path": p.name}, partial(request, p)) for p in paths], False)


def _explain(service: Service, document_id: str) -> None:
    _step("2. Explain", "From stored facts; the model is not asked.")
    out.print(show_answer(explain(service.ledger, document_id, field="total").answers[0]))


def _rebuild(service: Service) -> bool:
    _step("3. Rebuild", "The current state is thrown away and folded again from the events.")
    before = rebuild(service.ledger, check=True)
    tables.metadata.drop_all(service.ledger.database)
    tables.install(service.ledger.database)
    after = rebuild(service.ledger)
    same = before.digest == after.digest and not before.num_drifted
    print_line(f"before  {before.digest}")
    print_line(f"after   {after.digest}")
    print_line(
        status("identical" if same else "different"), f", from {count(after.events, 'event')}"
    )
    return same


def _replay(service: Service) -> bool:
    _step("4. Replay", "Each request runs again, alone and with an empty cache.")
    verdicts = []
    for record, extraction in replay.find_all(service.ledger):
        service.engines.forget()
        done = asyncio.run(replay.replay(record, extraction, service.engines.matching))
        print_line(
            show_replay(done), text(f"  logits {(done.calls[0].replayed_digest or '')[:16]}", "dim")
        )
        verdicts.append(done.verdict)
    return set(verdicts) == {"identical"}


def _verify(service: Service) -> None:
    _step("5. Verify", "Every event and part is checked against a signed checkpoint.")
    service.signer.checkpoint()
    found = verify_ledger(service.ledger, service.signer)
    print_line(
        status("passed"), f", {count(found.events, 'event')} and {count(found.parts, 'part')}"
    )
