"""Read models of intake: a document's origin, its relatives, and what was left out."""

from collections.abc import Iterator

from sqlalchemy import Connection, func, select

from app.intake.boundaries import Boundary
from app.intake.unpack import LeftOut, MemberPath
from app.state.record import load_document
from app.state.views import DocumentView, view_document, view_documents
from ledger.database.connections import read_transaction
from ledger.format.contents import Contents
from ledger.format.parts import PartRef
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from projections.folds.document import Document
from projections.folds.intake import NO_EXTRACTOR
from projections.runner import catch_up
from projections.tables import conclusions

_IS_UNCLASSIFIED = conclusions.c.extractor == NO_EXTRACTOR, conclusions.c.status == "pending"


class Origin(Value):
    path: MemberPath
    """The names that lead to it in the file that arrived."""
    boundaries: tuple[Boundary, ...] = ()
    """Why it starts and ends where it does, if rules split it off."""


class LeftOutMembers(Value):
    members: tuple[LeftOut, ...]


class KindExample(Value):
    document_id: str
    extractor: str
    reading: PartRef


class KindExamples(Value):
    examples: tuple[KindExample, ...]


def unclassified(ledger: Ledger, limit: int) -> list[str]:
    """The oldest documents whose kind the model has yet to say."""
    catch_up(ledger)
    query = select(conclusions.c.document_id).where(*_IS_UNCLASSIFIED)
    with read_transaction(ledger.database) as connection:
        return list(connection.scalars(query.order_by(conclusions.c.position).limit(limit)))


def count_unclassified(connection: Connection) -> int:
    """The tables may lag by a few seconds."""
    return connection.execute(select(func.count()).where(*_IS_UNCLASSIFIED)).scalar_one()


def left_out_of(document: Document, contents: Contents) -> list[LeftOut]:
    refs = (batch.event.left_out for batch in document.intake.members)
    stored = filter(None, (contents.get(ref, LeftOutMembers) for ref in refs))
    return [member for batch in stored for member in batch.members]


def examples_used(document: Document, contents: Contents) -> list[KindExample]:
    """The reviewed documents that a head compared this one with."""
    classification = document.intake.classification
    refs = (call.event.examples for call in (classification.calls if classification else ()))
    stored = filter(None, (contents.get(ref, KindExamples) for ref in refs))
    return [example for each in stored for example in each.examples]


def found_in(ledger: Ledger, document: Document) -> Iterator[Document]:
    """The documents in a file, at any depth and in order. A plain file is its only document."""
    if not document.intake.is_parent:
        yield document
    for child in document.intake.children:
        yield from found_in(ledger, load_document(ledger, child))


def descendants(ledger: Ledger, document: Document) -> Iterator[Document]:
    """Everything that ever came out of a document, the parts of earlier splits included."""
    former = (run.document_id for run in document.intake.former_runs)
    for id_ in (*document.intake.children, *former):
        yield (child := load_document(ledger, id_))
        yield from descendants(ledger, child)


def ancestors(ledger: Ledger, document: Document) -> Iterator[Document]:
    while parent_id := document.intake.parent_id:
        yield (document := load_document(ledger, parent_id))


def holders_of(ledger: Ledger, document: Document) -> Iterator[Document]:
    """The others that hold its content: its ancestors, and replaced parts with any of its pages."""
    found = document.intake.found
    pages = found.event.pages if found else None
    for parent in ancestors(ledger, document):
        yield parent
        for run in parent.intake.former_runs:
            if pages and run.first <= pages[1] and pages[0] <= run.last:
                yield (former := load_document(ledger, run.document_id))
                yield from descendants(ledger, former)
        pages = parent.intake.found.event.pages if parent.intake.found else None


def erased_with(ledger: Ledger, document: Document) -> list[Document]:
    """The other documents that erasing this one would erase."""
    others = {x.id: x for x in (*holders_of(ledger, document), *descendants(ledger, document))}
    return [x for x in others.values() if x.state != "erased" and x.id != document.id]


def view_with_found(ledger: Ledger, document: Document) -> DocumentView:
    """A document's view and, if it is a parent, those of the active documents in it."""
    contents = Contents(ledger.parts)
    view = view_document(ledger, document, contents)
    if not document.intake.is_parent:
        return view
    found = [each for each in found_in(ledger, document) if each.state == "active"]
    views, left_out = view_documents(ledger, found, contents), left_out_of(document, contents)
    return view.model_copy(update={"found": tuple(views), "left_out": tuple(left_out)})
