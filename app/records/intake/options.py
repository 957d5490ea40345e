"""Reads `auto` and `auto:NAME,NAME` where an extractor's name may stand."""

from collections.abc import Sequence

from app.extraction.builtin import BUILT_IN
from app.extraction.values.locales import check_locale
from app.records.catalog import extractors
from ledger.format.events import EXTRACTORS, KindOptions
from ledger.format.events.extractions import RequestPriority
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import fold_extractors

AUTO = "auto"
# The prompt lists every kind, and the model must still find the document in it.
MAX_KINDS = 50


def auto_names(ledger: Ledger, reference: str) -> list[str] | None:
    """The extractors that `auto` is limited to, if any. None if the reference is not `auto`."""
    name, colon, limit = reference.partition(":")
    if name != AUTO or (not colon and AUTO in _registered_names(ledger)):
        return None
    return [each.strip() for each in limit.split(",") if each.strip()]


def kind_options(
    ledger: Ledger, names: Sequence[str], locale: str | None, priority: RequestPriority = "normal"
) -> KindOptions:
    """With no names, every extractor in service is offered, the built-in ones included."""
    versions = {}
    for name in names or dict.fromkeys([*BUILT_IN, *_registered_names(ledger)]):
        try:
            version = extractors.resolve(ledger, name)
        except RefusalError:
            if names:
                raise
            continue
        versions[version.name] = version.id
    if not 0 < len(versions) <= MAX_KINDS:
        raise RefusalError(
            Code.INVALID_REQUEST,
            f"`auto` chooses among 1 to {MAX_KINDS} extractors, and there are {len(versions)}. "
            "Name those that you want, as in auto:invoice,receipt.",
        )
    locale = check_locale(locale) if locale else None
    return KindOptions(extractors=tuple(versions.values()), locale=locale, priority=priority)


def _registered_names(ledger: Ledger) -> list[str]:
    return [each.name for each in fold_extractors(ledger.about(EXTRACTORS)).values()]
