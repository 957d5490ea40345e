"""Registers, finds and retires versions of extractors."""

from collections.abc import Iterable

from app.extraction.builtin import BUILT_IN, built_in
from app.extraction.spec.extractor import Extractor
from app.records.append import SYSTEM, note, retrying
from app.state.catalog import ExtractorView, definition_of, find_version, list_extractors
from ledger.format.contents import Contents, pack
from ledger.format.events import EXTRACTORS, ExtractorRegistered, ExtractorRetired
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.catalog import ExtractorVersion, expected_version, fold_extractors, version_id


@retrying
def register(
    ledger: Ledger,
    extractor: Extractor,
    *,
    actor: str,
    candidate: bool = False,
    is_built_in: bool = False,
) -> ExtractorVersion:
    """Appends a new version, unless the name already resolves to this definition."""
    history = ledger.about(EXTRACTORS)
    versions = [each for each in fold_extractors(history).values() if each.name == extractor.name]
    if same := _with_definition(ledger, versions, extractor):
        best = require_in_service(_preferred(same))
        if candidate or best is _preferred(versions):
            return best
    number = len(versions) + 1
    definition = pack(version_id(extractor.name, number), extractor)
    event = ExtractorRegistered(
        name=extractor.name,
        version=number,
        built_in=is_built_in,
        candidate=candidate,
        definition=definition.ref,
    )
    added = ledger.append(
        [event], actor=actor, parts=[definition], unchanged=expected_version(EXTRACTORS, history)
    )
    return fold_extractors(added)[definition.owner]


def _with_definition(
    ledger: Ledger, versions: list[ExtractorVersion], extractor: Extractor
) -> list[ExtractorVersion]:
    # Compared as text, because the order of fields matters and dictionaries ignore it.
    contents, wanted = Contents(ledger.parts), extractor.model_dump_json()
    return [each for each in versions if definition_of(each, contents).model_dump_json() == wanted]


def resolve(ledger: Ledger, reference: str) -> ExtractorVersion:
    """Finds NAME@VERSION, or for a bare NAME its latest version that is not retired.

    A built-in extractor is registered on first use, and again when an upgrade has changed it,
    unless the operator has registered an extractor of that name.
    """
    known = fold_extractors(ledger.about(EXTRACTORS))
    name, at, number = reference.partition("@")
    versions = [each for each in known.values() if each.name == name]
    if at and (versions or number != "1"):
        return require_in_service(find_version(known, reference))
    added = (each.registered.event for each in versions)
    if name in BUILT_IN and all(event.built_in or event.candidate for event in added):
        shipped = built_in(name)
        if not _with_definition(ledger, versions, shipped):
            return register(ledger, shipped, actor=SYSTEM, is_built_in=True)
    if not versions:
        raise unknown_extractor_error(
            reference, [*BUILT_IN, *(each.name for each in known.values())]
        )
    return require_in_service(_preferred(versions))


def _preferred(versions: list[ExtractorVersion]) -> ExtractorVersion:
    """Prefers versions that are not retired, then those that are no candidate, then the latest."""
    return max(versions, key=lambda v: (not v.retired, not v.registered.event.candidate, v.version))


def unknown_extractor_error(reference: str, names: Iterable[str]) -> RefusalError:
    detail = f"There is no extractor {reference!r}. There are: {', '.join(sorted(set(names)))}."
    return RefusalError(Code.UNKNOWN_EXTRACTOR, detail)


def list_available(ledger: Ledger) -> list[ExtractorView]:
    """Lists the built-in extractors that are not registered yet, then every registered version."""
    recorded = list_extractors(ledger)
    unused = [name for name in BUILT_IN if all(each.name != name for each in recorded)]
    return [
        ExtractorView(
            name=name,
            version=1,
            registered_at=None,
            retired=None,
            candidate=False,
            definition=built_in(name),
        )
        for name in unused
    ] + recorded


def require_in_service(version: ExtractorVersion) -> ExtractorVersion:
    if version.retired:
        raise RefusalError(
            Code.EXTRACTOR_RETIRED,
            f"{version.id} has been retired. Use or register another version.",
        )
    return version


@retrying
def retire(ledger: Ledger, reference: str, reason: str, *, actor: str) -> ExtractorVersion:
    history = ledger.about(EXTRACTORS)
    version = find_version(fold_extractors(history), reference)
    if version.retired:
        return version
    reason_part = note(version.id, reason)
    event = ExtractorRetired(name=version.name, version=version.version, reason=reason_part.ref)
    unchanged = expected_version(EXTRACTORS, history)
    added = ledger.append([event], actor=actor, parts=[reason_part], unchanged=unchanged)
    return fold_extractors([*history, *added])[version.id]
