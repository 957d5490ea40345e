"""The ledger's Merkle tree. Appends never touch it: it grows when a root or proof is asked for."""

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

# Leaves hashed for each short write, so that catching up never holds off appends for long.
_STEP = 256 * _BLOCK

REGROW = "The tree is derived from the events: after `DELETE FROM tree` it grows again."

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

    def _proof(self, spans: Sequence[range], size: int) -> list[bytes]:
        covers = [merkle.cover(span) for span in spans]
        nodes = [node for cover in covers for node in cover]
        while True:
            with read_transaction(self._database) as connection:
                events_held = read_head(connection).size
                if not 0 <= size <= events_held:
                    detail = f"The ledger has {events_held} events, and so no tree of {size}."
                    raise LedgerError(Code.OUT_OF_RANGE, detail)
                [(stored,)] = _STORED_SIZE.run(connection, {})
                if not isinstance(stored, int) or stored % _BLOCK:
                    raise LedgerError(Code.DAMAGED, f"The tree has a stray node. {REGROW}")
                if stored + _BLOCK > size:
                    hashes = _hashes(connection, nodes)
                    return [merkle.join([hashes[node] for node in cover]) for cover in covers]
                new_nodes = _grow(connection, range(stored, min(size, stored + _STEP)))
            with write_transaction(self._database) as connection:
                connection.execute(_STORE, new_nodes)


def stored_nodes(size: int, completed: list[bytes]) -> dict[Node, bytes]:
    """Of the nodes that `Frontier.add` completed on reaching a size, those that the table keeps."""
    levels = range(LOWEST_STORED_LEVEL, len(completed))
    return {Node(size, level): completed[level] for level in levels}


def _grow(connection: Connection, span: range) -> list[dict[str, object]]:
    edge = merkle.cover(range(span.start))
    hashes = _hashes(connection, edge)
    frontier = Frontier(span.start, (hashes[node] for node in edge))
    nodes: dict[Node, bytes] = {}
    for size, leaf in enumerate(_leaves(connection, span), span.start + 1):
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
        span = range(block * _BLOCK, stop)
        leaves.update(zip(span, _leaves(connection, span), strict=True))
    hashes |= {node: merkle.root(leaves[position] for position in node.leaves) for node in low}

    if not all(isinstance(hashes.get(node), bytes) for node in nodes):
        raise LedgerError(Code.DAMAGED, f"A node of the tree is missing. {REGROW}")
    return hashes


def _leaves(connection: Connection, span: range) -> list[bytes]:
    rows = _ENVELOPES.run(connection, {"start": span.start, "stop": span.stop})
    leaves = [merkle.leaf_hash(raw) for (raw,) in rows if isinstance(raw, bytes)]
    if len(leaves) != len(span):
        detail = f"An event from {span.start} to {span[-1]} is lost. Run `onrecord verify`."
        raise LedgerError(Code.DAMAGED, detail)
    return leaves
