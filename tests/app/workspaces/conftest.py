import contextlib

import pytest

from app.cli.main import run
from app.records.catalog.principals import create_key
from app.settings import Settings
from app.wiring import Service, open_service
from app.workspaces.ledgers import open_selected
from tests.app.cli.conftest import Result
from tests.harness import Harness

FROM_FIRM = ("home", "model", "database_url", "threads")


class Firm:
    """A deployment. Each harness has connections of its own, as another process would."""

    def __init__(self, stack, home, model, database_url, capsys):
        self._stack, self._capsys = stack, capsys
        self.settings = Settings(home=home, model=str(model), database_url=database_url, threads=1)
        self.default = Harness(stack.enter_context(open_service(self.settings)))

    def add(self, name):
        self.command("workspaces", "create", name)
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
            result = Result(run([str(each) for each in arguments]), *self._capsys.readouterr())
        assert status in (None, result.status), result
        return result


@pytest.fixture
def firm(tmp_path, tiny, database_url, capsys):
    with contextlib.ExitStack() as stack:
        yield Firm(stack, tmp_path / "home", tiny, database_url, capsys)


def new_key(harness, role="admin"):
    return create_key(harness.ledger, role, None, actor=harness.actor).key


def bearer(key):
    return {"Authorization": f"Bearer {key}"}
