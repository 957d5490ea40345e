"""The ledger's Merkle tree. It is extended lazily, for a root or a proof, never by an append."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, func, select, text

from ledger.database.connections import read_transaction, write_transaction
from ledger.database.statements import Statement
from ledger.database.tables import events, tree
from ledger.store.head import read_head
from ledger.store.ledger import Ledger
from onrecord.errors import Code, LedgerError
from onrecord.proofs import merkle
from onrecord.proofs.merkle import Frontier, Node

# Nodes below this level are hashed from envelopes when needed. The table then has one row for
# every eight events, and a proof reads at most two blocks of 16 envelopes.
LOWEST_STORED_LEVEL = 4
_BLOCK = 1 << LOWEST_STORED_LEVEL

# Leaves hashed for each short write, so that catching up never blocks appends for long.
_WRITE_BATCH = 256 * _BLOCK

REPAIR_HINT = "The tree is derived from the events: after `DELETE FROM tree` it grows again."

_STORED_SIZE = Statement(select(func.coalesce(func.max(tree.c.size), 0)))
_NODES = select(tree).where(tree.c.size.in_(bindparam("sizes", expanding=True)))
_ENVELOPES = Statement(
    select(events.c.envelope)
    .where(events.c.position >= bindparam("start"), events.c.position < bindparam("stop"))
    .order_by(events.c.position)
)
# Whoever else is extending the tree writes the same rows.
_STORE = text("INSERT INTO tree VALUES (:size, :level, :hash) ON CONFLICT DO NOTHING")


class Tree:
    def __init__(self, ledger: Ledger) -> None:
        self._database = ledger.database

    def root(self, size: int) -> bytes:
        return self.frontier(size).root()

    def inclusion(self, position: int, size: int) -> list[bytes]:
        if not 0 <= position < size:
            raise LedgerError(
                Code.OUT_OF_RANGE, f"The first {size} events have no position {position}."
            )
        return self._proof(merkle.inclusion_path(position, size), size)

    def consistency(self, old_size: int, new_size: int) -> list[bytes]:
        if not 0 <= old_size <= new_size:
            raise LedgerError(
                Code.OUT_OF_RANGE, f"A ledger cannot grow from {old_size} to {new_size}."
            )
        return self._proof(merkle.consistency_path(old_size, new_size), new_size)

    def frontier(self, size: int) -> Frontier:
        return Frontier(size, self._proof([n.leaves for n in merkle.cover(range(size))], size))

    def _proof(self, subtrees: Sequence[range], size: int) -> list[bytes]:
        covers = [merkle.cover(subtree) for subtree in subtrees]
        nodes = [node for cover in covers for node in cover]
        while True:
            with read_transaction(self._database) as connection:
                num_events = read_head(connection).size
                if not 0 <= size <= num_events:
                    detail = f"The ledger has {num_events} events, and so no tree of {size}."
                    raise LedgerError(Code.OUT_OF_RANGE, detail)
                [(stored,)] = _STORED_SIZE.run(connection, {})
                if not isinstance(stored, int) or stored % _BLOCK:
                    raise LedgerError(Code.DAMAGED, f"The tree has a stray node. {REPAIR_HINT}")
                if stored + _BLOCK > size:
                    hashes = _hashes(connection, nodes)
                    return [merkle.join([hashes[node] for node in cover]) for cover in covers]
                new_nodes = _new_nodes(connection, range(stored, min(size, stored + _WRITE_BATCH)))
            with write_transaction(self._database) as connection:
                connection.execute(_STORE, new_nodes)


def stored_nodes(size: int, completed: list[bytes]) -> dict[Node, bytes]:
    """Selects, from the nodes that `Frontier.add` completed at this size, those to store."""
    levels = range(LOWEST_STORED_LEVEL, len(completed))
    return {Node(size, level): completed[level] for level in levels}


def _new_nodes(connection: Connection, positions: range) -> list[dict[str, object]]:
    edge = merkle.cover(range(positions.start))
    hashes = _hashes(connection, edge)
    frontier = Frontier(positions.start, (hashes[node] for node in edge))
    nodes: dict[Node, bytes] = {}
    for size, leaf in enumerate(_leaves(connection, positions), positions.start + 1):
        nodes |= stored_nodes(size, frontier.add(leaf))
    return [{**node._asdict(), "hash": digest} for node, digest in nodes.items()]


def _hashes(connection: Connection, nodes: Sequence[Node]) -> dict[Node, bytes]:
    low = [node for node in nodes if node.level < LOWEST_STORED_LEVEL]
    hashes = {}
    if sizes := [node.size for node in nodes if node.level >= LOWEST_STORED_LEVEL]:
        rows = connection.execute(_NODES, {"sizes": sizes})
        hashes = {Node(size, level): digest for size, level, digest in rows}

    leaves: dict[int, bytes] = {}
    for block in {node.leaves.start // _BLOCK for node in low}:
        stop = max(node.size for node in low if node.leaves.start // _BLOCK == block)
        positions = range(block * _BLOCK, stop)
        leaves.update(zip(positions, _leaves(connection, positions), strict=True))
    hashes |= {node: merkle.root(leaves[position] for position in node.leaves) for node in low}

    if not all(isinstance(hashes.get(node), bytes) for node in nodes):
        raise LedgerError(Code.DAMAGED, f"A node of the tree is missing. {REPAIR_HINT}")
    return hashes


def _leaves(connection: Connection, positions: range) -> list[bytes]:
    rows = _ENVELOPES.run(connection, {"start": positions.start, "stop": positions.stop})
    leaves = [merkle.leaf_hash(raw) for (raw,) in rows if isinstance(raw, bytes)]
    if len(leaves) != len(positions):
        detail = f"An event from {positions[0]} to {positions[-1]} is lost. Run `onrecord verify`."
        raise LedgerError(Code.DAMAGED, detail)
    return leaves
