import pytest

from ledger.store import tree as tree_module
from ledger.store.tree import Tree
from onrecord.errors import LedgerError
from onrecord.proofs import merkle
from tests.ledger.facts import pad, rows


def test_the_tree_proves_every_past_size(ledger, monkeypatch):
    monkeypatch.setattr(tree_module, "_WRITE_BATCH", 32)
    leaves = [merkle.leaf_hash(envelope.raw) for envelope in pad(ledger, 150)]
    tree = Tree(ledger)
    assert (tree.root(0), rows(ledger, "SELECT * FROM tree")) == (merkle.EMPTY_ROOT, [])
    for size in [1, 15, 16, 17, 150, 128, 97]:
        root = tree.root(size)
        assert root == merkle.root(leaves[:size])
        for position in {0, size // 3, size // 2, size - 1}:
            proof = tree.inclusion(position, size)
            merkle.verify_inclusion(leaves[position], position, size, proof, root)
            old = position + 1
            merkle.verify_consistency(old, size, tree.consistency(old, size), tree.root(old), root)
    assert len(rows(ledger, "SELECT * FROM tree")) == 9 + 4 + 2 + 1


def test_the_tree_refuses_sizes_that_the_ledger_never_had(ledger):
    pad(ledger, 3)
    tree = Tree(ledger)
    for call, *sizes in [
        (tree.root, 4),
        (tree.root, -1),
        (tree.inclusion, 3, 3),
        (tree.consistency, 3, 2),
    ]:
        with pytest.raises(LedgerError) as caught:
            call(*sizes)
        assert caught.value.code == "out_of_range"
