"""Gathers the events of new documents, and of the parts that they split into, for one append."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from app.intake.boundaries import Boundaries, Boundary, can_split, find_boundaries, page_runs
from app.intake.unpack import MemberPath
from app.reading.pages import page_ranges, take_runs
from app.reading.read import cut_pages
from app.records.append import new_id
from app.records.documents.submission import Submission, arrival_events, relabel
from app.state.intake import Origin
from ledger.format import events as e
from ledger.format.contents import pack
from ledger.format.parts import Part
from onrecord.errors import RefusalError


@dataclass
class Batch:
    options: e.KindOptions
    periods: e.Periods | None
    password: str | None
    events: list[e.Event] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)

    def add_file(self, submission: Submission) -> str:
        """Adds a file and its text under a new id."""
        events, parts = arrival_events(id_ := new_id("doc"), submission, self.periods)
        self.events += events
        self.parts += parts
        return id_

    def add_member(self, parent_id: str, path: MemberPath, submission: Submission) -> str:
        id_ = self.add_file(submission)
        self.parts.append(origin := pack(id_, Origin(path=path)))
        self.events.append(e.DocumentFound(document_id=id_, parent_id=parent_id, origin=origin.ref))
        self.split_or_classify(id_, path, submission)
        return id_

    def split_or_classify(self, id_: str, path: MemberPath, submission: Submission) -> None:
        """Splits an added file by rule, and requests the kind of each document in it."""
        if not can_split(submission.reading):
            self.request_kind(id_)
            return
        boundaries = find_boundaries(submission.reading)
        starts = [each.page for each in boundaries if each.is_start]
        doubtful = [each.page for each in boundaries if each.is_doubtful]
        runs = page_runs(starts, len(submission.reading.page_starts)) if starts else []
        try:
            added = self.add_runs(id_, path, submission, runs, boundaries)
        except RefusalError:
            # The file is kept whole, and goes to a person for its doubtful pages.
            added, doubtful = [], sorted({*starts, *doubtful})
        self.parts.append(stored := pack(id_, Boundaries(boundaries=tuple(boundaries))))
        self.events.append(
            e.PagesSplit(
                document_id=id_,
                runs=tuple(added),
                decided_by="rule",
                doubtful_pages=tuple(doubtful),
                boundaries=stored.ref,
            )
        )
        if not added:
            self.request_kind(id_)

    def add_runs(
        self,
        parent_id: str,
        path: MemberPath,
        whole: Submission,
        runs: Sequence[tuple[int, int]],
        boundaries: Sequence[Boundary] = (),
    ) -> list[e.PageRun]:
        """Adds a document for each first and last page. Its text is taken, not read again."""
        files = cut_pages(whole.file, runs, self.password) if runs else []
        added = []
        readings = take_runs(whole.reading, runs)
        for (first, last), file, reading in zip(runs, files, readings, strict=True):
            name = PurePosixPath(whole.label.file_name or "")
            pages = page_ranges(range(first, last + 1))
            label = relabel(whole.label, file, f"{name.stem} ({pages}){name.suffix}".strip())
            id_ = self.add_file(Submission(file, label, reading))
            own = tuple(each for each in boundaries if first <= each.page <= last + 1)
            self.parts.append(origin := pack(id_, Origin(path=path, boundaries=own)))
            self.events.append(
                e.DocumentFound(
                    document_id=id_,
                    parent_id=parent_id,
                    origin=origin.ref,
                    pages=(first, last),
                    doubtful_pages=tuple(each.page for each in own if each.is_doubtful),
                )
            )
            self.request_kind(id_)
            added.append(e.PageRun(document_id=id_, first=first, last=last))
        return added

    def request_kind(self, id_: str) -> None:
        self.events.append(
            e.KindRequested(document_id=id_, classification_id=new_id("cls"), options=self.options)
        )
