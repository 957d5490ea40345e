"""Read models of extractors, engines, API keys and people."""

import re

from app.extraction.spec.extractor import Extractor
from inference.engine import EngineInfo, Guarantee, ModelIdentity
from ledger.format.contents import Contents
from ledger.format.events import (
    ENGINES,
    EXTRACTORS,
    PRINCIPALS,
    ExtractorRetired,
    HeadRetired,
    ModelRetired,
    Role,
)
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import (
    ExtractorVersion,
    KnownEngine,
    fold_engines,
    fold_extractors,
    fold_principals,
)
from projections.folds.fact import Fact

VERSION_ID = re.compile(r"[^@/\\]+@[0-9]+")


class Retirement(Value):
    position: int
    time: str
    actor_id: str
    reason: str | None


class ExtractorView(Value):
    name: str
    version: int
    registered_at: str | None
    """None for a built-in extractor that has not been used yet."""
    retired: Retirement | None
    candidate: bool
    definition: Extractor


class ProbeSummary(Value):
    position: int
    time: str
    passed: bool


class EngineView(EngineInfo):
    """An engine on record. Its `guarantee` is `none` unless its recorded probes passed."""

    engine_id: str
    probes: tuple[ProbeSummary, ...]
    retired: Retirement | None


class KeyView(Value):
    key_id: str
    name: str | None
    role: Role
    created_at: str
    revoked_at: str | None
    expires_at: str | None = None


class PersonView(Value):
    person_id: str
    name: str | None
    identity: str | None
    """The provider's issuer, a space, and its `sub` for this person."""
    roles: tuple[Role, ...]
    """As of the person's last sign-on or token."""
    first_seen_at: str


def view_extractor(version: ExtractorVersion, contents: Contents) -> ExtractorView:
    return ExtractorView(
        name=version.name,
        version=version.version,
        registered_at=version.registered.time,
        retired=view_retirement(version.retired, contents),
        candidate=version.candidate,
        definition=definition_of(version, contents),
    )


def definition_of(version: ExtractorVersion, contents: Contents) -> Extractor:
    return contents.require(version.registered.event.definition, Extractor)


def view_engine(engine: KnownEngine, contents: Contents) -> EngineView:
    info = contents.require(engine.registered.event.info, EngineInfo)
    return EngineView(
        **dict(info.model_copy(update={"guarantee": guarantee_of(engine, info)})),
        engine_id=engine.id,
        probes=tuple(
            ProbeSummary(position=probe.position, time=probe.time, passed=probe.event.passed)
            for probe in engine.probes
        ),
        retired=view_retirement(engine.retired, contents),
    )


def guarantee_of(engine: KnownEngine, info: EngineInfo) -> Guarantee:
    return info.guarantee if engine.passed_probes else "none"


def same_model(a: ModelIdentity, b: ModelIdentity) -> bool:
    """Compares two models by their files' hashes, ignoring name and commit."""
    if a.weights_sha256 is None:  # A remote model is known only by its name.
        return a == b
    return dict(a, name=None, commit=None) == dict(b, name=None, commit=None)


def view_retirement(
    fact: Fact[ExtractorRetired | ModelRetired | HeadRetired] | None, contents: Contents
) -> Retirement | None:
    if fact is None:
        return None
    reason = contents.note(fact.event.reason)
    return Retirement(position=fact.position, time=fact.time, actor_id=fact.actor, reason=reason)


def list_extractors(ledger: Ledger) -> list[ExtractorView]:
    contents = Contents(ledger.parts)
    return [view_extractor(v, contents) for v in fold_extractors(ledger.about(EXTRACTORS)).values()]


def list_engines(ledger: Ledger) -> list[EngineView]:
    contents = Contents(ledger.parts)
    return [view_engine(e, contents) for e in fold_engines(ledger.about(ENGINES)).values()]


def list_keys(ledger: Ledger) -> list[KeyView]:
    contents = Contents(ledger.parts)
    return [
        KeyView(
            key_id=principal_id,
            name=contents.note(principal.name),
            role=principal.roles[0],
            created_at=principal.added.time,
            revoked_at=principal.revoked.time if principal.revoked else None,
            expires_at=principal.expires_at,
        )
        for principal_id, principal in fold_principals(ledger.about(PRINCIPALS)).items()
        if principal.credential == "key"
    ]


def list_people(ledger: Ledger) -> list[PersonView]:
    contents = Contents(ledger.parts)
    return [
        PersonView(
            person_id=principal_id,
            name=contents.note(principal.name),
            identity=contents.note(principal.identity),
            roles=principal.roles,
            first_seen_at=principal.added.time,
        )
        for principal_id, principal in fold_principals(ledger.about(PRINCIPALS)).items()
        if principal.credential == "sign_on"
    ]


def name_principals(ledger: Ledger) -> dict[str, str | None]:
    principals, contents = fold_principals(ledger.about(PRINCIPALS)), Contents(ledger.parts)
    contents.preload(each.name for each in principals.values())
    return {id_: contents.note(each.name) for id_, each in principals.items()}


def find_version(versions: dict[str, ExtractorVersion], version_id: str) -> ExtractorVersion:
    if version_id not in versions:
        known = ", ".join(versions) or "none"
        raise RefusalError(
            Code.UNKNOWN_EXTRACTOR,
            f"There is no extractor version {version_id!r}. On record, as NAME@VERSION: {known}.",
        )
    return versions[version_id]


def find_model(engines: dict[str, KnownEngine], model: str) -> list[KnownEngine]:
    """Finds the engines that ran a model, given by name or by the SHA-256 of its weights."""
    registered = {engine.id: engine.registered.event for engine in engines.values()}
    weights = {e.weights for e in registered.values() if model in (e.model, e.weights)}
    if not weights:
        known = ", ".join(sorted({event.model for event in registered.values()})) or "none"
        raise RefusalError(Code.UNKNOWN_MODEL, f"There is no model {model!r}. On record: {known}.")
    return [engines[id_] for id_, event in registered.items() if event.weights in weights]
