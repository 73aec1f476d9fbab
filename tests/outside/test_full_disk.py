"""A disk that really fills, and one that is read-only: a small tmpfs in a mount namespace of the test's own."""

import errno
import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import Project, eventually, program

POD = """
apiVersion: v1
kind: Pod
metadata: {name: ticker}
spec:
  terminationGracePeriodSeconds: 1
  containers: [{name: main, command: [sh, -c, 'while :; do echo $$$$ | tee -a ticks; sleep 0.05; done']}]
"""


class SmallDisk:
    """Mounted on the project's state folder for the programs that `start` runs; `path` leads to it from outside."""

    def __init__(self, project: Project) -> None:
        self.project = project
        project.state.mkdir()
        script = 'mount -t tmpfs -o size=12m,mode=700 none "$0" && echo mounted && exec sleep 3600'
        holder = project.spawn("mount.log", "/usr/bin/unshare", "-Urm", "sh", "-c", script, str(project.state))
        eventually(lambda: project.log("mount.log"))
        assert project.log("mount.log") == "mounted\n"
        self.enter = ["/usr/bin/nsenter", "--user", "--mount", "--wd", "--preserve-credentials", "-t", str(holder.pid)]
        self.path = Path(f"/proc/{holder.pid}/root{project.state}")
        project.env |= {"KUBECONFIG": str(self.path / "kubeconfig"), "SETPOINT_STATE": str(self.path)}

    def start(self) -> None:
        run = (program("setpoint"), "run", "--state", ".setpoint")
        self.project.process = self.project.spawn("daemon.log", *self.enter, *run)

    def fill(self) -> None:
        with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
            (self.path / "filler").write_bytes(bytes(16 << 20))


@pytest.fixture
def disk(project: Project) -> SmallDisk:
    made = SmallDisk(project)
    project.write("manifests/pod.yaml", POD)
    made.start()
    project.setpoint("status", "--wait")
    return made


def ticks(project: Project) -> list[str]:
    return (project.root / "ticks").read_text().split()


def assert_the_same_process_runs(project: Project) -> None:
    before = len(ticks(project))
    eventually(lambda: len(ticks(project)) > before + 3)
    assert len(set(ticks(project))) == 1


def test_hazard_a_full_disk_stops_writes_and_not_pods_and_all_recovers(project: Project, disk: SmallDisk) -> None:
    disk.fill()
    acknowledged = []
    for number in range(200):
        attempt = project.attempt("kubectl", "create", "configmap", f"c{number}", f"--from-literal=a={'x' * 50_000}")
        if attempt.returncode:
            break
        acknowledged.append(f"c{number}")
    assert "is full; Pods keep running" in attempt.stderr
    status = project.attempt("setpoint", "status")
    assert status.returncode == 1
    assert "is full" in status.stdout
    assert project.get("pod", "ticker")["status"]["phase"] == "Running"
    project.setpoint("backup", "elsewhere.db")
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "later"}}
    project.write("manifests/later.json", json.dumps(settings))
    assert_the_same_process_runs(project)

    (disk.path / "filler").unlink()
    eventually(lambda: project.attempt("setpoint", "status").returncode == 0)
    eventually(lambda: len(project.setpoint("logs", "ticker").split()) > 3)
    project.stop(9)
    disk.start()
    project.setpoint("status", "--wait")
    assert {item["metadata"]["name"] for item in project.get("configmaps")["items"]} >= {*acknowledged, "later"}
    assert_the_same_process_runs(project)


def test_hazard_a_process_that_dies_on_a_full_disk_is_restarted(project: Project, disk: SmallDisk) -> None:
    disk.fill()
    large = f"--from-literal=a={'x' * 100_000}"
    assert any(project.attempt("kubectl", "create", "configmap", f"c{n}", large).returncode for n in range(200))
    # This takes the room that the store has given up meanwhile.
    with suppress(OSError):
        (disk.path / "more").write_bytes(bytes(16 << 20))
    for count in (2, 3):
        os.kill(int(ticks(project)[-1]), signal.SIGKILL)
        eventually(lambda count=count: len(set(ticks(project))) == count)
    assert "exited with code 137" in project.log()

    for name in ("filler", "more"):
        (disk.path / name).unlink()
    eventually(lambda: project.get("pod", "ticker")["status"]["containerStatuses"][0]["restartCount"] == 2)


def test_a_daemon_that_starts_on_a_full_disk_loses_nothing(project: Project, disk: SmallDisk) -> None:
    uid = project.get("pod", "ticker")["metadata"]["uid"]
    project.stop(9)
    disk.fill()
    disk.start()
    eventually(
        lambda: (
            (project.process and project.process.poll())
            or "Pod/ticker" in project.attempt("setpoint", "why", "pod/ticker").stdout
        )
    )
    assert_the_same_process_runs(project)
    assert project.process
    if project.process.poll():
        assert "No space left" in project.log() or "is full" in project.log()
        (disk.path / "filler").unlink()
        disk.start()
    else:
        (disk.path / "filler").unlink()
    eventually(lambda: project.attempt("setpoint", "status").returncode == 0)
    assert project.get("pod", "ticker")["metadata"]["uid"] == uid
    assert_the_same_process_runs(project)


def test_a_read_only_state_is_refused_with_the_cause(project: Project, disk: SmallDisk) -> None:
    project.stop()
    eventually(
        lambda: subprocess.run([*disk.enter, "mount", "-o", "remount,ro", project.state], check=False).returncode == 0
    )
    disk.start()
    assert project.process
    assert project.process.wait(60) == 1
    assert "Read-only file system" in project.log()
