"""Sets the controls on an extractor."""

import re
from collections.abc import Mapping

from app.records.append import note, retrying
from app.records.catalog.extractors import resolve
from app.state.catalog import definition_of
from app.state.controls import ControlsChange, list_controls
from ledger.format.contents import Contents
from ledger.format.events import EXTRACTORS, AmountLimit, Controls, ControlsSet
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import (
    ExtractorVersion,
    expected_version,
    fold_extractors,
    live_version,
)

AMOUNT = re.compile(r"[0-9]{1,18}(\.[0-9]{1,2})?")
NUMERIC_TYPES = ("money", "number", "integer")


@retrying
def set_controls(
    ledger: Ledger, name: str, changes: Mapping[str, object], reason: str, *, actor: str
) -> ControlsChange:
    """Changes the controls that are named, and leaves the others as they are."""
    if "@" in name:
        detail = f"Controls hold for every version. Name {name.partition('@')[0]} alone."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    if not changes:
        raise RefusalError(Code.INVALID_REQUEST, "No control is given to set.")
    history = ledger.about(EXTRACTORS)
    versions = [each for each in fold_extractors(history).values() if each.name == name]
    # A built-in extractor is registered here, and the append below then runs again.
    version = live_version(versions) or (versions[-1] if versions else resolve(ledger, name))
    controls = Controls.model_validate({**dict(version.controls), **changes})
    if controls.second_approver and "second_approver" in changes:
        _check_limit(ledger, version, controls.second_approver)
    why = note(actor, reason)
    event = ControlsSet(name=name, controls=controls, reason=why.ref)
    [added] = ledger.append(
        [event], actor=actor, parts=[why], unchanged=expected_version(EXTRACTORS, history)
    )
    return next(each for each in list_controls(ledger) if each.position == added.position)


def _check_limit(ledger: Ledger, version: ExtractorVersion, limit: AmountLimit) -> None:
    specs = definition_of(version, Contents(ledger.parts)).all_fields
    if limit.field not in (names := [each.name for each in specs if each.type in NUMERIC_TYPES]):
        raise RefusalError(
            Code.UNKNOWN_FIELD,
            f"{version.id} has no amount {limit.field!r}. It has: {', '.join(names) or 'none'}.",
        )
    # Three decimals are refused, since 10.000 is ten thousand in half of Europe.
    if not AMOUNT.fullmatch(limit.above):
        raise RefusalError(
            Code.INVALID_REQUEST,
            f"{limit.above!r} is not a plain amount. Write it like 10000 or 9999.99.",
        )
