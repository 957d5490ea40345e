"""Stores what arrives, and each document found in it. Nothing here loads a model."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from app.intake.unpack import LeftOut, Member, list_members, refused, unpack
from app.reading.read import read
from app.records.append import retrying
from app.records.documents.submission import Submission, named_refusals, relabel
from app.records.idempotency import Idempotency, require_same
from app.records.intake.batch import Batch
from app.state.intake import LeftOutMembers
from app.state.record import load_document, require_active
from ledger.format.contents import Contents, DocumentLabel, pack
from ledger.format.events import KindOptions, MembersFound, Periods
from ledger.store.ledger import Ledger
from onrecord.errors import RefusalError

# Members are appended in batches of this size, which bounds the memory that a mailbox takes.
BATCH_MEMBERS = 100
BATCH_BYTES = 8 * 2**20


@retrying
def receive(
    ledger: Ledger,
    file: bytes,
    label: DocumentLabel,
    options: KindOptions,
    *,
    actor: str,
    password: str | None = None,
    charset: str | None = None,
    idempotency_key: str | None = None,
    periods: Periods | None = None,
) -> str:
    """Returns the id of the file itself. Every document in it then has its kind requested.

    A repeat with the same key stores nothing twice, and finishes an interrupted unpacking.
    """
    new_batch = partial(Batch, options, periods, password)
    idempotency = Idempotency(actor, "ingest", idempotency_key)
    if earlier := idempotency.lookup(ledger):
        document = load_document(ledger, id_ := earlier.document_id)
        require_active(document)
        require_same(earlier.created_id == id_)
        stored = Contents(ledger.parts).require(document.received.event.label, DocumentLabel)
        require_same(dict(stored, file_name=None) == dict(label, file_name=None))
        is_container = bool(document.intake.members)
    else:
        batch = new_batch()
        with named_refusals(label):
            listing = list_members(file)
            reading = listing or read(file, password=password, charset=charset)
        id_ = batch.add_file(submission := Submission(file, label, reading))
        if is_container := listing is not None:
            _close(batch, id_, [], [], is_last=False)
        else:
            batch.split_or_classify(id_, (), submission)
        also = partial(idempotency.store, document_id=id_, created_id=id_)
        ledger.append(batch.events, actor=actor, parts=batch.parts, also=also)
    if is_container:
        _store_members(ledger, id_, file, label, new_batch, actor)
    return id_


@retrying
def _store_members(
    ledger: Ledger,
    parent_id: str,
    file: bytes,
    label: DocumentLabel,
    new_batch: Callable[[], Batch],
    actor: str,
) -> None:
    """Goes on from the last batch on record."""
    parent = load_document(ledger, parent_id)
    require_active(parent)
    done, unchanged = [each.event for each in parent.intake.members], parent.expected_version
    members = islice(unpack(file), sum(len(x.children) + x.num_left_out for x in done), None)
    is_last = done[-1].is_last
    while not is_last:
        batch, children, left_out = new_batch(), list[str](), list[LeftOut]()
        for member in members:
            added = _add(batch, parent_id, label, member) if isinstance(member, Member) else member
            children.append(added) if isinstance(added, str) else left_out.append(added)
            size = sum(len(part.content) for part in batch.parts)
            if len(children) + len(left_out) >= BATCH_MEMBERS or size >= BATCH_BYTES:
                break
        else:
            is_last = True
        _close(batch, parent_id, children, left_out, is_last=is_last)
        appended = ledger.append(batch.events, actor=actor, parts=batch.parts, unchanged=unchanged)
        unchanged = {parent_id: appended[-1].position}


def _add(batch: Batch, parent_id: str, label: DocumentLabel, member: Member) -> str | LeftOut:
    try:
        reading = read(member.data, password=batch.password, charset=member.charset)
    except RefusalError as error:
        return refused(member.path, error)
    own = relabel(label, member.data, member.path[-1].rpartition("/")[2])
    return batch.add_member(parent_id, member.path, Submission(member.data, own, reading))


def _close(
    batch: Batch, parent_id: str, children: list[str], left_out: list[LeftOut], *, is_last: bool
) -> None:
    batch.parts.append(stored := pack(parent_id, LeftOutMembers(members=tuple(left_out))))
    batch.events.append(
        MembersFound(
            document_id=parent_id,
            children=tuple(children),
            left_out=stored.ref,
            num_left_out=len(left_out),
            is_last=is_last,
        )
    )
