"""Lists current documents, newest first."""

from itertools import islice

from app.state.search import Filter, arrivals, matching
from ledger.store.ledger import Ledger
from projections.document import Document


def newest_first(
    ledger: Ledger, wanted: Filter, limit: int, before: int | None = None
) -> list[Document]:
    """Returns the last matches of a search. `before` is an arrival position, for paging."""
    size = ledger.size()
    span = arrivals(ledger, wanted, range(size if before is None else min(size, before)))
    found = matching(ledger, wanted, size - 1, span, newest_first=True, expected=limit)
    return list(islice(found, limit))
