"""Searches documents, now or as of an earlier ledger position."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Literal, get_args

from sqlalchemy import Select

from app.extraction.spec.extractor import NUMERIC_TYPES, FieldSpec
from app.state.as_of import parse_time
from app.state.catalog import definition_of
from app.state.index_query import Conditions, Window, next_candidates
from app.state.views import DocumentView, view_documents
from ledger.database.connections import read_transaction
from ledger.database.id_lists import is_id
from ledger.format.contents import Contents
from ledger.format.events import EXTRACTORS
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections import keys
from projections.folds.catalog import fold_extractors
from projections.folds.conclusion import Conclusion, Status
from projections.folds.document import Document, State, fold_document
from projections.rows import lookup_parts
from projections.runner import catch_up
from projections.search.ranges import FieldRange
from projections.search.searchable import Searchable
from projections.search.words import query_words

# One page of 100, and one more document to tell whether there is a next page.
BATCH = 101
StateFilter = Literal["active", "withdrawn", "erased", "any"]
RANGE_TYPES = {"number": NUMERIC_TYPES, "date": ("date", "datetime")}


@dataclass(frozen=True)
class Filter:
    reference: str | None = None
    status: Status | None = None
    extractor: str | None = None
    """A name, or NAME@VERSION for the conclusions that rest on that version."""
    since: str | None = None
    until: str | None = None
    values: Mapping[str, str] = field(default_factory=dict)
    state: StateFilter = "active"
    with_withdrawn: bool = True
    """False hides documents that are withdrawn now, even when searching an earlier position."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    text: str | None = None
    """Words that each start one in the text, the values, the file name or the reference."""
    ranges: tuple[FieldRange, ...] = ()

    @cached_property
    def words(self) -> tuple[str, ...]:
        return query_words(self.text or "")

    @property
    def matches_nothing(self) -> bool:
        """A text with no letter or digit must not select every document."""
        return self.text is not None and not self.words

    @property
    def value_keys(self) -> set[str]:
        return {keys.value_key(name, value) for name, value in self.values.items()}

    @property
    def label_keys(self) -> set[str]:
        """The keys of what was given on sending, which never changes."""
        found = {keys.metadata_key(name, value) for name, value in self.metadata.items()}
        return found if self.reference is None else {*found, keys.reference_key(self.reference)}

    def matches(self, conclusion: Conclusion) -> bool:
        now = conclusion.current
        names = (None, conclusion.extractor, now.extraction.extractor_version)
        return self.status in (None, now.status) and self.extractor in names

    def admits(self, document: Document) -> bool:
        """A parent, or a document of no kind, has no conclusion to match."""
        if conclusions := document.conclusions:
            return any(map(self.matches, conclusions))
        return self.extractor is None and self.status in (None, document.kind_status)


def parse_pairs(pairs: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise RefusalError(
                Code.INVALID_REQUEST, f"{pair!r} has no '='. Write it like total=33.90."
            )
        if found.setdefault(name.strip(), value) != value:
            raise RefusalError(Code.INVALID_REQUEST, f"{name!r} is given two values. Give it one.")
    return found


def search(
    ledger: Ledger, wanted: Filter, position: int, after: int = -1, *, expected: int = BATCH
) -> Iterator[Document]:
    """Yields the matching documents as they stood at `position`, in order of arrival.

    The tables only supply candidates, and each document's own events decide. The first batch is
    limited to the number of results that the caller has `expected` to take.
    """
    span = arrival_range(ledger, wanted, range(after + 1, position + 1))
    return _scan(ledger, wanted, position, span, expected, reverse=False)


def newest_first(
    ledger: Ledger, wanted: Filter, limit: int, before: int | None = None
) -> list[Document]:
    """Returns the latest matches as they stand now. `before` is an arrival position, for paging."""
    size = ledger.size()
    span = arrival_range(ledger, wanted, range(size if before is None else min(size, before)))
    return list(islice(_scan(ledger, wanted, size - 1, span, limit, reverse=True), limit))


def arrival_range(ledger: Ledger, wanted: Filter, span: range) -> range:
    """Narrows a range of positions to those between the filter's `since` and `until`.

    A search starts here, so this refuses a faulty filter before any result is streamed.
    """
    for each in wanted.ranges:
        require_rangeable(ledger, each)
    if wanted.matches_nothing:
        return range(0)
    start, stop = span.start, span.stop
    if wanted.since is not None:
        since = parse_time(wanted.since, end_of_day=False)
        start = max(start, ledger.position_at(since - since.resolution) + 1)
    if wanted.until is not None:
        stop = min(stop, ledger.position_at(parse_time(wanted.until, end_of_day=True)) + 1)
    return range(start, stop)


def searchable_fields(specs: Iterable[FieldSpec]) -> Iterator[tuple[str, str]]:
    """Yields the name by which a search knows each field or column, with its type."""
    for spec in specs:
        if spec.fields:
            yield from ((f"{spec.name}.{column.name}", column.type) for column in spec.fields)
        else:
            yield spec.name, spec.columns[0].type if spec.type == "list" else spec.type


def require_rangeable(ledger: Ledger, wanted: FieldRange) -> None:
    """Refuses a range that could match nothing, as `date=2030..2031` or a misspelt field."""
    contents, versions = Contents(ledger.parts), fold_extractors(ledger.about(EXTRACTORS)).values()
    specs = (spec for each in versions for spec in definition_of(each, contents).all_fields)
    types = RANGE_TYPES[wanted.kind]
    names = {name for name, type_ in searchable_fields(specs) if type_ in types}
    if wanted.field not in names:
        raise RefusalError(
            Code.UNKNOWN_FIELD,
            f"This is a range of {wanted.kind}s, and no field {wanted.field!r} holds those. "
            f"These do: {', '.join(sorted(names)) or 'none'}.",
        )


def _scan(
    ledger: Ledger, wanted: Filter, position: int, span: range, expected: int, *, reverse: bool
) -> Iterator[Document]:
    later = range(position + 1, catch_up(ledger) + 1)
    window = Window(span, min(expected, BATCH), newest_first=reverse)
    while window.positions:
        with read_transaction(ledger.database) as connection:
            ids, window = next_candidates(connection, *_conditions(wanted), window, later)
        envelopes = ledger.about_many(ids, through=position)
        documents = filter(None, map(fold_document, envelopes.values()))
        yield from select_matches(ledger, documents, wanted)
        window = replace(window, limit=BATCH)


def documents_among(ledger: Ledger, ids: Select[str], after: str = "") -> Iterator[Document]:
    """Yields the documents whose ids a query selects, in order of id."""
    column = ids.selected_columns[0]
    while True:
        with read_transaction(ledger.database) as connection:
            page = ids.where(column > after).distinct().order_by(column).limit(BATCH)
            found = list(connection.scalars(page))
        if not found:
            return
        envelopes = ledger.about_many(found)
        yield from filter(None, (fold_document(envelopes.get(id_, ())) for id_ in found))
        after = found[-1]


def view_matches(
    ledger: Ledger, documents: Iterable[Document], wanted: Filter
) -> Iterator[DocumentView]:
    """Yields a view of each document, with only the conclusions that match the filter."""
    documents = iter(documents)
    while batch := list(islice(documents, BATCH)):
        views = view_documents(ledger, batch, Contents(ledger.parts))
        for document, view in zip(batch, views, strict=True):
            names = {each.extractor for each in document.conclusions if wanted.matches(each)}
            admitted = tuple(each for each in view.conclusions if each.extractor in names)
            yield view.model_copy(update={"conclusions": admitted})


def _conditions(wanted: Filter) -> tuple[Conditions, Conditions]:
    """Returns the `current` and the `fixed` conditions for `next_candidates`."""
    visible = [each for each in get_args(State) if wanted.with_withdrawn or each != "withdrawn"]
    now = Conditions(
        [each for each in visible if wanted.state in ("any", each)],
        [*wanted.label_keys, *wanted.value_keys],
        wanted.status,
        # An invalid id matches nothing, and the database may reject it (a NUL, a lone surrogate).
        wanted.extractor and (wanted.extractor if is_id(wanted.extractor) else ""),
        wanted.words,
        wanted.ranges,
    )
    return now, Conditions(visible, [*wanted.label_keys])


def select_matches(ledger: Ledger, documents: Iterable[Document], wanted: Filter) -> list[Document]:
    """Decides every condition but the time of arrival, from the documents' own events."""
    found = [
        document
        for document in documents
        if wanted.state in ("any", document.state) and wanted.admits(document)
    ]
    needed = wanted.label_keys | wanted.value_keys
    if not (needed or wanted.ranges or wanted.text is not None):
        return found
    contents = Contents(ledger.parts)
    contents.preload(ref for document in found for ref in lookup_parts(document))
    contents.preload(document.reading for document in found if wanted.words)

    def is_match(document: Document) -> bool:
        own = Searchable(document, contents)
        return (
            (not needed or needed <= own.keys)
            and all(each.holds_any(own.points) for each in wanted.ranges)
            and (not wanted.words or own.has_words(wanted.words))
        )

    return [] if wanted.matches_nothing else list(filter(is_match, found))
