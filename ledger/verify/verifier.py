"""Checking the whole record, from its first byte, in constant memory."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from ledger.format.events import SigningKeyRotated
from ledger.store.ledger import Ledger
from ledger.store.parallel import map_in_workers
from ledger.store.tree import REGROW, stored_nodes
from ledger.verify.ranges import START, EventRange, bad, verify_out_of_turn, verify_range
from onrecord.errors import LedgerError, VerificationError
from onrecord.proofs.merkle import Frontier, Node
from onrecord.proofs.notes import Checkpoint, VerifierKey, read_checkpoint
from onrecord.proofs.trust import trusted_keys

# Events read in one snapshot. One snapshot for the whole run would keep erased bytes alive.
BATCH = 500


@dataclass(frozen=True)
class Verified:
    events: int
    parts: int
    erased_parts: int
    """References, in erased documents' own events, to the parts that they owned."""
    checkpoints: int
    signatures_checked: bool
    """False without a key or a checkpoint: then nothing says who vouched for this ledger."""
    root: bytes


def verify(ledger: Ledger, *, checkpoints: Sequence[str] = (), key: str | None = None) -> Verified:
    """Raise VerificationError at the first bad event. Needs only the database, and writes nothing.

    The ledger must begin with the log of each signed checkpoint. With `key`, which may be any
    verifier key that the log has had, their signatures are checked too.
    """
    if key is not None:
        VerifierKey.from_text(key)
    scan = _Scan([read_checkpoint(signed)[1] for signed in checkpoints])
    batches = (range(start, start + BATCH) for start in count(0, BATCH))
    with map_in_workers(ledger, verify_out_of_turn, batches) as spans:
        for _, span in spans:
            if span is None or span.before != scan.last or span.rotations:
                span = verify_range(ledger, scan.last, BATCH, scan.rotations)
            scan.add(span)
            if span.is_end:
                break
    scan.finish()
    if key is not None:
        _verify_signatures(key, scan.rotations, checkpoints)
    return Verified(
        events=scan.frontier.size,
        parts=scan.num_parts,
        erased_parts=scan.num_erased,
        checkpoints=len(set(checkpoints)),
        signatures_checked=key is not None and bool(checkpoints),
        root=scan.frontier.root(),
    )


def _verify_signatures(
    key: str, rotations: Sequence[SigningKeyRotated], checkpoints: Sequence[str]
) -> None:
    try:
        keyring = trusted_keys(key, rotations)
        for signed in checkpoints:
            keyring.checkpoint(signed)
    except LedgerError as error:
        raise VerificationError(None, f"A checkpoint cannot be trusted. {error.detail}") from None


class _Scan:
    """What only the spans together can show: the tree, and its roots at the checkpoints."""

    def __init__(self, checkpoints: Sequence[Checkpoint]) -> None:
        self.last = START
        self.frontier = Frontier()
        self.rotations: list[SigningKeyRotated] = []
        self.num_parts = self.num_erased = 0
        self._roots: defaultdict[int, set[bytes]] = defaultdict(set)
        for checkpoint in checkpoints:
            self._roots[checkpoint.size].add(checkpoint.root)
        self._agreed = 0
        # Faults that cannot name their event. They wait for the end, as a later check may name it.
        self._contradiction: VerificationError | None = None
        self._unplaced: VerificationError | None = None
        self._check_root()

    def add(self, span: EventRange) -> None:
        nodes: dict[Node, bytes] = {}
        for size, leaf in enumerate(span.leaves, span.before.size + 1):
            if len(completed := self.frontier.add(leaf)) > 1:
                nodes |= stored_nodes(size, completed)
            if size in self._roots:
                self._check_root()
        self.last = span.last
        self.rotations = span.rotations or self.rotations
        self.num_parts += span.parts.intact
        self.num_erased += span.parts.erased
        if span.parts.unplaced and not self._unplaced:
            detail = f"No event names the part {span.parts.unplaced[0]!r:.80}."
            self._unplaced = VerificationError(None, detail)
        self._check_tree(span, nodes)

    def finish(self) -> None:
        if self._contradiction:
            raise self._contradiction
        if self._roots:
            size = self.frontier.size
            raise bad(size, f"it is missing, and a checkpoint counts {max(self._roots)} events")
        if self._unplaced:
            raise self._unplaced

    def _check_root(self) -> None:
        size = self.frontier.size
        if self._roots.pop(size, set()) - {self.frontier.root()} and not self._contradiction:
            self._contradiction = VerificationError(
                self._agreed,
                f"The ledger does not match the checkpoint of {size} events. It was rewritten at "
                f"or after event {self._agreed}, or the checkpoint is another ledger's.",
            )
        self._agreed = size

    def _check_tree(self, span: EventRange, due: dict[Node, bytes]) -> None:
        # The tree may lag behind the events, but it has no holes.
        if isinstance(highest := span.tree_size, int | None):
            due = {node: digest for node, digest in due.items() if node.size <= (highest or 0)}
        if span.nodes != due and not self._unplaced:
            self._unplaced = VerificationError(
                None,
                f"The stored tree does not match events {span.before.size} to "
                f"{span.last.size - 1}. If a checkpoint vouches for them, the tree is at fault. "
                f"{REGROW}",
            )
