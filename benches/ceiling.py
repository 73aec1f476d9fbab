"""A million Pods on 5,000 Nodes, simulated; then a restart on that state."""

from argparse import ArgumentParser, Namespace

from loop import make_ready
from report import Report
from servers import setpoint
from usage import peak_mib, wait_until_quiet


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--pods", type=int, default=1_000_000, help="in Deployments of 100; default: 1000000")
    parser.add_argument("--nodes", type=int, default=5_000, help="default: 5000")


def run(options: Namespace, report: Report) -> None:
    with setpoint("--runtime", "simulated") as server:
        size, deployments = f"{options.pods:,} Pods on {options.nodes:,} Nodes", options.pods // 100
        report.add(f"{size}: ready", make_ready(server, deployments, 100, options.nodes), "s", under=150)
        wait_until_quiet(server.pids)
        report.add(f"{size}: peak memory", peak_mib(server.pids), "MiB", under=4096)
        last = f"app=app-{deployments - 1}"
        before = {pod["metadata"]["uid"] for pod in server.cluster.resource("v1", "pods").items(labelSelector=last)}
        server.stop()
        server.start()
        report.add(f"{size}: restart until serving", server.start_seconds, "s", under=60)
        wait_until_quiet(server.pids)
        report.add(f"{size}: peak memory after the restart", peak_mib(server.pids), "MiB", under=4096)
        if before != {
            pod["metadata"]["uid"] for pod in server.cluster.resource("v1", "pods").items(labelSelector=last)
        }:
            raise SystemExit("the restart changed the Pods")
