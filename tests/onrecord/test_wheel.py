"""The built wheel, run from a project that has packages of the same names as the service's."""

import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder

from onrecord.proofs import merkle
from onrecord.proofs.notes import Checkpoint, Note, Receipt, SigningKey
from onrecord.proofs.trust import sign_handover

ROOT = Path(__file__).parents[2]
SERVICE = ("app", "inference", "ledger", "migrations", "projections")

CHILDREN = """
import importlib.util, multiprocessing, subprocess, sys
from onrecord.__main__ import main
from onrecord.import_path import child_command, child_environment

sys.argv[1:] = ["--version"]
try:
    main()
except SystemExit:
    pass
with multiprocessing.get_context("spawn").Pool(1) as pool:  # As vLLM starts its workers.
    print(pool.apply(importlib.util.find_spec, ["inference"]).origin, flush=True)
subprocess.run(child_command("site"), env=child_environment(), check=True)
"""

RELEASED_EXAMPLE = """
import sys, types
from ledger.trust import trusted_keys

verifier_key, new_key, handover, receipt = sys.argv[1:]
rotations = [types.SimpleNamespace(old_key=verifier_key, new_key=new_key, handover=handover)]

keyring = trusted_keys(verifier_key, rotations)
checkpoint = keyring.receipt(receipt, b"envelope")

assert keyring.checkpoint(receipt.split("\\n\\n", 1)[1]) == checkpoint
assert keyring.current.to_text() == new_key
assert {key.to_text(): size for key, size in keyring.retired.items()} == {verifier_key: 0}
print(checkpoint.origin, checkpoint.size, checkpoint.root.hex())
try:
    keyring.receipt(receipt, b"another envelope")
except Exception as error:
    print(error.code)
"""


def build(folder, version):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=[version])
    return ZipFile(wheel)


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with build(folder, "standard") as wheel:
        wheel.extractall(folder / "site-packages")
    return folder / "site-packages"


@pytest.fixture
def project(tmp_path):
    for package in SERVICE:
        (tmp_path / package).mkdir()
        for module in ("__init__.py", "env.py"):
            (tmp_path / package / module).write_text(f"print('my own {package}')")
    return tmp_path


@pytest.fixture
def python(site_packages, tmp_path):
    """Runs Python with PYTHONPATH=. and without `site`, which would add the editable install."""
    libraries = [entry for entry in sys.path if entry.endswith("site-packages")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([".", str(site_packages), *libraries]),
        "ONRECORD_HOME": str(tmp_path / "home"),
        "ONRECORD_DATABASE_URL": "",
    }

    def run(*arguments):
        command = [sys.executable, "-S", *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_the_wheel_installs_only_onrecord_and_the_alias(site_packages):
    files = (path.relative_to(site_packages) for path in site_packages.rglob("*.*"))
    outside = [str(path) for path in files if not path.parts[0].startswith("onrecord")]
    assert outside == ["ledger/trust.py"]
    assert sorted(path.name for path in site_packages.glob("onrecord/_service/*")) == list(SERVICE)
    assert (site_packages / "onrecord/py.typed").exists()
    [entry_points] = site_packages.glob("*.dist-info/entry_points.txt")
    assert "onrecord = onrecord.__main__:main" in entry_points.read_text()


def test_an_editable_install_points_at_the_checkout_and_copies_no_package(tmp_path):
    with build(tmp_path, "editable") as wheel:
        [pointer] = (name for name in wheel.namelist() if name.endswith(".pth"))
        assert wheel.read(pointer).decode().split("\n") == [str(ROOT.resolve())]
        assert not any(name.startswith("onrecord/") for name in wheel.namelist())


def test_the_image_is_built_from_every_package():
    allowed = (ROOT / ".dockerignore").read_text().splitlines()
    assert {f"!{package}" for package in (*SERVICE, "onrecord")} <= set(allowed)


def test_migrate_runs_its_own_migrations_beside_the_users(python, project):
    assert "my own" not in python("-m", "onrecord", "migrate")
    assert (project / "home/ledger.db").exists()


def test_the_sandboxed_reader_runs_beside_the_users_packages(python, project):
    (project / "bill.html").write_text("<!doctype html><html><body><p>Total 14.50</p>")
    assert python("-m", "onrecord", "text", "bill.html").strip() == "Total 14.50"


def test_child_processes_find_the_service_first(python, project, site_packages):
    service = site_packages / "onrecord/_service"
    output = python("-c", CHILDREN)
    assert f"{service}/inference/__init__.py\nsys.path = [\n    '{service}',\n" in output
    assert f"'{project}'" not in output and "my own" not in output


def test_the_users_packages_stay_theirs_and_the_import_is_light(python, project):
    program = f"""
import sys, onrecord
assert "cryptography" not in sys.modules
from onrecord import Client, trusted_keys
import {", ".join(SERVICE)}
"""
    assert python("-c", program).splitlines() == [f"my own {package}" for package in SERVICE]


def test_a_users_ledger_wins_even_from_later_on_the_path(python, project):
    program = f"import sys; sys.path = [*sys.path[2:], {str(project)!r}]; import ledger"
    assert python("-c", program) == "my own ledger\n"


def test_the_first_releases_example_checks_a_receipt(python):
    old, new, root = SigningKey.new("log"), SigningKey.new("log"), merkle.leaf_hash(b"envelope")
    receipt = Receipt(0, (), Note.signed(Checkpoint("log", 1, root).to_text(), new))
    keys = old.verifier.to_text(), new.verifier.to_text()
    output = python("-c", RELEASED_EXAMPLE, *keys, sign_handover(old, new, 0), receipt.to_text())
    assert output.splitlines() == [f"log 1 {root.hex()}", "bad_proof"]
