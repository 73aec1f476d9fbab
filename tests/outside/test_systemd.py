"""Limits under cgroup v2, and the unit that `setpoint service` prints. It needs tests/tools/virtual-machine."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from conftest import eventually
from machine import Machine, machine_of, pod, sh

HOG = sh("exec dd if=/dev/zero of=/dev/null bs=80M", resources={"limits": {"memory": "30Mi"}})
BUSY = sh("while :; do :; done", resources={"limits": {"cpu": "100m", "memory": "50Mi"}})
UNIT = Path("/run/systemd/system/setpoint-test.service")


def systemctl(*arguments: str) -> None:
    subprocess.run(["systemctl", *arguments], check=True)


@pytest.fixture
def machine() -> Iterator[Machine]:
    assert Path("/run/systemd/system").is_dir(), "these tests need systemd; run them in tests/tools/virtual-machine"
    with machine_of("root") as made:
        made.declare(pod("hog", HOG, restartPolicy="Never"), pod("busy", BUSY))
        try:
            yield made
        finally:
            made.attempt("setpoint", "down")
            if UNIT.exists():
                subprocess.run(["journalctl", "--no-pager", "--unit", UNIT.name], check=False)
                UNIT.unlink()


def install_unit(machine: Machine, *more: str) -> None:
    unit = machine.setpoint("service", "--system", "--run-as", "root")
    UNIT.write_text(unit.replace("[Service]", "\n".join(["[Service]", *more])))
    systemctl("daemon-reload")
    systemctl("start", UNIT.name)


def group_of_busy(machine: Machine) -> Path:
    machine.ready("busy")
    pid = subprocess.check_output(["pgrep", "--newest", "--full", "while :"], text=True).strip()
    return Path("/sys/fs/cgroup" + Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::"))


def assert_hog_was_killed(machine: Machine) -> None:
    assert machine.finished("hog")["containerStatuses"][0]["state"]["terminated"]["reason"] == "OOMKilled"


def test_in_a_delegated_scope_the_kernel_enforces_the_limits(machine: Machine) -> None:
    machine.wrapper = ["systemd-run", "--scope", "--property=Delegate=yes"]
    machine.start()
    assert_hog_was_killed(machine)
    group = group_of_busy(machine)
    assert [(group / it).read_text().strip() for it in ("cpu.max", "memory.max")] == ["10000 100000", str(50 << 20)]
    eventually(lambda: "nr_throttled 0" not in (group / "cpu.stat").read_text())
    assert "NotEnforced" not in machine.log()
    machine.setpoint("delete", "pod", "busy")
    eventually(lambda: not group.exists())


def test_the_unit_restarts_under_pods_with_limits_and_watches_their_memory(machine: Machine) -> None:
    install_unit(machine)
    assert_hog_was_killed(machine)
    assert "cpu limit" in machine.event("NotEnforced", "busy")
    before = machine.ready("busy")[0]["status"]["containerStatuses"]
    systemctl("restart", UNIT.name)
    assert machine.ready("busy")[0]["status"]["containerStatuses"] == before


def test_a_unit_that_delegated_would_lose_its_pods_limits_at_a_restart(machine: Machine) -> None:
    """This is why the unit doesn't. If it fails, systemd has changed and the unit can."""
    install_unit(machine, "Delegate=yes", "DelegateSubgroup=daemon")
    group = group_of_busy(machine)
    assert (group / "cpu.max").read_text().strip() == "10000 100000"
    systemctl("restart", UNIT.name)
    assert group_of_busy(machine) == group and not (group / "cpu.max").exists()
