"""Estimates the error among automatically accepted values, from the spot checks of a period."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from app.extraction.calibrate import bounds
from app.extraction.calibrate.bounds import CONFIDENCE, Tally
from app.extraction.conclude.corrections import same_value
from app.extraction.spec.extractor import Extractor
from app.state.catalog import definition_of
from app.state.changes import fields_of
from app.state.learning.verified import before_review, triage_of, verified_fields
from app.state.search import Filter, search
from ledger.format.contents import Contents
from ledger.format.events import EXTRACTORS
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import fold_extractors
from projections.folds.conclusion import Conclusion, Revision


class ErrorRate(Value):
    values: int
    wrong: int
    """The values of the spot checks that have been made, and how many a person changed."""
    estimate: float | None
    """None before the first spot check."""
    lower: float
    upper: float
    max_error: float | None
    checks_needed: int | None
    """How many more checks like these would bring `upper` down to `max_error`, if any would."""


class ErrorEstimate(Value):
    extractor: str
    position: int
    confidence: float
    accepted: int
    """The documents that nothing flagged, those drawn for a spot check included."""
    not_covered: int
    """Those of them that a version with no `spot_check` accepted. Nothing is known of them."""
    drawn: int
    checked: int
    overall: ErrorRate
    fields: dict[str, ErrorRate]


@dataclass(frozen=True)
class _Check:
    share: float
    """The chance that the document had of being drawn."""
    wrong: Mapping[str, bool]


@dataclass
class _Accepted:
    """One extractor's automatically accepted documents."""

    by_version: Counter[str] = field(default_factory=Counter)
    drawn: int = 0
    checks: list[_Check] = field(default_factory=list)


def estimate_errors(
    ledger: Ledger,
    position: int,
    *,
    extractor: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> list[ErrorEstimate]:
    """An estimate for each extractor that concluded a document received in the period."""
    versions = fold_extractors(ledger.about(EXTRACTORS, through=position))
    definitions = {
        version.id: definition_of(version, Contents(ledger.parts))
        for version in versions.values()
        if extractor in (None, version.name, version.id)
    }
    if extractor is not None and not definitions:
        known = ", ".join(versions) or "none"
        detail = f"There is no extractor {extractor!r} on record. There are: {known}."
        raise RefusalError(Code.UNKNOWN_EXTRACTOR, detail)
    # Withdrawn documents count, or withdrawing the wrong ones would improve the estimate.
    name = extractor and extractor.partition("@")[0]
    period = Filter(extractor=name, since=since, until=until, state="any")
    found: dict[str, _Accepted] = defaultdict(_Accepted)
    for document in search(ledger, period, position):
        for conclusion in document.conclusions:
            answer = _last_accepted(conclusion)
            if definition := definitions.get(answer.extraction.extractor_version):
                _count(found[conclusion.extractor], conclusion, answer, definition, ledger)
    return [_estimate(name, found[name], definitions, position) for name in sorted(found)]


def _last_accepted(conclusion: Conclusion) -> Revision:
    """An answer that was once accepted counts, even if a later one was flagged."""
    revisions = before_review(conclusion)
    accepted = [each for each in revisions if triage_of(each) in ("accepted", "drawn")]
    return (accepted or revisions)[-1]


def _count(
    accepted: _Accepted,
    conclusion: Conclusion,
    answer: Revision,
    definition: Extractor,
    ledger: Ledger,
) -> None:
    triage = triage_of(answer)
    if triage in ("accepted", "drawn"):
        accepted.by_version[answer.extraction.extractor_version] += 1
    if triage != "drawn":
        return
    accepted.drawn += 1
    contents = Contents(ledger.parts)
    # A correction counts before its approval, or leaving wrong ones unapproved would hide them.
    if verified := verified_fields(conclusion, contents):
        wrong = {
            name: name in verified and not same_value(given, verified[name])
            for name, given in fields_of(answer.findings, contents).items()
        }
        accepted.checks.append(_Check(definition.spot_check, wrong))


def _estimate(
    name: str, accepted: _Accepted, definitions: Mapping[str, Extractor], position: int
) -> ErrorEstimate:
    own = {id_: each for id_, each in definitions.items() if each.name == name}
    used = [each for id_, each in own.items() if id_ in accepted.by_version] or [*own.values()]
    rarest = min((each.spot_check for each in used if each.spot_check), default=1.0)
    specs = {spec.name: spec for each in used for spec in each.fields}
    return ErrorEstimate(
        extractor=name,
        position=position,
        confidence=CONFIDENCE,
        accepted=accepted.by_version.total(),
        not_covered=sum(n for id_, n in accepted.by_version.items() if not own[id_].spot_check),
        drawn=accepted.drawn,
        checked=len(accepted.checks),
        overall=_rate(accepted.checks, specs, rarest, used[-1].max_error),
        fields={
            spec.name: _rate(accepted.checks, [spec.name], rarest, spec.max_error)
            for spec in specs.values()
        },
    )


def _rate(
    checks: list[_Check], names: Collection[str], rarest: float, max_error: float | None
) -> ErrorRate:
    tallies = []
    for check in checks:
        if wrong := [check.wrong[name] for name in names if name in check.wrong]:
            tallies.append(Tally(len(wrong), sum(wrong), rarest / check.share))
    sample, size = Counter(tallies), len(names)
    lower, upper = bounds.interval(sample, size)
    return ErrorRate(
        values=sum(tally.accepted for tally in tallies),
        wrong=sum(tally.wrong for tally in tallies),
        estimate=bounds.error_rate(sample),
        lower=lower,
        upper=upper,
        max_error=max_error,
        checks_needed=None
        if max_error is None
        else bounds.documents_to_bound(sample, size, max_error, (1 - CONFIDENCE) / 2),
    )
