"""Prints the tables of docs/intake.md."""

import asyncio

from ops.accuracy.cache import argument_parser, open_cached
from ops.intake.boundaries import measure_boundaries
from ops.intake.kinds import measure_kinds
from ops.intake.mailbox import measure_mailboxes


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("table", choices=["kinds", "boundaries", "mailbox"])
    parser.add_argument("--first", type=int, default=30, help="the line of each set to start at")
    parser.add_argument("--each", type=int, default=12, help="test documents of each kind")
    given = parser.parse_args()
    lines = slice(given.first, given.first + given.each)
    if given.table == "kinds":
        with open_cached(given) as engine:
            rows = asyncio.run(measure_kinds(given.data, engine, lines))
    elif given.table == "boundaries":
        rows = measure_boundaries(given.data, lines)
    else:
        rows = measure_mailboxes()
    print("\n".join(rows))


if __name__ == "__main__":
    main()
