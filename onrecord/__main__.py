"""The launcher: the `onrecord` command, and `python -m onrecord`."""

import sys
from importlib import import_module

from onrecord.import_path import SERVICE_ROOT


def main() -> None:
    # First, because the user's project may have an `app` or `migrations` of its own. Alembic
    # and `multiprocessing`, which starts vLLM's workers, find the packages by this path too.
    sys.path.insert(0, str(SERVICE_ROOT))
    import_module("app.__main__").main()


if __name__ == "__main__":
    main()
