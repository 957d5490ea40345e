"""The whole story on a few invented receipts."""

import asyncio
import tempfile
from functools import partial
from pathlib import Path

from typer import Exit

from app.audit.compare import replay
from app.audit.explain.explain import explain
from app.audit.verify.integrity import verify_ledger
from app.cli import options as o
from app.cli.commands.extract import Item, print_outcomes
from app.cli.commands.proofs import show_replay
from app.cli.render.conclusions import show_answer
from app.cli.render.output import count, out, say, status, text
from app.queue.protocol import Job
from app.records.catalog.principals import create_key
from app.records.documents.ingest import ExtractionOptions, ingest
from app.records.documents.submission import read_submission
from app.settings import load_settings
from app.state.search import Filter, search
from app.wiring import Service
from projections import tables
from projections.rebuild import rebuild

SAMPLES = Path(__file__).parents[1] / "samples"


def demo() -> None:
    """Run the whole story on invented receipts, in a ledger of its own."""
    home = Path(tempfile.mkdtemp(prefix="onrecord-demo-"))
    settings = load_settings().model_copy(update={"home": home, "database_url": None})
    with o.open_for_writing(settings) as (service, actor):
        _extract(service, actor)
        document_id = next(search(service.ledger, Filter(), service.ledger.size() - 1)).id
        _explain(service, document_id)
        held = [_rebuild(service), _replay(service)]
        _verify(service)
        key = create_key(service.ledger, "admin", "Demo", actor=actor).key
    say()
    say(f"The ledger is in {home}. Ask it more:")
    say(text(f"  ONRECORD_HOME={home} onrecord explain {document_id}", "cyan"))
    say("Or start the console, open http://127.0.0.1:8000 and sign in with this key:")
    say(text(f"  ONRECORD_HOME={home} onrecord serve", "cyan"))
    say(text(f"  {key}", "cyan"))
    if not all(held):
        raise Exit(1)


def _step(title: str, gloss: str) -> None:
    say()
    say(text(title, "bold underline"), text(f"  {gloss}", "dim"))


def _extract(service: Service, actor: str) -> None:
    def request(path: Path) -> Job:
        submission = read_submission(path.read_bytes(), file_name=path.name)
        order = ExtractionOptions("receipt", locale="en_GB")
        return ingest(service.ledger, submission, order, actor=actor, worker=worker)

    _step("1. Extract", "The receipts share a batch. Each answer is stored before it is parsed.")
    worker = service.ready()
    say()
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
    say(f"before  {before.digest}")
    say(f"after   {after.digest}")
    say(status("identical" if same else "different"), f", from {count(after.events, 'event')}")
    return same


def _replay(service: Service) -> bool:
    _step("4. Replay", "Each request runs again, alone and with an empty cache.")
    verdicts = []
    for record, extraction in replay.find_all(service.ledger):
        service.engines.forget()
        done = asyncio.run(replay.replay(record, extraction, service.engines.matching))
        say(
            show_replay(done), text(f"  logits {(done.calls[0].replayed_digest or '')[:16]}", "dim")
        )
        verdicts.append(done.verdict)
    return set(verdicts) == {"identical"}


def _verify(service: Service) -> None:
    _step("5. Verify", "Every event and part is checked against a signed checkpoint.")
    service.signer.checkpoint()
    found = verify_ledger(service.ledger, service.signer)
    say(status("passed"), f", {count(found.events, 'event')} and {count(found.parts, 'part')}")
