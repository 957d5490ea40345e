"""Verifies a ledger or a bundle, and lists the caveats of the result."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

from app.audit.explain.explain import explain_record, to_base64
from app.audit.explain.report import NO_PROOF, render_report
from app.audit.verify.archive import REPORT, describe_trust, refusing
from app.audit.verify.bundle import Bundle, open_bundle
from app.audit.verify.links import NOTHING_KEPT, Kept, describe_kept
from app.audit.verify.unpack import unpacking, write_original
from ledger.attest.check import assess_ledger
from ledger.format.events import CLOCK, SIGNERS, SignerStarted, SigningKeyRotated
from ledger.format.value import Value
from ledger.signing.registered import RegisteredSigner
from ledger.store.ledger import Ledger
from ledger.verify.reads import verify_reads
from ledger.verify.verifier import verify
from onrecord.errors import Code
from onrecord.proofs.notes import VerifierKey, read_checkpoint
from onrecord.proofs.policy import NO_POLICY, Assessment, Policy


class LedgerVerified(Value):
    verified: bool = True
    events: int
    parts: int
    erased_parts: int
    root_hash: str
    checkpoints: int
    events_signed: int
    signatures_checked: bool
    reads: int
    reads_sealed: int
    """How many of the recorded reads an event covers. The rest could be removed unseen."""
    attested: Assessment
    caveats: tuple[str, ...]


class BundleVerified(Value):
    verified: bool = True
    document_id: str
    events: int
    parts: int
    tree_size: int
    key: str
    signatures_checked: bool
    checkpoints: int
    withheld: tuple[str, ...]
    attested: Assessment
    caveats: tuple[str, ...]


class RetiredKey(Value):
    key: str
    retired_at: str


def verify_ledger(
    ledger: Ledger,
    signer: RegisteredSigner,
    checkpoints: Sequence[str] = (),
    key: str | None = None,
    policy: Policy = NO_POLICY,
    on_progress: Callable[[int], None] = lambda _: None,
) -> LedgerVerified:
    """Verifies the ledger against the given checkpoints, and the last one signed on this host."""
    own, caveats = signer.last(), []
    # An earlier signer's key cannot verify the current signer's checkpoint, so that is skipped.
    if own and checkpoints and key is not None:
        origin = read_checkpoint(own)[1].origin
        if origin != VerifierKey.from_text(key).name:
            own = None
            caveats.append(
                f"The ledger is now signed by {origin}, for whom the given key does not vouch. "
                "That signer's checkpoint was left out."
            )
    signed = [*checkpoints, own] if own else checkpoints
    trusted = signer.existing_key() if key is None else key
    found = verify(ledger, checkpoints=signed, key=trusted, on_progress=on_progress)
    reads = verify_reads(ledger)
    covered = max((read_checkpoint(each)[1].size for each in signed), default=0)
    if signed and covered < found.events:
        caveats.append(f"No checkpoint covers the events from position {covered} on.")
    log = signer.registered_name() if key is None else VerifierKey.from_text(key).name
    attested = assess_ledger(ledger, found.events, log, checkpoints, policy)
    if not (checkpoints or policy.witnesses):
        caveats.append(
            "No checkpoint kept elsewhere was given, so a rewrite by someone who holds both the "
            "database and the keys folder would not show."
        )
    if not found.signatures_checked:
        caveats.append("The signer is unchecked: that takes a checkpoint and a verifier key.")
    caveats += _signer_caveats(ledger, signer, has_key=key is not None)
    caveats += _clock_caveats(ledger)
    if policy.witnesses and key is None:
        caveats.append(
            f"The witnesses vouch for the log {log}. Only its key shows that it is yours."
        )
    caveats += attested.caveats
    return LedgerVerified(
        events=found.events,
        parts=found.parts,
        erased_parts=found.erased_parts,
        root_hash=to_base64(found.root),
        checkpoints=found.checkpoints,
        events_signed=covered,
        signatures_checked=found.signatures_checked,
        reads=reads.size,
        reads_sealed=reads.sealed,
        attested=attested,
        caveats=tuple(caveats),
    )


def _signer_caveats(ledger: Ledger, signer: RegisteredSigner, *, has_key: bool) -> Iterator[str]:
    if not has_key and (absence := signer.describe_absence()):
        yield f"{absence} Give that signer's checkpoint and verifier key."
    for envelope in ledger.about(SIGNERS):
        if isinstance(started := envelope.event, SignerStarted):
            yield (
                f"A new signer, {started.key.partition('+')[0]}, started at event "
                f"{envelope.position}, with no handover from {started.replaces or 'the last one'}."
            )


def _clock_caveats(ledger: Ledger) -> Iterator[str]:
    if (clocks := ledger.clocks()).is_behind:
        yield clocks.describe_behind()
    for reset in ledger.about(CLOCK):
        for before in ledger.read(reset.position - 2, 1):
            yield (
                f"Event {reset.position} set the ledger's time back from {before.time} to "
                f"{reset.time}. Events before it that show a later time were stamped wrongly."
            )


def verify_bundle(
    data: bytes | IO[bytes],
    key: str | None,
    policy: Policy = NO_POLICY,
    kept: Kept = NOTHING_KEPT,
    unpack_to: Path | None = None,
) -> BundleVerified:
    """`unpack_to` is a new folder for the file, and a report written from the verified events."""
    bundle = open_bundle(data, key, policy, kept)
    if unpack_to:
        _unpack(bundle, unpack_to)
    caveats = list(describe_trust(key, bundle.statement))
    if bundle.record.document.state == "erased":
        caveats.append("The document has been erased, so the bundle holds only its outline.")
    if kept.checkpoints:
        caveats += describe_kept(kept, bundle.statement.tree_size, bool(policy.witnesses))
    return BundleVerified(
        document_id=bundle.statement.document_id,
        events=bundle.num_events,
        parts=bundle.num_parts,
        tree_size=bundle.statement.tree_size,
        key=bundle.statement.key,
        signatures_checked=key is not None,
        checkpoints=len(kept.checkpoints),
        withheld=bundle.statement.withheld,
        attested=bundle.attested,
        caveats=(*caveats, *bundle.attested.caveats),
    )


def _unpack(bundle: Bundle, folder: Path) -> None:
    with refusing(Code.INVALID_BUNDLE, "bundle"):
        explanation = explain_record(bundle.record, NO_PROOF)
        report = render_report(bundle.record, explanation, bundle.checkpoint, bundle.statement.key)
    with unpacking(folder):
        (folder / REPORT).write_bytes(report)
        write_original(bundle.record, folder, "original")


def retired_keys(ledger: Ledger) -> list[RetiredKey]:
    return [
        RetiredKey(key=envelope.event.old_key, retired_at=envelope.time)
        for envelope in ledger.about(SIGNERS)
        if isinstance(envelope.event, SigningKeyRotated)
    ]
