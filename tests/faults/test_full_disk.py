"""A small tmpfs is filled up. Where none can be mounted, files are limited in size instead."""

import os
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.databases import Cluster, find_binaries, migrated
from tests.e2e.conftest import eventually
from tests.faults.deployment import open_deployment
from tests.faults.processes import SLOW

FILE_LIMIT = 200_000


class Disk:
    def __init__(self, stack):
        temporary = tempfile.TemporaryDirectory(prefix="onrecord-disk-")
        self.folder = Path(stack.enter_context(temporary))
        mount = ["mount", "-t", "tmpfs", "-o", "size=128m,mode=700", "onrecord", self.folder]
        self.is_mounted = (
            "FAULT_NO_MOUNT" not in os.environ
            and subprocess.run(mount, capture_output=True).returncode == 0
        )
        if self.is_mounted:
            stack.callback(subprocess.run, ["umount", "--lazy", self.folder], check=True)

    def fill(self, limit_files):
        if self.is_mounted:
            with suppress(OSError), (self.folder / "ballast").open("wb", buffering=0) as ballast:
                while ballast.write(bytes(2**20)):
                    pass
        else:
            limit_files(FILE_LIMIT)

    def free(self, limit_files):
        if self.is_mounted:
            (self.folder / "ballast").unlink()
        else:
            limit_files("unlimited")


def limit(pids, size, **as_user):
    for pid in pids:  # One may have ended by now.
        subprocess.run(["prlimit", f"--pid={pid}", f"--fsize={size}:"], **as_user)


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_full_disk_refuses_uploads_and_loses_nothing(tmp_path, tiny, gate, kind, request):
    with ExitStack() as stack:
        disk, cluster = Disk(stack), None
        url = f"sqlite:///{disk.folder}/ledger.db"
        if kind == "postgresql":
            request.getfixturevalue("postgres_cluster")  # Skips if none is installed.
            cluster = Cluster(find_binaries(), disk.folder)
            cluster.create()
            cluster.start()
            stack.callback(cluster.stop)
            migrated(url := cluster.url("postgres"))
        deployment = stack.enter_context(open_deployment(tmp_path, tiny, url))
        held = deployment.enqueue(*[SLOW] * 8)
        ours = [deployment.start("worker", GATE=gate), deployment.serve("--no-engine")]
        ours[0].wait_for_log("at the gate")

        def limit_files(size):
            if cluster:
                limit(cluster.pids(), size, **cluster.as_owner)
            else:
                limit([process.pid for process in ours], size)

        def readiness():
            return deployment.client.get(f"{deployment.address}/readyz").status_code

        assert readiness() == 200
        acknowledged = [*held, deployment.upload("first").json()["document_id"]]
        disk.fill(limit_files)
        while (response := deployment.upload(len(acknowledged))).status_code == 202:
            acknowledged.append(response.json()["document_id"])
            assert len(acknowledged) < 2000
        expected = {"database_unavailable"} | ({"disk_full"} if disk.is_mounted else set())
        assert response.json()["code"] in expected
        assert readiness() == 503
        gate.unlink()
        ours[0].wait_for_log("extraction will be tried again")

        disk.free(limit_files)
        if cluster and not disk.is_mounted:  # It cannot write its log, and so shuts down.
            cluster.stop()
            cluster.start()
        eventually(lambda: readiness() == 200)
        repeated = eventually(
            lambda: deployment.upload(len(acknowledged)).json().get("document_id")
        )
        eventually(lambda: not deployment.jobs())
        assert all(process.is_alive() for process in ours)
        deployment.assert_consistent([*acknowledged, repeated])
        assert not deployment.count("ExtractionInterrupted")
