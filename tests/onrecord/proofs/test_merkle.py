import json
from base64 import b64decode

import pytest

from onrecord.proofs import merkle
from onrecord.proofs.merkle import ProofError

LEAVES = [merkle.leaf_hash(bytes([number])) for number in range(34)]


def reference_root(leaves):
    """MTH, word for word as RFC 6962 defines it."""
    if len(leaves) == 1:
        return leaves[0]
    split = max(1 << bit for bit in range(8) if 1 << bit < len(leaves))
    return merkle.node_hash(reference_root(leaves[:split]), reference_root(leaves[split:]))


def hashes(spans, leaves=LEAVES):
    return [reference_root(leaves[span.start : span.stop]) for span in spans]


def passes(verifier, *arguments):
    try:
        verifier(*arguments)
    except ProofError:
        return False
    return True


def cases(test_data, kind):
    files = sorted((test_data / "vectors/rfc6962" / kind).rglob("*.json"))
    assert len(files) == 98
    for file in files:
        case = json.loads(file.read_text())
        yield file, case, [b64decode(each) for each in case["proof"] or []]


@pytest.mark.parametrize("size", [1, 2, 3, 7, 8, 13, 32, 33])
def test_every_proof_verifies_and_proves_nothing_else(size):
    root, other = merkle.root(LEAVES[:size]), LEAVES[-1]
    assert root == reference_root(LEAVES[:size])
    for position in range(size):
        proof = hashes(merkle.inclusion_path(position, size))
        merkle.verify_inclusion(LEAVES[position], position, size, proof, root)
        assert not passes(merkle.verify_inclusion, other, position, size, proof, root)
        assert not passes(
            merkle.verify_inclusion, LEAVES[position], position + 1, size, proof, root
        )

        old = position + 1
        proof, old_root = hashes(merkle.consistency_path(old, size)), merkle.root(LEAVES[:old])
        merkle.verify_consistency(old, size, proof, old_root, root)
        assert not passes(merkle.verify_consistency, old, size, proof, other, root)
        assert not passes(merkle.verify_consistency, old, size, proof, old_root, other)


def test_published_roots(test_data):
    vectors = json.loads((test_data / "vectors/rfc6962/roots.json").read_text())
    leaves = [merkle.leaf_hash(bytes.fromhex(each)) for each in vectors["leaves_hex"]]
    roots = [merkle.root(leaves[:size]).hex() for size in range(9)]
    assert roots == vectors["root_hex_by_tree_size"]


def test_published_inclusion_proofs(test_data):
    for file, case, proof in cases(test_data, "inclusion"):
        leaf, root = b64decode(case["leafHash"]), b64decode(case["root"])
        passed = passes(
            merkle.verify_inclusion, leaf, case["leafIdx"], case["treeSize"], proof, root
        )
        assert passed != case["wantErr"], file


def test_published_consistency_proofs(test_data):
    for file, case, proof in cases(test_data, "consistency"):
        roots = b64decode(case["root1"]), b64decode(case["root2"])
        passed = passes(merkle.verify_consistency, case["size1"], case["size2"], proof, *roots)
        assert passed != case["wantErr"], file
