"""Creating, configuring, closing, backing up and moving workspaces."""

import asyncio
import json
import tarfile

import pytest

from app.records.retention.runs import erase_daily
from app.settings import Settings
from app.workspaces.settings import INHERITED, OWN, workspace_settings
from tests.app.api.conftest import Client
from tests.app.records.retention.test_schedules import schedule, state, travel  # noqa: F401
from tests.app.webhooks.test_delivery import SECRET
from tests.app.workspaces.conftest import bearer, new_key
from tests.harness import TEXT, open_harness

embedded = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def error(firm, *arguments, status=2, **settings):
    return firm.command(*arguments, "--json", status=status, **settings).json["error"]["code"]


@pytest.mark.pooled
def test_a_workspace_is_scrubbed_closed_backed_up_and_moved(firm, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("app.cli.commands.operations.workspaces.NOTICE_SECONDS", 0)
    acme, backup = firm.create("acme-2"), tmp_path / "acme.tar"
    kept, key = acme.extract(), new_key(acme)
    acme.erase(acme.extract(TEXT * 2))
    acme.service.sign()
    firm.command("scrub", workspace="acme-2")
    firm.command("migrate")

    firm.command("workspaces", "close", "acme-2")
    listed = firm.command("workspaces", "list", "--json", workspace="acme-2").lines
    assert [(w["name"], bool(w["closed_at"])) for w in listed] == [
        ("default", False),
        ("acme-2", True),
    ]
    refusal = error(firm, "hold", kept, "--reason", "Late.", workspace="acme-2", status=1)
    assert refusal == "workspace_closed"
    written = firm.command("backup", "-o", backup, "--json", workspace="acme-2").json
    assert written["events"] == acme.ledger.size()

    assert error(firm, "restore", backup, workspace="acme-2", status=1) == "already_exists"
    firm.command("restore", backup, workspace="copy")
    assert firm.open("copy").values(kept) == acme.values(kept)
    assert firm.command("verify", "--json", workspace="copy").json["events"] >= written["events"]
    # As the only ledger of a server of its own, it keeps its keys.
    firm.command("restore", backup, home=tmp_path / "alone", database_url=None)
    with (
        open_harness(tmp_path / "alone", tiny) as alone,
        Client(alone, with_engine=False) as client,
    ):
        assert client.get(f"/v1/documents/{kept}", headers=bearer(key)).status_code == 200


@embedded
def test_a_backup_of_default_holds_nothing_of_the_others(firm, tmp_path):
    firm.command("workspaces", "create", "zanzibar")
    firm.command("workspaces", "set", "zanzibar", f"webhook_secret={SECRET}")
    firm.command("backup", "-o", tmp_path / "default.tar")
    with tarfile.open(tmp_path / "default.tar") as archive:
        data = archive.extractfile("ledger.db").read()
    assert b"zanzibar" not in data and SECRET.encode() not in data


@embedded
def test_a_restore_keeps_the_limits_and_leaves_a_day_to_place_holds(firm, tmp_path, travel):  # noqa: F811
    travel(-3)
    acme, backup = firm.add("acme"), tmp_path / "acme.tar"
    document = acme.send().document_id
    schedule(acme, erase=1)
    given = {"min_retention_days": "2", "webhook_secret": SECRET}
    firm.command("workspaces", "set", "acme", *map("=".join, given.items()))
    firm.command("backup", "-o", backup, workspace="acme")
    with tarfile.open(backup) as archive:
        assert json.load(archive.extractfile("settings.json")) == given

    travel(0)
    restored = firm.command("restore", backup, "--json", workspace="copy")
    assert "settings.json: webhook_secret." in restored.err and SECRET not in restored.out
    copy = firm.open("copy")
    own = copy.service.settings
    assert (own.min_retention_days, own.webhook_secret) == (2, None)
    for days, expected in ((0.9, "active"), (1.1, "erased")):
        travel(days)
        asyncio.run(erase_daily(copy.ledger, own.min_retention_days))
        assert state(copy, document) == expected


@embedded
def test_bad_names_and_settings_are_refused_and_change_nothing(firm):
    firm.command("workspaces", "create", "acme")
    for name in ("Acme", "../up", "a.b", "a b", "", "x" * 41, "acme\n"):
        assert error(firm, "workspaces", "create", name) == "invalid_request"
    for name in ("acme", "default"):
        assert error(firm, "workspaces", "create", name, status=1) == "already_exists"
    assert error(firm, "list", workspace="typo") == "unknown_workspace"
    assert error(firm, "workspaces", "close", "default") == "invalid_request"
    for change in ("model=other", "home=", "max_pending=0", "webhook_urls=ftp://x", "witnesses=x"):
        assert error(firm, "workspaces", "set", "acme", change) == "invalid_setting"

    firm.command("workspaces", "set", "acme", "ONRECORD_MAX_PENDING=5", "min_retention_days=9")
    changed = firm.command("workspaces", "set", "acme", "max_pending=", "--json").json
    assert changed["settings"] == {"min_retention_days": "9"}
    document = firm.open("acme").send().document_id
    erase = "erase", document, "--reason", "Asked.", "--yes"
    assert error(firm, *erase, workspace="acme", status=1) == "in_retention"


def test_limits_are_inherited_and_recipients_are_not(monkeypatch):
    assert Settings.model_fields.keys() >= OWN | INHERITED
    monkeypatch.setenv("ONRECORD_WEBHOOK_URLS", "https://erp.example/hook")
    monkeypatch.setenv("ONRECORD_OIDC_ROLES", "staff=admin")
    monkeypatch.setenv("ONRECORD_MAX_PENDING", "7")
    own = workspace_settings(Settings(), "acme", {})
    assert (own.webhook_urls, own.oidc_roles, own.max_pending) == ("", "", 7)
