"""Events of intake: finding the documents in a file, and deciding the kind of each."""

from typing import Literal

from ledger.format.events.base import event_type
from ledger.format.events.documents import DocumentEvent
from ledger.format.events.extractions import ModelAnswered, RequestPriority
from ledger.format.fields import Decider
from ledger.format.parts import PartRef
from ledger.format.value import Value


class KindOptions(Value):
    """The kinds that a document may be of, and how it is then to be extracted."""

    extractors: tuple[str, ...]
    """Each as NAME@VERSION."""
    locale: str | None = None
    priority: RequestPriority = "normal"


@event_type
class MembersFound(DocumentEvent):
    """The next members of an archive, a mailbox or a message. A large one takes several events."""

    children: tuple[str, ...]
    left_out: PartRef
    """The members that became no document, each with its reason."""
    num_left_out: int
    is_last: bool


class PageRun(Value):
    document_id: str
    first: int
    last: int


@event_type
class PagesSplit(DocumentEvent):
    """Where a PDF or a scan splits. It replaces any earlier split."""

    runs: tuple[PageRun, ...]
    """Empty if the file is one document."""
    decided_by: Literal["rule", "person"]
    doubtful_pages: tuple[int, ...] = ()
    """The pages that may or may not start a document."""
    boundaries: PartRef | None = None
    reason: PartRef | None = None


@event_type
class DocumentFound(DocumentEvent):
    """The document came out of another one, its parent."""

    parent_id: str
    origin: PartRef
    """Its path in the parent, or the boundaries of its pages."""
    pages: tuple[int, int] | None = None
    doubtful_pages: tuple[int, ...] = ()
    """Those of the parent's that are among its own, or follow its last."""


@event_type
class KindRequested(DocumentEvent):
    classification_id: str
    options: KindOptions

    @property
    def stream(self) -> str:
        return self.classification_id


@event_type
class KindAnswered(ModelAnswered):
    """A call about a document's kind. `extraction_id` is the id of the classification."""

    examples: PartRef | None = None
    """Set if a head answered: the reviewed documents that it was fitted to."""


@event_type
class KindDecided(DocumentEvent):
    extractor: str | None
    """None if no kind fits, and the document waits for a person."""
    decided_by: Decider
    is_doubtful: bool = False
    reason: PartRef
