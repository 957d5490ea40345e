"""Finds an extractor version's thresholds from its reviewed documents, and records them."""

from app.extraction.calibrate.thresholds import Calibration, find_thresholds
from app.records.append import retrying
from app.state.catalog import definition_of
from app.state.learning.held_out import CrossValidated, held_out_answers
from inference.engine import EngineInfo
from ledger.format.contents import Contents, pack
from ledger.format.events import EXTRACTORS, ThresholdsCalibrated
from ledger.store.ledger import Ledger
from projections.folds.catalog import ExtractorVersion, expected_version, fold_extractors


class Calibrated(Calibration):
    unanswered: tuple[str, ...]
    """Reviewed documents that this version and model have not answered, and so do not count."""


def calibrate(
    ledger: Ledger,
    version: ExtractorVersion,
    engine: EngineInfo,
    cross_validated: CrossValidated,
    *,
    actor: str,
    head_id: str | None = None,
) -> Calibrated:
    """Takes the generating engine, and the head in use. It runs no model."""
    extractor, weights = definition_of(version, Contents(ledger.parts)), engine.model.weights
    answers = held_out_answers(ledger, version, weights, cross_validated)
    calibration = find_thresholds(extractor, answers.documents, len(answers.unanswered))
    _record(ledger, version, weights, head_id, calibration, actor)
    return Calibrated(**dict(calibration), unanswered=tuple(answers.unanswered))


@retrying
def _record(
    ledger: Ledger,
    version: ExtractorVersion,
    weights: str,
    head_id: str | None,
    calibration: Calibration,
    actor: str,
) -> None:
    history = ledger.about(EXTRACTORS)
    last = fold_extractors(history)[version.id].calibration_for({weights}, head_id, ledger.size())
    if last and Contents(ledger.parts).get(last.event.calibration, Calibration) == calibration:
        return
    part = pack(version.id, calibration)
    event = ThresholdsCalibrated(
        name=version.name,
        version=version.version,
        weights=weights,
        head_id=head_id,
        calibration=part.ref,
    )
    ledger.append(
        [event], actor=actor, parts=[part], unchanged=expected_version(EXTRACTORS, history)
    )
