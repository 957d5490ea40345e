"""Applies calibrated thresholds and spot checks to an extraction's findings."""

import hashlib

from app.extraction.calibrate.thresholds import HELD, Bound, Calibration, describe, find_thresholds
from app.extraction.spec.extractor import Extractor
from ledger.format.fields import Field, Findings, Reason

UNCALIBRATED = "uncalibrated"
SPOT_CHECK = "spot_check"
# The reasons for review that another threshold would remove.
THRESHOLD_REASONS = {UNCALIBRATED, "unmeasured", "low_confidence", "unknown_confidence"}


def with_thresholds(extractor: Extractor, calibration: Calibration | None) -> Extractor:
    """The extractor with each calibrated threshold as its fields' `review_below`."""
    thresholds = {
        name: bound.threshold
        for bound in (calibration.bounds if calibration else ())
        for name in bound.fields
        if bound.threshold is not None
    }
    fields = tuple(
        spec.model_copy(update={"review_below": max(thresholds[spec.name], spec.review_below or 0)})
        if spec.name in thresholds
        else spec
        for spec in extractor.fields
    )
    return extractor.model_copy(update={"fields": fields})


def flag_uncalibrated(
    extractor: Extractor, findings: Findings, calibration: Calibration | None
) -> Findings:
    """Sends to review each field whose `max_error` no threshold is known to keep."""

    def objection(bound: Bound, name: str) -> Reason | None:
        field = findings.fields[name]
        if field.decided_by == "reported":
            detail = f"{name} was reported by the caller, and max_error covers no such answer"
            return Reason(code=UNCALIBRATED, field=name, detail=detail)
        if bound.threshold is None and field.decided_by != "document":
            why = describe(bound) if calibration else _describe_untrained(extractor, bound)
            return Reason(code=UNCALIBRATED, field=name, detail=f"{name} has no threshold: {why}")
        if field.is_from_head and field.decided_by == "rule":
            detail = f"a check overruled the head on {name}, and max_error covers only the head"
            return Reason(code="check_overruled", field=name, detail=detail)
        return None

    bounds = (calibration or find_thresholds(extractor, [])).bounds
    reasons = [*filter(None, (objection(bound, name) for bound in bounds for name in bound.fields))]
    flagged = {
        reason.field: findings.fields[reason.field].model_copy(update={"review": True})
        for reason in reasons
        if reason.field
    }
    return findings.model_copy(
        update={"fields": findings.fields | flagged, "reasons": (*findings.reasons, *reasons)}
    )


def _describe_untrained(extractor: Extractor, bound: Bound) -> str:
    """Nothing has counted the reviews, of which there may be plenty."""
    fewest = f"at least {bound.reviews_needed:,}" if bound.reviews_needed else "too many"
    return (
        f"`onrecord train --extractor {extractor.name}` has not been run for this version, model "
        f"and head; max_error {bound.max_error:g} takes {fewest} approved documents"
    )


def flag_spot_check(extractor: Extractor, findings: Findings, document_id: str) -> Findings:
    """Sends a drawn document to review, if nothing else does. Only an approval clears that."""
    if findings.reasons or draw(document_id) >= extractor.spot_check:
        return findings
    detail = (
        f"drawn at random, as {extractor.spot_check * 100:g}% of accepted documents are; "
        "check every value, correct any that is wrong, then approve"
    )
    return findings.model_copy(update={"reasons": (Reason(code=SPOT_CHECK, detail=detail),)})


def draw(document_id: str) -> float:
    """A number from 0 to below 1 that anyone can recompute.

    An id has 52 random bits that its sender does not choose, and is on record before any answer.
    Extracting the document again does not draw again.
    """
    digest = hashlib.sha256(f"{SPOT_CHECK} {document_id}".encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48


def highest_threshold(field: Field) -> float:
    """The highest threshold that a field passes. No threshold applies where no model had a say."""
    return 1.0 if field.confidence is None and field.needed_no_model else field.confidence or 0.0


def confidence_for_threshold(findings: Findings, name: str) -> float:
    """The highest threshold that would accept the field, or `HELD` if none would."""
    # What an e-invoice states would make the model's errors look rarer than they are.
    if findings.fields[name].decided_by == "document":
        return HELD
    codes = (reason.code for reason in findings.reasons if reason.field == name)
    if THRESHOLD_REASONS.issuperset(codes):
        return highest_threshold(findings.fields[name])
    return HELD
