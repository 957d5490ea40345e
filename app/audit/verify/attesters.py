"""Shows how far each witness and timestamp authority has got, and reads an auditor's policy."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from ledger.attest import store
from ledger.attest.attesters import Attester
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from onrecord.proofs.cosignatures import WitnessKey
from onrecord.proofs.policy import Policy
from onrecord.proofs.timeline import Kind

# A century, which a `timedelta` can hold.
MAX_DELAY_HOURS = 1_000_000


class AttesterState(Value):
    id: str
    """A witness's name and key id, or a timestamp authority's host."""
    kind: Kind
    name: str | None
    """Who signed the last attestation."""
    configured: bool
    """False for one that attested earlier, and that this process's settings do not name."""
    events_attested: int
    attested_at: str | None
    """By the attester's clock."""
    lag_events: int
    lag_seconds: float
    """The age of the oldest event that it has not attested."""
    tried_at: str | None
    error: str | None
    """Why the last attempt failed, if it did."""


def list_attesters(ledger: Ledger, configured: Sequence[Attester]) -> list[AttesterState]:
    """Reads what is stored, and contacts nobody."""
    kinds, attempts = {each.id: each.kind for each in configured}, store.attempts(ledger)
    states = []
    for id_ in {**kinds, **attempts}:
        last, attempt = store.latest(ledger, id_), attempts.get(id_)
        if not (kind := last.attestation.kind if last else kinds.get(id_)):
            continue
        attested = last.size if last else 0
        state = AttesterState(
            id=id_,
            kind=kind,
            name=last.name if last else None,
            configured=id_ in kinds,
            events_attested=attested,
            attested_at=last.time if last else None,
            lag_events=max(0, ledger.size() - attested),
            lag_seconds=_age(ledger, attested),
            tried_at=attempt.tried_at if attempt else None,
            error=attempt.error if attempt else None,
        )
        states.append(state)
    return states


def _age(ledger: Ledger, position: int) -> float:
    times = [datetime.fromisoformat(e.clock or e.time) for e in ledger.read(position - 1, 1)]
    return max([0, *((datetime.now(UTC) - time).total_seconds() for time in times)])


def read_policy(
    witnesses: Sequence[str],
    quorum: int | None,
    certificates: Sequence[bytes],
    max_delay_hours: float | None,
    allow_lag: bool,
) -> Policy:
    roots = []
    for data in certificates:
        from onrecord.proofs.timestamps import read_roots

        roots += read_roots(data)
    if max_delay_hours is not None and not 0 <= max_delay_hours <= MAX_DELAY_HOURS:
        raise RefusalError(Code.INVALID_REQUEST, f"{max_delay_hours} hours is no delay.")
    max_delay = None if max_delay_hours is None else timedelta(hours=max_delay_hours)
    keys = tuple(map(WitnessKey.from_text, witnesses))
    return Policy(keys, quorum, tuple(roots), max_delay, allow_lag)
