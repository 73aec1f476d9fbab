"""The whole loop: an idle daemon, a saved file to a running process, and 10,000 simulated Pods from one file."""

import time
from argparse import ArgumentParser, Namespace

from report import Report, percentile
from servers import Setpoint, setpoint
from usage import cpu_seconds, peak_mib, resident_mib, until, wait_until_quiet
from workloads import as_file, deployment, host_deployment


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--deployments", type=int, default=100, help="default: 100")
    parser.add_argument("--replicas", type=int, default=100, help="default: 100")
    parser.add_argument("--samples", type=int, default=20, help="files saved; default: 20")
    parser.add_argument("--idle", type=float, default=30, help="seconds to watch the idle daemon; default: 30")


def run(options: Namespace, report: Report) -> None:
    with setpoint() as server:
        wait_until_quiet(server.pids)
        before = cpu_seconds(server.pids)
        time.sleep(options.idle)
        report.add("idle: CPU", (cpu_seconds(server.pids) - before) / options.idle * 100, "%", under=0.1)
        report.add("idle: memory", resident_mib(server.pids), "MiB", under=30)
        times = [save_to_process(server, f"app-{i}") for i in range(options.samples)]
        report.add("saved file to running process, median", percentile(times, 50), "ms", under=200)
        report.add("saved file to running process, worst", max(times), "ms", under=200)
    with setpoint("--runtime", "simulated") as server:
        seconds = make_ready(server, options.deployments, options.replicas)
        pods = f"{options.deployments * options.replicas:,} simulated Pods"
        report.add(f"{pods}: ready", seconds, "s", under=10)
        report.add(f"{pods}: peak memory", peak_mib(server.pids), "MiB", under=200)


def save_to_process(server: Setpoint, name: str) -> float:
    """Milliseconds until the process of a new Deployment has made a file."""
    proof, text = server.folder / name, as_file([host_deployment(name, ["sh", "-c", f": >{name}; exec sleep 3600"])])
    time.sleep(0.2)
    started = time.perf_counter()
    server.save(f"{name}.yaml", text)
    until(proof.exists, "the process", seconds=60, pause=0.001)
    return (time.perf_counter() - started) * 1000


def make_ready(server: Setpoint, deployments: int, replicas: int, nodes: int = 100) -> float:
    """Seconds from saving one file of Deployments until all their Pods are ready."""
    server.add_nodes(nodes, deployments * replicas // nodes + 10)
    names = [f"app-{i}" for i in range(deployments)]
    text = as_file(deployment(name, replicas) for name in names)
    wait_until_quiet(server.pids)
    started = time.perf_counter()
    server.save("load.yaml", text)
    server.cluster.resource("apps/v1", "deployments").await_status(names, lambda s: s.get("readyReplicas") == replicas)
    return time.perf_counter() - started
