"""Verifies the whole ledger in constant memory."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

from ledger.format.events import SigningKeyRotated
from ledger.store.ledger import Ledger
from ledger.store.parallel import map_in_workers
from ledger.store.tree import REPAIR_HINT, stored_nodes
from ledger.verify.ranges import START, EventRange, bad_event, verify_detached, verify_range
from onrecord.errors import LedgerError, VerificationError
from onrecord.proofs.merkle import Frontier, Node
from onrecord.proofs.notes import Checkpoint, VerifierKey, read_checkpoint
from onrecord.proofs.trust import trusted_keys

# Events read in one snapshot. One snapshot for the whole run would keep erased bytes alive.
BATCH_EVENTS = 500


@dataclass(frozen=True)
class Verified:
    events: int
    parts: int
    erased_parts: int
    """The number of references from erased documents' events to their own deleted parts."""
    checkpoints: int
    signatures_checked: bool
    """False without both a key and a checkpoint, since nothing then shows who signed."""
    root: bytes


def verify(
    ledger: Ledger,
    *,
    checkpoints: Sequence[str] = (),
    key: str | None = None,
    on_progress: Callable[[int], None] = lambda _: None,
) -> Verified:
    """Raise VerificationError at the first bad event. Needs only the database, and writes nothing.

    The ledger must begin with the log of each signed checkpoint. With `key`, which may be any
    verifier key that the log has had, their signatures are checked too. `on_progress` is told how
    many events have been checked.
    """
    if key is not None:
        VerifierKey.from_text(key)
    tree = _TreeCheck([read_checkpoint(signed)[1] for signed in checkpoints])
    batches = (range(start, start + BATCH_EVENTS) for start in count(0, BATCH_EVENTS))
    with map_in_workers(ledger, verify_detached, batches) as results:
        for _, checked in results:
            if checked is None or checked.before != tree.last or checked.rotations:
                checked = verify_range(ledger, tree.last, BATCH_EVENTS, tree.rotations)
            tree.add(checked)
            on_progress(tree.frontier.size)
            if checked.is_end:
                break
    tree.finish()
    if key is not None:
        _verify_signatures(key, tree.rotations, checkpoints)
    return Verified(
        events=tree.frontier.size,
        parts=tree.num_parts,
        erased_parts=tree.num_erased,
        checkpoints=len(set(checkpoints)),
        signatures_checked=key is not None and bool(checkpoints),
        root=tree.frontier.root(),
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


class _TreeCheck:
    """Checks what no single range can: the Merkle tree, and its root at each checkpoint."""

    def __init__(self, checkpoints: Sequence[Checkpoint]) -> None:
        self.last = START
        self.frontier = Frontier()
        self.rotations: list[SigningKeyRotated] = []
        self.num_parts = self.num_erased = 0
        self._roots: defaultdict[int, set[bytes]] = defaultdict(set)
        for checkpoint in checkpoints:
            self._roots[checkpoint.size].add(checkpoint.root)
        self._matched = 0
        # Errors that name no exact event are raised last, since a later check may name one.
        self._mismatch: VerificationError | None = None
        self._stray_row: VerificationError | None = None
        self._check_root()

    def add(self, checked: EventRange) -> None:
        nodes: dict[Node, bytes] = {}
        for size, leaf in enumerate(checked.leaves, checked.before.size + 1):
            if len(completed := self.frontier.add(leaf)) > 1:
                nodes |= stored_nodes(size, completed)
            if size in self._roots:
                self._check_root()
        self.last = checked.last
        self.rotations = checked.rotations or self.rotations
        self.num_parts += checked.parts.intact
        self.num_erased += checked.parts.erased
        if checked.parts.orphans and not self._stray_row:
            detail = f"No event names the part {checked.parts.orphans[0]!r:.80}."
            self._stray_row = VerificationError(None, detail)
        self._check_tree(checked, nodes)

    def finish(self) -> None:
        if self._mismatch:
            raise self._mismatch
        if self._roots:
            why = f"it is missing, and a checkpoint counts {max(self._roots)} events"
            raise bad_event(self.frontier.size, why)
        if self._stray_row:
            raise self._stray_row

    def _check_root(self) -> None:
        size = self.frontier.size
        if self._roots.pop(size, set()) - {self.frontier.root()} and not self._mismatch:
            self._mismatch = VerificationError(
                self._matched,
                f"The ledger does not match the checkpoint of {size} events. It was rewritten at "
                f"or after event {self._matched}, or the checkpoint is another ledger's.",
            )
        self._matched = size

    def _check_tree(self, checked: EventRange, expected: dict[Node, bytes]) -> None:
        # The tree may lag behind the events, but it has no holes.
        if isinstance(highest := checked.tree_size, int | None):
            expected = {node: expected[node] for node in expected if node.size <= (highest or 0)}
        if checked.nodes != expected and not self._stray_row:
            self._stray_row = VerificationError(
                None,
                f"The stored tree does not match events {checked.before.size} to "
                f"{checked.last.size - 1}. If a checkpoint vouches for them, the tree is at fault. "
                f"{REPAIR_HINT}",
            )
