"""Registers, finds and retires versions of extractors."""

from collections.abc import Iterable

from app.extraction.builtin import BUILT_IN, built_in
from app.extraction.spec.extractor import Extractor
from app.records.append import SYSTEM, note, retrying
from app.state.catalog import ExtractorView, definition_of, find_version, list_extractors
from ledger.format.contents import Contents, pack
from ledger.format.events import (
    EXTRACTORS,
    ExtractorPromoted,
    ExtractorRegistered,
    ExtractorRetired,
)
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import (
    ExtractorVersion,
    expected_version,
    fold_extractors,
    live_version,
    version_id,
)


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
        best = require_in_service(
            max(same, key=lambda v: (not v.retired, not v.candidate, v.version))
        )
        if candidate or best is live_version(versions):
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


def find_registered(ledger: Ledger, extractor: Extractor) -> ExtractorVersion | None:
    """The version in service that has this definition: the live one, or else the latest."""
    known = fold_extractors(ledger.about(EXTRACTORS)).values()
    versions = [each for each in known if each.name == extractor.name and not each.retired]
    same, live = _with_definition(ledger, versions, extractor), live_version(versions)
    return max(same, key=lambda each: (each is live, each.version), default=None)


def _with_definition(
    ledger: Ledger, versions: list[ExtractorVersion], extractor: Extractor
) -> list[ExtractorVersion]:
    # Compared as text, because the order of fields matters and dictionaries ignore it.
    contents, wanted = Contents(ledger.parts), extractor.model_dump_json()
    return [each for each in versions if definition_of(each, contents).model_dump_json() == wanted]


def resolve(ledger: Ledger, reference: str) -> ExtractorVersion:
    """Finds NAME@VERSION, or for a bare NAME its latest version in service that is no candidate.

    A built-in extractor is registered on first use, and again when an upgrade has changed it,
    unless the operator has registered an extractor of that name.
    """
    known = fold_extractors(ledger.about(EXTRACTORS))
    name, at, number = reference.partition("@")
    versions = [each for each in known.values() if each.name == name]
    if at and (versions or number != "1"):
        return require_in_service(find_version(known, reference))
    shipped_before = [each for each in versions if each.registered.event.built_in]
    if name in BUILT_IN and all(each in shipped_before or each.candidate for each in versions):
        shipped = built_in(name)
        if not _with_definition(ledger, shipped_before, shipped):
            return register(ledger, shipped, actor=SYSTEM, is_built_in=True)
    if not versions:
        raise unknown_extractor_error(
            reference, [*BUILT_IN, *(each.name for each in known.values())]
        )
    if live := live_version(versions):
        return live
    if not (waiting := [each.id for each in versions if not each.retired]):
        return require_in_service(versions[-1])
    if len(waiting) == len(versions):
        # It has never had a live version, so there is nothing that a candidate could displace.
        return versions[-1]
    raise RefusalError(
        Code.EXTRACTOR_RETIRED,
        f"{name} has no live version, only candidates: {', '.join(waiting)}. "
        f"Name one, or run: onrecord promote {waiting[-1]} --reason ...",
    )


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


@retrying
def promote(ledger: Ledger, reference: str, reason: str, *, actor: str) -> ExtractorVersion:
    """Makes NAME@VERSION what its name means, whether it is a candidate or an earlier version."""
    history = ledger.about(EXTRACTORS)
    known = fold_extractors(history)
    version = require_in_service(find_version(known, reference))
    if version is live_version(each for each in known.values() if each.name == version.name):
        return version
    reason_part = note(version.id, reason)
    event = ExtractorPromoted(name=version.name, version=version.version, reason=reason_part.ref)
    unchanged = expected_version(EXTRACTORS, history)
    added = ledger.append([event], actor=actor, parts=[reason_part], unchanged=unchanged)
    return fold_extractors([*history, *added])[version.id]


def roll_back(
    ledger: Ledger, reference: str, reason: str, *, actor: str
) -> ExtractorVersion | None:
    """If NAME@VERSION is live, promotes the version that was live before. Returns the live one."""
    known = fold_extractors(ledger.about(EXTRACTORS))
    version = find_version(known, reference)
    versions = [each for each in known.values() if each.name == version.name]
    if (live := live_version(versions)) is not version:
        return live
    if earlier := live_version(each for each in versions if each is not version):
        return promote(ledger, earlier.id, reason, actor=actor)
    raise RefusalError(
        Code.INVALID_REQUEST,
        f"{version.name} has no earlier version in service to go back to. Promote or register one.",
    )
