"""Holds a ledger's attestations to an auditor's policy: whom to trust, and how many of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from onrecord.errors import Code, RefusalError, VerificationError
from onrecord.proofs.attestations import AttestedCheckpoint
from onrecord.proofs.cosignatures import WitnessKey, cosigned_at, is_cosignature
from onrecord.proofs.notes import SignatureError
from onrecord.proofs.timeline import (
    DEFAULT_MAX_DELAY,
    Attestation,
    Dating,
    Misdated,
    Timeline,
    date_events,
)

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

# Runs of misdated events that are put into words. `Assessment.misdated` has them all.
_MAX_DESCRIBED = 20


@dataclass(frozen=True)
class Policy:
    """The empty policy requires nothing, and reports attestations without checking them."""

    witnesses: tuple[WitnessKey, ...] = ()
    quorum: int | None = None
    """How many of the witnesses must have cosigned. By default, all."""
    timestamp_roots: tuple["Certificate", ...] = ()
    max_delay: timedelta | None = None
    """If set, an event that is dated further than this from its first attestation fails."""
    allow_lag: bool = False
    """Whether the newest events may still be waiting for their attestation."""

    def __post_init__(self) -> None:
        # A cosignature does not cover its witness's name, so one key could pass for two.
        if len({key.public for key in self.witnesses}) < len(self.witnesses):
            raise _invalid("The same witness is given twice.")
        if self.quorum is not None and not 1 <= self.quorum <= len(self.witnesses):
            raise _invalid(f"A quorum of {self.quorum} needs at least that many witnesses' keys.")
        if self.max_delay is not None and self.is_empty:
            raise _invalid("A longest delay needs a witness or a timestamp root to measure it by.")

    @property
    def is_empty(self) -> bool:
        return not (self.witnesses or self.timestamp_roots)

    @property
    def num_required(self) -> int:
        return self.quorum or len(self.witnesses) or 1


NO_POLICY = Policy()


@dataclass(frozen=True)
class Assessment:
    checked: bool
    """False if no witness or timestamp root was given, so that all this is the operator's word."""
    events_witnessed: int
    """The size of the largest tree that a quorum of witnesses has cosigned."""
    events_timestamped: int
    summary: str | None
    recorded_by: Attestation | None
    """The first attestation of the last event that has one."""
    misdated: tuple[Misdated, ...]
    caveats: tuple[str, ...]


def assess(
    attested: Iterable[AttestedCheckpoint],
    origin: str | None,
    events: Iterable[tuple[int, str]],
    policy: Policy = NO_POLICY,
    *,
    size: int = 0,
) -> Assessment:
    """Raises unless the events, as ascending positions with their times, meet the policy.

    The attestations must cover them, and the whole tree of `size` events that they were shown in.

    The caller has shown that the ledger begins with each checkpoint. A witness vouches for one
    history of each origin, so a cosignature under another origin counts for its time alone.
    """
    attestations: list[Attestation] = []
    seen: dict[str, int] = {}
    rejected: list[str] = []
    for each in attested:
        checkpoint = each.checkpoint
        for found in _cosignatures(each, policy):
            attestations.append(found)
            if checkpoint.origin == origin:
                seen[found.by] = max(checkpoint.size, seen.get(found.by, 0))
        attestations += _timestamps(each, policy, rejected)
    sizes = sorted(seen.values(), reverse=True)[policy.num_required - 1 :]
    witnessed = sizes[0] if sizes else 0
    timestamped = max((each.size for each in attestations if each.kind == "timestamp"), default=0)
    max_delay = DEFAULT_MAX_DELAY if policy.max_delay is None else policy.max_delay
    dating = date_events(Timeline(attestations, policy.num_required), events, max_delay)

    caveats: list[str] = []
    needed = max(size, (dating.last or 0) + 1)
    if policy.witnesses:
        progress = "; ".join(f"{seen.get(str(key), 0):,} by {key}" for key in policy.witnesses)
        who = f"{policy.num_required} of the given witnesses"
        caveats += _require(policy, needed, witnessed, who, f"Events cosigned: {progress}.")
    if policy.timestamp_roots:
        who = "a timestamp authority under the given roots"
        caveats += _require(policy, needed, timestamped, who, "".join(rejected[-1:]))
    if dating.misdated and policy.max_delay is not None:
        raise VerificationError(dating.misdated[0].first, " ".join(_describe_misdated(dating)))
    caveats += _describe_misdated(dating)
    if policy.is_empty:
        caveats += _describe_unchecked(dating)
    return Assessment(
        checked=not policy.is_empty,
        events_witnessed=witnessed,
        events_timestamped=timestamped,
        summary=summarise(dating),
        recorded_by=dating.last_attested[1] if dating.last_attested else None,
        misdated=dating.misdated,
        caveats=tuple(caveats),
    )


def summarise(dating: Dating) -> str | None:
    if dating.last_attested is None:
        return None
    position, attestation = dating.last_attested
    if position == dating.last:
        return f"Recorded {attestation.describe()}."
    return f"Events up to {position} were recorded {attestation.describe()}."


def _cosignatures(attested: AttestedCheckpoint, policy: Policy) -> Iterator[Attestation]:
    note, size = attested.note, attested.checkpoint.size
    signatures = list(filter(is_cosignature, note.signatures)) if policy.is_empty else []
    for key in policy.witnesses:
        if own := key.signatures_on(note):
            key.verify(note)
            signatures += own
    for each in signatures:
        yield Attestation(size, cosigned_at(each), f"{each.name}+{each.key_id.hex()}", "witness")


def _timestamps(
    attested: AttestedCheckpoint, policy: Policy, rejected: list[str]
) -> Iterator[Attestation]:
    """A timestamp that fails under the policy's roots may be another authority's: it is skipped."""
    for der in attested.timestamps if policy.is_empty or policy.timestamp_roots else ():
        from onrecord.proofs.timestamps import Timestamp

        timestamp = Timestamp.from_bytes(der, attested.note.text)
        try:
            if policy.timestamp_roots:
                timestamp.verify(policy.timestamp_roots)
        except SignatureError as error:
            rejected[:] = [error.detail]
            continue
        size = attested.checkpoint.size
        yield Attestation(size, timestamp.time, timestamp.authority, "timestamp")


def _require(policy: Policy, needed: int, size: int, who: str, found: str) -> Iterator[str]:
    if size >= needed:
        return
    detail = f"The events from position {size} on are not attested by {who}. {found}".strip()
    if policy.allow_lag and size:
        yield detail
        return
    advice = " If they are merely new, try again later, or allow the lag." if size else ""
    raise VerificationError(size, detail + advice)


def _describe_misdated(dating: Dating) -> Iterator[str]:
    yield from (run.describe() for run in dating.misdated[:_MAX_DESCRIBED])
    if (more := len(dating.misdated) - _MAX_DESCRIBED) > 0:
        yield f"Further runs of such events: {more:,}."


def _describe_unchecked(dating: Dating) -> Iterator[str]:
    if dating.last_attested is None:
        return
    yield (
        "The attestations are unchecked: an operator can make up a witness. Give the keys and "
        "certificates that you trust, with --witness and --timestamp-root."
    )
    if dating.first_unattested is not None:
        yield f"No outside party has attested the events from {dating.first_unattested} on."


def _invalid(detail: str) -> RefusalError:
    return RefusalError(Code.INVALID_REQUEST, detail)
