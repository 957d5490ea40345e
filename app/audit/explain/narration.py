"""Tells events and changes of value in plain words, for readers who do not know the ledger."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from app.extraction.spec.paths import split_path
from app.state.changes import FieldChange, display_field
from ledger.format.events import Event
from ledger.format.fields import Field

# Filled from the event's data. A type that is not here is told by the words of its name.
SENTENCES = {
    "DocumentReceived": "Sent the file",
    "DocumentRead": "Its text was read, by {reader}",
    "DocumentFound": "It was found in {parent_id}",
    "MembersFound": "It was unpacked, leaving out {num_left_out} of its files",
    "PagesSplit": "Where its pages split was decided, by a {decided_by}",
    "KindRequested": "Asked what kind of document it is",
    "KindAnswered": "The model answered what kind it is",
    "KindDecided": "Its kind was decided: {extractor}",
    "ExtractionRequested": "Asked for its fields, by version {extractor_version} of {extractor}",
    "ExtractionInterrupted": "An attempt to extract them was lost",
    "ModelAnswered": "The model answered",
    "AnswerReported": "Reported an answer that {model} is said to have given elsewhere",
    "HeadAnswered": "A head, fitted on the model, answered for {fields}",
    "SecondModelAnswered": "The second model answered for the fields in doubt",
    "ExtractionConcluded": "The values were concluded",
    "ExtractionFailed": "The extraction failed: {code}",
    "ExtractionReparsed": "The stored answer was parsed again",
    "ExtractionPromoted": "Made another extraction the current one",
    "FieldsCorrected": "Corrected {fields}",
    "ConclusionApproved": "Approved the values",
    "ApprovalRevoked": "Took back the approval",
    "DecisionRecorded": "Acted on the values",
    "DocumentWithdrawn": "Withdrew the document",
    "DocumentReinstated": "Reinstated the document",
    "HoldPlaced": "Placed a legal hold",
    "HoldReleased": "Released a legal hold",
    "DocumentErased": "Erased the document",
    "UploadRefused": "Sent a file that was refused: {code}",
    "ExtractorRegistered": "Registered version {version} of the extractor {name}",
    "ExtractorRetired": "Retired version {version} of the extractor {name}",
    "ExtractorPromoted": "Put version {version} of the extractor {name} to use",
    "PrincipalAdded": "Gave the role {role} to {principal_id}",
    "PersonAdmitted": "Admitted {principal_id}, with the roles {roles}",
    "ControlsSet": "Set the controls of the extractor {name}",
    "PrincipalRevoked": "Revoked {principal_id}",
    "SigningKeyRotated": "Handed over to a new signing key",
    "SignerStarted": "Started a new signer, with no handover from the last",
    "ClockReset": "Set the ledger's time back",
}


def narrate(event: Event) -> str:
    name = type(event).__name__
    if name not in SENTENCES:
        return split_words(name)
    data = {key: _plain(key, value) for key, value in vars(event).items()}
    return SENTENCES[name].format_map(data)


def split_words(type_name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type_name).capitalize()


def _plain(key: str, value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(str, value))
    return "none" if value is None else str(value).replace("_", " " if key == "code" else "_")


def field_label(path: str) -> str:
    """Counts a list's rows from 1, as a reader does."""
    name, item, column = split_path(path)
    return name if item is None else f"{name}, row {int(item) + 1}{f', {column}' if column else ''}"


def describe_change(change: FieldChange) -> Iterator[str]:
    """One line for a value, or for a list one line for each row that differs, counted from 1."""
    before, after = _rows(change.before), _rows(change.after)
    if not (before or after):
        yield f"{change.field}: {display_field(change.before)} → {display_field(change.after)}"
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if kind == "equal":
            continue
        paired = min(old_end - old_start, new_end - new_start)
        for old, new in zip(range(old_start, old_end), range(new_start, new_end), strict=False):
            yield f"{change.field}, row {new + 1}: {_describe_cells(before[old], after[new])}"
        for old in range(old_start + paired, old_end):
            yield f"{change.field}, row {old + 1} removed: {_describe_row(before[old])}"
        for new in range(new_start + paired, new_end):
            yield f"{change.field}, row {new + 1} added: {_describe_row(after[new])}"


# Each cell's column and its value as it is displayed. A plain item is a cell with no column.
Row = tuple[tuple[str, str], ...]


def _rows(field: Field | None) -> list[Row]:
    items: Sequence[Field | dict[str, Field]] = []
    if field and isinstance(field.value, list):
        items = field.value
    rows = ({"": item} if isinstance(item, Field) else item for item in items)
    return [tuple((name, display_field(cell)) for name, cell in row.items()) for row in rows]


def _describe_row(row: Row) -> str:
    return "; ".join(f"{column} {value}".strip() for column, value in row)


def _describe_cells(before: Row, after: Row) -> str:
    old, new = dict(before), dict(after)
    return "; ".join(
        f"{column} {old.get(column, 'nothing')} → {new.get(column, 'nothing')}".strip()
        for column in old | new
        if old.get(column) != new.get(column)
    )
