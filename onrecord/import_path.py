"""Locates the service's packages: `app`, `inference`, `ledger`, `migrations` and `projections`.

Other projects use those names too, so the wheel installs them in `onrecord/_service`, which only
the launcher and its child processes have on their path. In a checkout they lie beside `onrecord`.
"""

import os
import sys
from pathlib import Path

_PACKAGE = Path(__file__).absolute().parent
_INSTALLED = _PACKAGE / "_service"

SERVICE_ROOT = _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent


def child_command(module: str, *arguments: str) -> list[str]:
    """The command that runs one of the service's modules. Run it with `child_environment()`."""
    return [sys.executable, "-P", "-m", module, *arguments]


def child_environment() -> dict[str, str]:
    """This process's environment and import path, service first, without the working directory."""
    inherited = [
        folder
        for folder in map(Path, sys.path)
        if folder.is_absolute() and folder.exists() and not folder.samefile(os.curdir)
    ]
    folders = dict.fromkeys([SERVICE_ROOT, *inherited, _PACKAGE.parent])
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
