"""Every kind of abuse at once, under a limit of 1,024 descriptors. $SOAK_SECONDS sets how long it lasts."""

import itertools
import json
import os
import re
import resource
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from conftest import eventually, program
from machine import Load, Machine, free_port, machine_of, named, pod, server, service, sh, template, workload

SECONDS = float(os.environ.get("SOAK_SECONDS", "45"))
RUNAWAY = """
const CONTROLS = #{ apiVersion: "example.com/v1", kind: "Runaway", wake: ["spec"] };
fn reconcile(it) {
    let text = "x";
    for step in 0..20 { text += text; }
    for step in 0..100 { print(text); }
    if it.spec.round % 2 == 0 { to_json(repeated(text, 4000)); }
    loop { to_yaml(list("Pod")); }
}
"""
COSTLY = """
const CONTROLS = #{ apiVersion: "example.com/v1", kind: "Costly", schema: #{ hosts: #{
    type: "array", items: "string", "x-kubernetes-validations": [#{ rule: "self.all(x, self.exists_one(y, x == y))" }],
} } };
fn reconcile(it) {}
"""


def flood(address: str, port: int) -> None:
    """Holds more idle connections than the daemon has descriptors, and lets go of them."""
    with ExitStack() as clients, suppress(TimeoutError):
        for _ in range(1500):
            clients.enter_context(socket.create_connection((address, port), 5))
        time.sleep(2)


def run_job(machine: Machine, number: int) -> None:
    spec = {"template": template("job", sh(f"echo {number} >>runs"), restartPolicy="Never")}
    machine.kubectl("create", "-f", "-", stdin=json.dumps(named("Job", f"job-{number}", "batch/v1", spec=spec)))
    status = eventually(lambda: (it := machine.get("job", f"job-{number}")["status"])["succeeded"] and it, 120)
    assert "failed" not in status
    machine.setpoint("delete", "job", f"job-{number}")


def change(machine: Machine, kind: str, spec: object) -> None:
    machine.kubectl(
        "apply", "--server-side", "-f", "-", stdin=json.dumps(named(kind, "a", "example.com/v1", spec=spec))
    )


def test_hazard_under_every_abuse_at_once_healthy_pods_live_jobs_run_once_and_memory_is_flat() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with machine_of("root") as machine, ExitStack() as pipes:
        port = free_port()
        alive = {"httpGet": {"port": port}, "periodSeconds": 1, "timeoutSeconds": 20, "initialDelaySeconds": 5}
        machine.declare(
            workload("web", server(port, livenessProbe=alive), 2),
            service("web", port),
            service("calm", port, selector={"app": "web"}),
            pod("loud", sh("while seq 100000; do sleep 0.5; done")),
        )
        machine.write("controllers/runaway.rhai", RUNAWAY)
        machine.write("controllers/costly.rhai", COSTLY)
        # Nobody ever reads from this pipe.
        _, paused = (pipes.enter_context(open(end, mode)) for end, mode in zip(os.pipe(), "rw", strict=True))
        command = ["prlimit", "--nofile=1024", program("setpoint"), "run"]
        daemon = machine.start_process(command, paused.fileno(), subprocess.DEVNULL)
        eventually(machine.kubeconfig.exists)
        before = [it["status"] for it in machine.ready("web", 2) + machine.ready("loud")]
        machine.start_process([program("kubectl"), "logs", "loud", "--follow"], paused.fileno(), subprocess.DEVNULL)
        flooded, is_over, memory = machine.address("web"), threading.Event(), []

        def repeat(step: Callable[[int], object], pause: float) -> int:
            for number in itertools.count():
                step(number)
                if is_over.wait(pause):
                    return number + 1
            raise AssertionError

        def measure(_: int) -> None:
            memory.append(int(re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())[0]) >> 10)

        steps = {
            "floods": (lambda _: flood(flooded, port), 1),
            "jobs": (lambda number: run_job(machine, number), 0),
            "writes": (lambda number: change(machine, "Costly", {"hosts": [f"{number}-{n}" for n in range(1000)]}), 1),
            "runaways": (lambda number: change(machine, "Runaway", {"round": number}), 5),
            "readings": (measure, 0.2),
        }
        with ThreadPoolExecutor(len(steps)) as threads, Load(machine.address("calm"), port) as load:
            running = {name: threads.submit(repeat, *step) for name, step in steps.items()}
            time.sleep(SECONDS)
            is_over.set()
            counts = {name: future.result() for name, future in running.items()}

        third = len(memory) // 3
        middle, last = (statistics.median(memory[start : start + third]) for start in (third, 2 * third))
        print(f"{counts}, {len(load.answers)} requests; MiB: {middle} and then {last}, at most {max(memory)}")
        assert load.answers and load.failures == []
        assert [it["status"] for it in machine.pods("web") + machine.pods("loud")] == before
        assert machine.lines("runs") == [str(number) for number in range(counts["jobs"])]
        assert "stopped at the limit" in machine.event("ReconcileError", "a")
        assert last <= middle * 1.1 + 16 and max(memory) < 512
        daemon.terminate()
        assert daemon.wait(90) == 0
