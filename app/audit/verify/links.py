"""Links a bundle's or pack's checkpoint to those that an auditor kept."""

from base64 import b64decode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pydantic import ConfigDict, TypeAdapter, ValidationError

from app.audit.explain.explain import to_base64
from app.audit.verify.archive import ArchiveError
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from ledger.store.tree import Tree
from onrecord.errors import Code, RefusalError
from onrecord.proofs import merkle
from onrecord.proofs.notes import Checkpoint, read_checkpoint
from onrecord.proofs.trust import Keyring

CONSISTENCY = "consistency.json"


class Consistency(Value):
    """An RFC 6962 proof, in base64, that the later tree begins with the earlier one."""

    old_size: int
    old_root_hash: str
    new_size: int
    new_root_hash: str
    path: tuple[str, ...]


Consistencies = TypeAdapter(list[Consistency], config=ConfigDict(defer_build=True))


@dataclass(frozen=True)
class Kept:
    """The checkpoints that an auditor kept, and proofs from `prove` that may link them."""

    checkpoints: Sequence[str] = ()
    proofs: Sequence[Consistency] = ()

    def __post_init__(self) -> None:
        for each in self.checkpoints:  # So that a malformed one is not blamed on the file.
            read_checkpoint(each)

    @property
    def sizes(self) -> list[int]:
        return sorted(read_checkpoint(each)[1].size for each in self.checkpoints)


NOTHING_KEPT = Kept()


def prove_consistency(ledger: Ledger, old_size: int, new_size: int | None) -> Consistency:
    tree = Tree(ledger)
    new_size = ledger.size() if new_size is None else new_size
    path = tuple(map(to_base64, tree.consistency(old_size, new_size)))
    return Consistency(
        old_size=old_size,
        old_root_hash=to_base64(tree.root(old_size)),
        new_size=new_size,
        new_root_hash=to_base64(tree.root(new_size)),
        path=path,
    )


def require_prefix(ledger: Ledger, signed: str) -> int:
    """Refuses a checkpoint that this ledger does not begin with. Returns its size."""
    kept = read_checkpoint(signed)[1]
    if kept.size > ledger.size() or Tree(ledger).root(kept.size) != kept.root:
        raise RefusalError(
            Code.VERIFICATION_FAILED,
            f"The ledger does not begin with {kept.origin}'s checkpoint of {kept.size} events.",
        )
    return kept.size


def parse_proof(text: str, name: str) -> Consistency:
    try:
        return Consistency.model_validate_json(text)
    except ValidationError:
        detail = f"{name} is no consistency proof. Save what `onrecord prove --checkpoint` prints."
        raise RefusalError(Code.INVALID_REQUEST, detail) from None


def check_kept(kept: Kept, own: Checkpoint, keyring: Keyring, roots: Mapping[int, bytes]) -> None:
    """Raises unless each kept checkpoint is shown to be of the same history as `own`.

    `roots` are those that the file's own events give for smaller sizes.
    """
    roots = {**roots, 0: merkle.EMPTY_ROOT, own.size: own.root}
    for signed in kept.checkpoints:
        theirs = read_checkpoint(signed)[1]
        # A later checkpoint may be a later key's, and another origin's an earlier signer's.
        if theirs.origin == own.origin and theirs.size <= own.size:
            keyring.checkpoint(signed)
        if theirs.size in roots:
            if roots[theirs.size] != theirs.root:
                raise ArchiveError(_describe_fork(theirs, own))
        else:
            _follow_proof(kept.proofs, theirs, own)


def _follow_proof(proofs: Sequence[Consistency], theirs: Checkpoint, own: Checkpoint) -> None:
    old, new = sorted((theirs, own), key=lambda each: each.size)
    fitting = [each for each in proofs if (each.old_size, each.new_size) == (old.size, new.size)]
    if not fitting:
        raise RefusalError(
            Code.NOT_LINKED,
            f"Your checkpoint of {theirs.size} events and this file's of {own.size} cannot be "
            "linked without a consistency proof. Ask the operator for `onrecord prove --checkpoint "
            "YOURS --to THIS_FILE`, and give what it prints with --proof.",
        )
    try:
        path = [b64decode(each) for each in fitting[0].path]
        merkle.verify_consistency(old.size, new.size, path, old.root, new.root)
    except merkle.ProofError:
        raise ArchiveError(_describe_fork(theirs, own)) from None


def _describe_fork(theirs: Checkpoint, own: Checkpoint) -> str:
    why = (
        "You have been shown two histories. Keep both: their signatures are the evidence."
        if theirs.origin == own.origin
        else f"That is a checkpoint of {theirs.origin}, and this file is from {own.origin}."
    )
    return f"Its ledger does not agree with your checkpoint of {theirs.size} events. {why}"


def describe_kept(kept: Kept, own_size: int, is_attested: bool) -> Iterator[str]:
    if not kept.checkpoints and not is_attested:
        yield (
            "No checkpoint of yours was given, so a rewrite by someone who holds both the "
            "database and the signing key would not show. Give one with --checkpoint."
        )
    if (newest := max(kept.sizes, default=0)) > own_size:
        yield (
            f"This file ends at {own_size} events and your checkpoint at {newest}. "
            "It shows nothing of what happened in between."
        )
