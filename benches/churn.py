"""Half an hour of edits, rollouts, Jobs, crashing Pods and watches: memory, descriptors, threads and disk stay flat.

The highest reading of the last third is compared with that of the middle third. The first third fills the caches.
"""

import os
import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from kube import EventCounter
from report import Report
from servers import Setpoint, setpoint
from usage import field, resident_mib
from workloads import as_file, host_deployment, host_template, named

# Each reading's unit, and how much it may grow beyond a tenth.
READINGS = {"memory": ("MiB", 1), "descriptors": ("", 8), "threads": ("", 2), "state on disk": ("MiB", 0.5)}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--minutes", type=float, default=30, help="default: 30")
    parser.add_argument("--pause", type=float, default=0.2, help="seconds between rounds; default: 0.2")


def run(options: Namespace, report: Report) -> None:
    with setpoint() as server:
        server.save("crash.yaml", as_file([host_deployment("crash", ["sh", "-c", "echo failing; exit 1"])]))
        samples, deadline = list[dict[str, float]](), time.monotonic() + options.minutes * 60
        told = time.monotonic()
        while time.monotonic() < deadline:
            one_round(server, len(samples))
            time.sleep(options.pause)
            samples.append(read(server))
            if time.monotonic() > told + 60:
                told, readings = time.monotonic(), (f"{name} {value:.4g}" for name, value in samples[-1].items())
                print(f"round {len(samples)}: {', '.join(readings)}", file=sys.stderr)
    report.add("rounds", len(samples), "")
    third = len(samples) // 3
    for name, (unit, slack) in READINGS.items():
        middle, last = (max(sample[name] for sample in part) for part in (samples[third:-third], samples[-third:]))
        report.add(f"{name}, middle third", middle, unit)
        report.add(f"{name}, last third", last, unit, under=round(middle * 1.1 + slack, 1))


def one_round(server: Setpoint, number: int) -> None:
    """Names are new in each round, so that whatever is kept per name would show."""
    cluster, name = server.cluster, f"round-{number}"
    watch = EventCounter(cluster.resource("v1", "pods"), "ADDED")
    web = host_deployment("web", ["sh", "-c", f"echo {name}; exec sleep 3600"], replicas=2)
    server.save("web.yaml", as_file([web]))
    job = {"template": host_template(name, ["sh", "-c", "seq 100"], restartPolicy="Never")}
    objects = [
        named("batch/v1", "Job", name, spec=job),
        named("v1", "ConfigMap", name, data={"round": name}),
        named("v1", "Service", name, spec={"selector": {"app": "web"}, "ports": [{"port": 8080}]}),
    ]
    server.save(f"{name}.yaml", as_file(objects))
    # Only now and then, since a file that has just broken holds back deletions.
    is_broken = time.monotonic() % 30 < 3
    server.save("broken.yaml", f"kind: [{name}" if is_broken else as_file([named("v1", "ConfigMap", "broken")]))
    cluster.resource("batch/v1", "jobs").await_status([name], lambda status: status.get("succeeded") == 1)
    watch.wait_for(2)
    cluster.resource("apps/v1", "deployments").await_rollout("web", 2, "replicas", "updatedReplicas", "readyReplicas")
    watch.close()
    (server.folder / f"manifests/round-{number - 3}.yaml").unlink(missing_ok=True)


def read(server: Setpoint) -> dict[str, float]:
    (pid,) = server.pids
    return {
        "memory": resident_mib([pid]),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "threads": field(pid, "status", "Threads"),
        "state on disk": disk_bytes(server.state) / 2**20,
    }


def disk_bytes(path: Path) -> int:
    try:
        inside = sum(map(disk_bytes, path.iterdir())) if path.is_dir() and not path.is_symlink() else 0
        return path.lstat().st_blocks * 512 + inside
    except FileNotFoundError:
        return 0
