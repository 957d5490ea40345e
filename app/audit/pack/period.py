"""Indexes an unbroken run of envelopes, to tell which documents and events belong to a period."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import IO, NamedTuple

from pydantic_core import from_json

from app.audit.pack.terms import Terms
from app.audit.verify.archive import ArchiveError
from app.state.record import CATALOGS
from ledger.format.envelope import NO_PREVIOUS, Envelope
from ledger.format.events import SIGNERS, ClockReset, DocumentErased, DocumentReceived, HeadErased
from onrecord.proofs.merkle import Frontier, leaf_hash
from projections.folds.document import Document, fold_document

# Every other type is an exception, so that a type which is added later cannot go unlisted.
# Like all that decides a table, this set is part of the format.
ROUTINE = frozenset(
    """
    DocumentReceived DocumentRead DocumentFound MembersFound PagesSplit KindRequested KindAnswered
    KindDecided ExtractionRequested ExtractionInterrupted ModelAnswered HeadAnswered
    SecondModelAnswered AnswerReported ExtractionConcluded ExtractionFailed ConclusionApproved
    DecisionRecorded EngineRegistered EngineProbed HeadFitted HeadRetired ThresholdsCalibrated
    ReadsSealed RetentionRunStarted
    """.split()  # noqa: SIM905
)
CATALOG_SUBJECTS = (*CATALOGS, SIGNERS)


class ExceptionalEvent(NamedTuple):
    envelope: Envelope
    in_period: bool
    """False for what happened afterwards to one of the period's documents."""


def is_routine(envelope: Envelope) -> bool:
    data = vars(envelope.event)
    by_hand_or_refused = data.get("decided_by") == "person" or data.get("num_left_out")
    return envelope.type in ROUTINE and not by_hand_or_refused


class Period:
    """Keeps the envelopes in a file and only their offsets in memory."""

    def __init__(
        self, terms: Terms, frontier: Frontier, spool: IO[bytes], watched: Collection[int] = ()
    ) -> None:
        """`frontier` is the tree before the first envelope. `watched` sizes keep their roots."""
        self.terms = terms
        self.first = frontier.size
        self.frontier = frontier
        self.roots = {self.first: frontier.root()}
        self.catalog: list[Envelope] = []
        self.erased: set[str] = set()
        # Time never goes back but at a `ClockReset`, which disowns the later times before it.
        # So the period starts after the last earlier time, and stops after the last one within it.
        self.start = self.stop = self.first
        self._spool, self._watched = spool, watched
        self._offsets = array("Q", [0])
        self._last = (NO_PREVIOUS if self.first == 0 else None, "")
        self._documents: dict[str, array[int]] = {}
        self._exceptions = array("Q")
        self._stamped_within: set[int] = set()

    @property
    def size(self) -> int:
        return self.frontier.size

    @property
    def is_closed(self) -> bool:
        """Whether an event shows that the period was over."""
        return self.stop < self.size

    def add(self, envelope: Envelope) -> None:
        position, time = self.size, envelope.time
        self._check(envelope)
        self._offsets.append(self._offsets[-1] + self._spool.write(envelope.raw + b"\n"))
        self.frontier.add(leaf := leaf_hash(envelope.raw))
        self._last = leaf.hex(), time
        if self.size in self._watched:
            self.roots[self.size] = self.frontier.root()
        if time < self.terms.since:
            self.start = position + 1
        if time <= (self.terms.until or time):
            self.stop = position + 1

        if is_arrival := isinstance(envelope.event, DocumentReceived):
            self._documents.setdefault(envelope.subject, array("Q"))
        if envelope.subject in self._documents:
            self._documents[envelope.subject].append(position)
        if envelope.subject in CATALOG_SUBJECTS:
            self.catalog.append(envelope)
        if isinstance(envelope.event, DocumentErased | HeadErased):
            self.erased.add(envelope.subject)
        if is_exception := not is_routine(envelope):
            self._exceptions.append(position)
        # These count whatever a reset says later, or resetting the clock would empty a period.
        stamps = time, envelope.clock or time
        if (is_arrival or is_exception) and any(map(self.terms.covers, stamps)):
            self._stamped_within.add(position)

    def _check(self, envelope: Envelope) -> None:
        position, (previous, time) = self.size, self._last
        if envelope.position != position:
            raise ArchiveError(f"Event {position} is missing.")
        if previous not in (None, envelope.previous):
            raise ArchiveError(f"Event {position} does not follow from the one before.")
        if envelope.time < time and not isinstance(envelope.event, ClockReset):
            raise ArchiveError(f"Event {position} is dated before the one before it.")
        if position == self.first > 0 and envelope.time >= self.terms.since:
            raise ArchiveError("It starts inside the period, so documents may be left out.")

    def documents(self) -> Iterator[Document]:
        """The population, in order of arrival, each as it stands at the last envelope."""
        return (self.document(id_) for id_ in self._documents if self._is_member(id_))

    def document(self, document_id: str) -> Document:
        if document := fold_document([self._envelope(at) for at in self._documents[document_id]]):
            return document
        raise ArchiveError(f"The first events of {document_id} are not a document's.")

    def exceptions(self) -> Iterator[ExceptionalEvent]:
        for position in self._exceptions:
            envelope, in_period = self._envelope(position), self._includes(position)
            if in_period or self._is_member(envelope.subject):
                yield ExceptionalEvent(envelope, in_period)

    def times(self) -> Iterator[tuple[int, str]]:
        return ((at, from_json(self._raw(at))["time"]) for at in range(self.first, self.size))

    def num_changed_since(self, size: int) -> int:
        """How many of the population have an event beyond a checkpoint of this size."""
        return sum(at[-1] >= size and self._is_member(id_) for id_, at in self._documents.items())

    def catalogs(self, earlier: Iterable[Envelope]) -> dict[str, list[Envelope]]:
        by_subject = defaultdict(list)
        for envelope in (*earlier, *self.catalog):
            by_subject[envelope.subject].append(envelope)
        return by_subject

    def _includes(self, position: int) -> bool:
        return self.start <= position < self.stop or position in self._stamped_within

    def _is_member(self, subject: str) -> bool:
        return subject in self._documents and self._includes(self._documents[subject][0])

    def _envelope(self, position: int) -> Envelope:
        return Envelope.from_bytes(self._raw(position))

    def _raw(self, position: int) -> bytes:
        start, end = self._offsets[position - self.first : position - self.first + 2]
        self._spool.seek(start)
        return self._spool.read(end - start - 1)
