"""The Merkle tree of RFC 6962, section 2.1. Pure: no storage, no keys."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

from onrecord.errors import Code, LedgerError

HASH_BYTES = 32
EMPTY_ROOT = sha256().digest()


class ProofError(LedgerError):
    def __init__(self, detail: str) -> None:
        super().__init__(Code.BAD_PROOF, detail)


class Node(NamedTuple):
    """The perfect subtree of 2**level leaves that is completed when the tree reaches `size`."""

    size: int
    level: int

    @property
    def leaves(self) -> range:
        return range(self.size - (1 << self.level), self.size)


class Frontier:
    """The right edge of a growing tree: one hash for each set bit of its size."""

    def __init__(self, size: int = 0, hashes: Iterable[bytes] = ()) -> None:
        self.size = size
        self._hashes = list(hashes)

    def add(self, leaf: bytes) -> list[bytes]:
        """Add a leaf hash. Returns the hashes of the nodes that it completes, by level."""
        self.size += 1
        completed = [leaf]
        while self.size % (1 << len(completed)) == 0:
            completed.append(node_hash(self._hashes.pop(), completed[-1]))
        self._hashes.append(completed[-1])
        return completed

    @property
    def hashes(self) -> tuple[bytes, ...]:
        return tuple(self._hashes)

    def root(self) -> bytes:
        return join(self._hashes)


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\x00" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def root(leaves: Iterable[bytes]) -> bytes:
    """The root over these leaf hashes."""
    frontier = Frontier()
    for leaf in leaves:
        frontier.add(leaf)
    return frontier.root()


def cover(span: range) -> list[Node]:
    """The perfect subtrees that make up a subtree, from left to right."""
    nodes, start = [], span.start
    while start < span.stop:
        level = (span.stop - start).bit_length() - 1
        start += 1 << level
        nodes.append(Node(start, level))
    return nodes


def join(hashes: Sequence[bytes]) -> bytes:
    """A subtree's hash, from the hashes of the perfect subtrees that `cover` lists."""
    if not hashes:
        return EMPTY_ROOT
    joined = hashes[-1]
    for left in reversed(hashes[:-1]):
        joined = node_hash(left, joined)
    return joined


def inclusion_path(position: int, size: int) -> list[range]:
    """The subtrees whose hashes are PATH(position, D[size]) of section 2.1.1."""
    path, span = [], range(size)
    while span.stop - span.start > 1:
        left, right = _split(span)
        span, sibling = (left, right) if position < left.stop else (right, left)
        path.append(sibling)
    return path[::-1]


def consistency_path(old_size: int, new_size: int) -> list[range]:
    """The subtrees whose hashes are PROOF(old_size, D[new_size]) of section 2.1.2."""
    path, span = [], range(new_size)
    while old_size and span.stop != old_size:
        left, right = _split(span)
        span, sibling = (left, right) if old_size <= left.stop else (right, left)
        path.append(sibling)
    # A span that starts at 0 is the whole old tree, whose root the verifier already has.
    if span.start:
        path.append(span)
    return path[::-1]


def verify_inclusion(
    leaf: bytes, position: int, size: int, proof: Sequence[bytes], root: bytes
) -> None:
    """Raise unless the leaf hash stands at `position` in the tree of that size and root."""
    if not 0 <= position < size:
        raise ProofError(f"Position {position} is outside a tree of {size} events.")
    path = inclusion_path(position, size)
    _require_hashes([leaf, *proof], len(path) + 1)
    computed = leaf
    for span, sibling in zip(path, proof, strict=True):
        on_left = span.stop <= position
        computed = node_hash(sibling, computed) if on_left else node_hash(computed, sibling)
    if computed != root:
        raise ProofError(f"The proof does not lead from event {position} to the root.")


def verify_consistency(
    old_size: int, new_size: int, proof: Sequence[bytes], old_root: bytes, new_root: bytes
) -> None:
    """Raise unless the new tree begins with the old one."""
    if not 0 < old_size <= new_size:
        raise ProofError(f"No proof leads from a tree of {old_size} events to one of {new_size}.")
    path = consistency_path(old_size, new_size)
    _require_hashes(proof, len(path))
    steps = list(zip(path, proof, strict=True))
    old = new = steps.pop(0)[1] if path and path[0].stop == old_size else old_root
    for span, sibling in steps:
        if span.stop < old_size:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
        else:
            new = node_hash(new, sibling)
    if (old, new) != (old_root, new_root):
        raise ProofError(f"The tree of {new_size} events does not begin with that of {old_size}.")


def _split(span: range) -> tuple[range, range]:
    """Split at the largest power of two below the length."""
    middle = span.start + (1 << (span.stop - span.start - 1).bit_length() - 1)
    return range(span.start, middle), range(middle, span.stop)


def _require_hashes(hashes: Sequence[bytes], count: int) -> None:
    if len(hashes) != count or any(len(each) != HASH_BYTES for each in hashes):
        raise ProofError("The proof has the wrong number of hashes, or one is not 32 bytes long.")
