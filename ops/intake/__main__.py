"""Prints the tables of docs/intake.md."""

import argparse
import asyncio
from contextlib import closing
from pathlib import Path
from typing import Any

from inference.loading import EngineOptions, open_engine
from ops.accuracy.cache import CachingEngine


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m ops.intake", description=__doc__)
    parser.add_argument("what", choices=["kinds", "boundaries", "mailbox"])
    parser.add_argument("--data", type=Path, help="the folder of public test data")
    parser.add_argument("--each", type=int, default=15, help="test documents of each kind")
    parser.add_argument("--cache", type=Path, default=Path("build/intake"))
    given = parser.parse_args()
    if given.what != "mailbox" and not given.data:
        parser.error(f"{given.what} needs --data")
    if given.what == "kinds":
        from ops.intake.kinds import measure_kinds

        engine: Any = open_engine(EngineOptions())
        with closing(engine):
            cached = CachingEngine(engine, given.cache)
            rows = asyncio.run(measure_kinds(given.data, cached, given.each))
    elif given.what == "boundaries":
        from ops.intake.boundaries import measure_boundaries

        rows = measure_boundaries(given.data, slice(-given.each, None))
    else:
        from ops.intake.mailbox import measure_mailboxes

        rows = measure_mailboxes()
    print("\n".join(rows))


if __name__ == "__main__":
    main()
