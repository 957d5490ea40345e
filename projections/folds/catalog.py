"""Folds of extractors, engines and principals. Their events are too few to need tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ledger.format import events as e
from ledger.format.envelope import Envelope
from ledger.format.parts import PartRef
from projections.folds.fact import Fact, to_fact, unknown_event


@dataclass(slots=True)
class ExtractorVersion:
    registered: Fact[e.ExtractorRegistered]
    candidate: bool
    retired: Fact[e.ExtractorRetired] | None = None
    calibrations: list[Fact[e.ThresholdsCalibrated]] = field(default_factory=list)
    controls: e.Controls = field(default_factory=e.Controls)
    """Those in force for its name."""

    @property
    def name(self) -> str:
        return self.registered.event.name

    @property
    def version(self) -> int:
        return self.registered.event.version

    @property
    def id(self) -> str:
        return version_id(self.name, self.version)

    def calibration_for(
        self, weights: set[str], head_id: str | None, before: int
    ) -> Fact[e.ThresholdsCalibrated] | None:
        """The last calibration before a position that covers these generating models and head."""
        fitting = (
            each
            for each in reversed(self.calibrations)
            if weights <= {each.event.weights} and each.event.head_id == head_id
        )
        return next((each for each in fitting if each.position < before), None)


def live_version(versions: Iterable[ExtractorVersion]) -> ExtractorVersion | None:
    """Of one name's versions, the one that the bare name means."""
    usable = (each for each in versions if not (each.retired or each.candidate))
    return max(usable, key=lambda each: each.version, default=None)


def version_id(name: str, version: int) -> str:
    return f"{name}@{version}"


def fold_extractors(envelopes: Sequence[Envelope]) -> dict[str, ExtractorVersion]:
    """Every version by its id, oldest first."""
    versions: dict[str, ExtractorVersion] = {}
    controls: dict[str, e.Controls] = {}
    for envelope in envelopes:
        match event := envelope.event:
            case e.ExtractorRegistered():
                version = ExtractorVersion(to_fact(event, envelope), event.candidate)
                versions[version.id] = version
            case e.ExtractorRetired():
                versions[version_id(event.name, event.version)].retired = to_fact(event, envelope)
            case e.ExtractorPromoted():
                for each in versions.values():
                    if each.name == event.name and each.version >= event.version:
                        each.candidate = each.version > event.version
            case e.ThresholdsCalibrated():
                calibrated = versions[version_id(event.name, event.version)]
                calibrated.calibrations.append(to_fact(event, envelope))
            case e.ControlsSet():
                controls[event.name] = event.controls
            case _:
                raise unknown_event(envelope)
    for version in versions.values():
        version.controls = controls.get(version.name, version.controls)
    return versions


@dataclass(slots=True)
class KnownEngine:
    registered: Fact[e.EngineRegistered]
    probes: list[Fact[e.EngineProbed]] = field(default_factory=list)
    retired: Fact[e.ModelRetired] | None = None

    @property
    def id(self) -> str:
        return self.registered.event.engine_id

    @property
    def passed_probes(self) -> bool:
        """Whether it was probed and never failed. Faults can be intermittent, so one is enough."""
        return bool(self.probes) and all(probe.event.passed for probe in self.probes)


def fold_engines(envelopes: Sequence[Envelope]) -> dict[str, KnownEngine]:
    engines: dict[str, KnownEngine] = {}
    retirements: dict[str, Fact[e.ModelRetired]] = {}
    for envelope in envelopes:
        match event := envelope.event:
            case e.EngineRegistered():
                engines[event.engine_id] = KnownEngine(to_fact(event, envelope))
            case e.EngineProbed():
                engines[event.engine_id].probes.append(to_fact(event, envelope))
            case e.ModelRetired():
                retirements[event.weights] = to_fact(event, envelope)
            case _:
                raise unknown_event(envelope)
    for engine in engines.values():
        engine.retired = retirements.get(engine.registered.event.weights)
    return engines


@dataclass(slots=True)
class Principal:
    added: Fact[e.PrincipalEvent]
    credential: Literal["key", "shell", "sign_on"]
    roles: tuple[e.Role, ...]
    name: PartRef
    identity: PartRef | None = None
    expires_at: str | None = None
    revoked: Fact[e.PrincipalRevoked] | None = None


def fold_principals(envelopes: Sequence[Envelope]) -> dict[str, Principal]:
    principals: dict[str, Principal] = {}
    for envelope in envelopes:
        match event := envelope.event:
            case e.PrincipalAdded():
                principals[event.principal_id] = Principal(
                    to_fact(event, envelope), event.credential, (event.role,), event.name
                )
            case e.PersonAdmitted():
                earlier = principals.get(event.principal_id)
                added = earlier.added if earlier else to_fact(event, envelope)
                principals[event.principal_id] = Principal(
                    added, "sign_on", event.roles, event.name, event.identity
                )
            case e.KeyExpirySet():
                principals[event.principal_id].expires_at = event.expires_at
            case e.PrincipalRevoked():
                principals[event.principal_id].revoked = to_fact(event, envelope)
            case _:
                raise unknown_event(envelope)
    return principals


def expected_version(subject: str, envelopes: Sequence[Envelope]) -> dict[str, int]:
    """The `unchanged` argument for an append that was decided on these events."""
    return {subject: envelopes[-1].position if envelopes else -1}
