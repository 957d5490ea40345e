import json
from dataclasses import dataclass

import pytest
import structlog

from app.cli.main import run


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def json(self):
        [only] = self.lines
        return only


@pytest.fixture
def onrecord(harness, tiny, tmp_path, monkeypatch, capsys):
    """Runs a command in this process, on the harness's ledger, from an empty folder."""
    monkeypatch.setenv("ONRECORD_HOME", str(harness.service.settings.home))
    monkeypatch.setenv("ONRECORD_MODEL", str(tiny))
    monkeypatch.setenv("ONRECORD_THREADS", "1")
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        result = Result(run([str(each) for each in arguments]), *capsys.readouterr())
        assert result.status == status, result
        return result

    yield command
    structlog.reset_defaults()
