"""Brings the ledger's time back, after a clock that ran fast."""

from app.records.append import note
from ledger.format.events import ClockReset
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError


class Reset(Value):
    position: int
    time: str
    time_before: str


def reset_clock(ledger: Ledger, reason: str, *, actor: str) -> Reset:
    if not ledger.clocks().is_behind:
        detail = "The ledger's time is not ahead of the clock, so there is nothing to reset."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    why = note(actor, reason)
    [reset] = ledger.append([ClockReset(reason=why.ref)], actor=actor, parts=[why])
    [before] = ledger.read(reset.position - 2, 1)
    return Reset(position=reset.position, time=reset.time, time_before=before.time)
