import contextlib
import functools
import shutil
from pathlib import Path

import pytest
import typer.main

from app.cli.main import run
from app.records.catalog.principals import create_key
from app.settings import Settings
from app.wiring import Service, open_service
from app.workspaces import directory
from app.workspaces.ledgers import open_selected
from app.workspaces.settings import workspace_settings
from ledger.database.connections import SQLITE_PREFIX
from tests.app.cli.conftest import Result
from tests.harness import Harness

FROM_FIRM = ("home", "model", "database_url", "threads")
# Building the parser takes longer than most commands do.
parser_of = functools.cache(typer.main.get_command)


class Firm:
    """A deployment. Each harness has connections of its own, as another process would."""

    def __init__(self, stack, home, model, database_url, empty_ledger, capsys):
        self._stack, self._empty_ledger, self._capsys = stack, empty_ledger, capsys
        self.settings = Settings(home=home, model=str(model), database_url=database_url, threads=1)
        self.default = Harness(stack.enter_context(open_service(self.settings)))

    def create(self, name):
        self.command("workspaces", "create", name)
        return self.open(name)

    def add(self, name):
        """Like `create`, but on SQLite it copies a migrated file, which is quicker."""
        url = workspace_settings(self.settings, name, {}).url
        if not url.startswith(SQLITE_PREFIX):
            return self.create(name)
        (file := Path(url.removeprefix(SQLITE_PREFIX))).parent.mkdir(parents=True)
        shutil.copy(self._empty_ledger, file)
        directory.add(self.default.ledger, name)
        return self.open(name)

    def open(self, name):
        opened = self._stack.enter_context(open_selected(self.settings.in_workspace(name)))
        return Harness(Service(*opened, self.default.service))

    def command(self, *arguments, status=0, **settings):
        settings = {name: getattr(self.settings, name) for name in FROM_FIRM} | settings
        self._capsys.readouterr()
        with pytest.MonkeyPatch.context() as patch:
            for name, value in settings.items():
                patch.setenv(f"ONRECORD_{name.upper()}", str(value or ""))
            patch.setattr("app.cli.main.configure_logs", lambda _: None)
            patch.setattr("typer.main.get_command", parser_of)
            result = Result(run([str(each) for each in arguments]), *self._capsys.readouterr())
        assert status in (None, result.status), result
        return result


@pytest.fixture
def firm(tmp_path, tiny, database_url, sqlite_template, capsys):
    with contextlib.ExitStack() as stack:
        yield Firm(stack, tmp_path / "home", tiny, database_url, sqlite_template, capsys)


def new_key(harness, role="admin"):
    return create_key(harness.ledger, role, None, actor=harness.actor).key


def bearer(key):
    return {"Authorization": f"Bearer {key}"}
