"""What an auditor asks of a pack, and the statement that signs for it."""

from pydantic import ConfigDict, Field

from app.audit.verify.archive import SignedStatement
from app.state.as_of import parse_time
from ledger.format.envelope import TIME_PATTERN, timestamp
from ledger.format.value import Value
from onrecord.errors import Code, RefusalError

HEADER = "onrecord pack v1"
PERIOD = "period.jsonl"
FINDINGS = "findings.jsonl"
# Each comes with its file, and verifying renders a page for it.
MAX_SAMPLE = 2000
MAX_SEED_LENGTH = 1000


class Terms(Value):
    """With the ledger's events, these decide every table of a pack."""

    # Times are compared as text. Another spelling could print the same, and leave out a day.
    since: str = Field(pattern=TIME_PATTERN)
    until: str | None = Field(pattern=TIME_PATTERN)
    """Both inclusive, and written as an envelope's time. None runs to the pack's checkpoint."""
    sample: int = Field(ge=0, le=MAX_SAMPLE)
    seed: str
    by_amount: str | None
    """The money field by whose units the sample is drawn. None draws documents at random."""
    schedule: bool

    def covers(self, time: str) -> bool:
        return self.since <= time <= (self.until or time)


class Statement(SignedStatement):
    terms: Terms
    first_position: int
    frontier: tuple[str, ...]
    """The roots of the perfect subtrees that hold the events before `first_position`, in base64."""
    renderer: str
    """Identifies the code that wrote the pages."""


class PackRequest(Value):
    model_config = ConfigDict(extra="forbid", defer_build=False)  # It is also a request's body.

    since: str
    """The period's first day or time. A time with no offset is in UTC."""
    until: str | None = None
    """Its last day or time; by default, now."""
    sample: int = Field(ge=0, le=MAX_SAMPLE)
    """How many documents to draw, or with `by_amount` how many units in each currency."""
    seed: str
    """Any text of the auditor's choosing. It decides the draw."""
    by_amount: str | None = None
    """A money field, to draw by monetary unit and not at random."""
    schedule: bool = True
    """Whether to give control totals. This discloses the findings of every document."""
    with_precedents: bool | None = None
    """Whether to include what the sample's prompts quote from other documents, which replay needs.
    By default they are included unless the schedule is left out."""
    checkpoints: tuple[str, ...] = ()
    """Those that the auditor kept. The pack holds every event since the earliest."""

    @property
    def includes_precedents(self) -> bool:
        return self.schedule if self.with_precedents is None else self.with_precedents

    def terms(self) -> Terms:
        since = timestamp(parse_time(self.since, end_of_day=False))
        until = None if self.until is None else timestamp(parse_time(self.until, end_of_day=True))
        if until and until < since:
            problem = f"The period ends at {until}, before it starts at {since}."
        elif not (
            self.seed.strip() and self.seed.isprintable() and len(self.seed) <= MAX_SEED_LENGTH
        ):
            problem = f"The seed must be one line of 1 to {MAX_SEED_LENGTH:,} printable characters."
        elif self.by_amount is not None and not self.by_amount.isprintable():
            problem = "The field to draw by must be given by its name."
        elif self.by_amount is not None and not self.schedule:
            problem = "A sample by amount cannot be checked without the schedule of values."
        else:
            same = {
                name: getattr(self, name) for name in ("sample", "seed", "by_amount", "schedule")
            }
            return Terms(since=since, until=until, **same)
        raise RefusalError(Code.INVALID_REQUEST, problem)
