"""Extrapolates the measured figures linearly to 100 million documents."""

from collections.abc import Iterator, Mapping

from ops.scale.ledgers import Trial
from ops.scale.peer import MAX_WRITERS
from ops.scale.store import APPENDS, GROWTH

DOCUMENTS = 100_000_000
# The result of `python -m ops.benchmark` on 2 cores.
RECEIPTS_PER_MINUTE = 84

_PASSES = {
    APPENDS[MAX_WRITERS]: "appending it all, from one process",
    "`rebuild`": "one `rebuild`",
    "`verify`": "one `verify`",
}


def project(trial: Trial, measured: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    events = DOCUMENTS * trial.generator.events_per_document
    yield "events", f"{events / 1e6:,.0f} million"
    if GROWTH in measured:
        yield "database, without the files", f"{DOCUMENTS * measured[GROWTH] / 1e12:.2f} TB"
    for name, what in _PASSES.items():
        if name in measured:
            yield what, f"{events / measured[name] / 3600:,.0f} hours"
    if rate := measured.get(APPENDS[MAX_WRITERS]):
        per_minute = 60 * rate / trial.generator.events_per_document
        yield "documents that one process can append", f"{per_minute * 1440 / 1e6:.0f} M a day"
        yield "2-core engines that it keeps up with", f"{per_minute / RECEIPTS_PER_MINUTE:,.0f}"
    years = DOCUMENTS / RECEIPTS_PER_MINUTE / (365 * 1440)
    yield "extracting it all on one 2-core engine", f"{years:.1f} years"
