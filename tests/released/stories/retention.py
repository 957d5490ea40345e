"""A schedule that is set and removed, and a run that finds nothing due."""

from tests.released.steps import onrecord, register


def story():
    register("name: memo\nfields:\n  subject: {type: text}\n")
    periods = ("--keep-days", 30, "--erase-after-days", 90)
    onrecord("retention", "set", "memo", *periods, "--reason", "The records policy.")
    onrecord("retention", "run", "--yes", "--trust-clock")
    onrecord("retention", "remove", "memo", "--reason", "Memos are no longer sent.")
