"""Says what retiring an extractor version or a model does to the work that is still to come."""

from dataclasses import dataclass

from app.audit.search.tallies import count_pending
from app.queue.workers import served_routes
from app.state.catalog import find_model, find_version
from ledger.database.connections import read_transaction
from ledger.format.events import ENGINES, EXTRACTORS
from ledger.store.ledger import Ledger
from projections.folds.catalog import fold_engines, fold_extractors, live_version


@dataclass(frozen=True)
class Consequences:
    sentences: tuple[str, ...]
    stops: str | None = None
    """What would stop altogether, in words that follow "This stops"."""


def of_retiring_version(ledger: Ledger, version_id: str) -> Consequences:
    known = fold_extractors(ledger.about(EXTRACTORS))
    version = find_version(known, version_id)
    others = [v for v in known.values() if v.name == version.name and v is not version]
    sentences = []
    if pending := count_pending(ledger, [version.id]):
        sentences.append(f"{_extractions(pending)} will fail, and must be extracted again.")
    if live := live_version(others):
        return Consequences((*sentences, f"New documents will be extracted with {live.id}."))
    if version.candidate and any(not each.retired for each in others):
        return Consequences(tuple(sentences))
    sentences.append(f"Documents sent as {version.name} will be refused until a version is in use.")
    return Consequences(tuple(sentences), stops=f"all extraction with {version.name}")


def of_retiring_model(ledger: Ledger, model: str) -> Consequences:
    known = fold_engines(ledger.about(ENGINES))
    own = {each.id: each.registered.event.model for each in find_model(known, model)}
    others = {e.registered.event.model for e in known.values() if not (e.retired or e.id in own)}
    with read_transaction(ledger.database) as connection:
        running = served_routes(connection)
    if taking_over := sorted(others & running):
        return Consequences((f"Extraction goes on with {', '.join(taking_over)}.",))
    if others and running.isdisjoint(own.values()):
        return Consequences((f"No worker runs it now. In service: {', '.join(sorted(others))}.",))
    sentences = [
        "No running worker has another model. Nothing will be extracted until one is started "
        "with another ONRECORD_MODEL, and a server that runs this model will refuse uploads."
    ]
    if pending := count_pending(ledger):
        sentences.append(f"{_extractions(pending)} will wait for it. Any under way may fail.")
    return Consequences(tuple(sentences), stops="all extraction")


def _extractions(number: int) -> str:
    return f"{number:,} pending extraction{'' if number == 1 else 's'}"
