"""Setpoint beside Kubernetes: the same Deployments through the API, with no kubelet on either side.

Pods count once they are made and bound. Reaction is the time from scaling one Deployment by one, with the load in
place, until its new Pod is bound.
"""

import sys
import threading
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from kube import Cluster, EventCounter, Resource
from report import Report, medians, percentile
from servers import Server, kubernetes, setpoint
from usage import anonymous_mib, cpu_seconds, resident_mib, until, wait_until_quiet
from workloads import deployment, named, node, timestamp

T = TypeVar("T")
BOUND = "spec.nodeName!="
# Each figure's unit, and by how many times Setpoint is to beat Kubernetes.
FIGURES: dict[str, tuple[str, int | None]] = {
    "start to ready": ("s", 50),
    "memory, idle": ("MiB", 16),
    "anonymous memory, idle": ("MiB", None),
    "all Pods made and bound": ("s", 200),
    "CPU until settled": ("s", 200),
    "memory, loaded": ("MiB", 24),
    "anonymous memory, loaded": ("MiB", None),
    "reaction, median": ("ms", 20),
    "reaction, p99": ("ms", 10),
    "delete it all": ("s", 50),
}


def add_options(parser: ArgumentParser) -> None:
    for option in ("deployments", "replicas", "nodes", "samples"):
        parser.add_argument(f"--{option}", type=int, default=100, help="default: 100")
    parser.add_argument("--runs", type=int, default=5, help="of Setpoint, whose runs are short; default: 5")


def run(options: Namespace, report: Report) -> None:
    server: Server
    runs = []
    for _ in range(options.runs):
        with setpoint("--runtime", "none") as server:
            runs.append(measure(server, options))
    ours = medians(runs)
    for name, (unit, _) in FIGURES.items():
        report.add(f"Setpoint: {name}", ours[name], unit)
    if options.alone:
        return
    with kubernetes() as server:
        theirs = measure(server, options)
    for name, (unit, _) in FIGURES.items():
        report.add(f"Kubernetes: {name}", theirs[name], unit)
    for name, (_, target) in FIGURES.items():
        report.add(f"ratio to Kubernetes: {name}", theirs[name] / ours[name], "x", over=target)


def measure(server: Server, options: Namespace) -> dict[str, float]:
    cluster, pids, total = server.cluster, server.pids, options.deployments * options.replicas
    deployments, pods = cluster.resource("apps/v1", "deployments"), cluster.resource("v1", "pods")
    wait_until_quiet(pids)
    result = {"start to ready": server.start_seconds, "memory, idle": resident_mib(pids)}
    result["anonymous memory, idle"] = anonymous_mib(pids)
    with live_nodes(cluster, options.nodes, (total + options.samples) // options.nodes + 10):
        cpu = cpu_seconds(pids)
        result["all Pods made and bound"] = make_load(cluster, options.deployments, options.replicas)
        wait_until_quiet(pids)
        result["CPU until settled"], result["memory, loaded"] = cpu_seconds(pids) - cpu, resident_mib(pids)
        result["anonymous memory, loaded"] = anonymous_mib(pids)
        if [item["status"].get("replicas") for item in deployments.items()] != [options.replicas] * options.deployments:
            sys.exit("a Deployment's status.replicas is wrong")

        times = reaction_times(deployments, pods, options.samples)
        result["reaction, median"], result["reaction, p99"] = percentile(times, 50), percentile(times, 99)

        result["delete it all"] = delete_load(cluster, total + options.samples)
        if left := pods.items():
            sys.exit(f"{len(left)} Pods are left: more were created than asked for")
    return result


def make_load(cluster: Cluster, count: int, replicas: int) -> float:
    """The seconds until the Pods of `count` new Deployments are bound."""
    bound = EventCounter(cluster.resource("v1", "pods"), "ADDED", fieldSelector=BOUND)
    bodies = [deployment(f"app-{i}", replicas) for i in range(count)]
    return timed(cluster.resource("apps/v1", "deployments").create, bodies, bound, count * replicas)


def delete_load(cluster: Cluster, pods: int) -> float:
    """The seconds until every Deployment's Pods are gone."""
    deployments, gone = (
        cluster.resource("apps/v1", "deployments"),
        EventCounter(cluster.resource("v1", "pods"), "DELETED"),
    )
    return timed(deployments.delete, [item["metadata"]["name"] for item in deployments.items()], gone, pods)


def timed(send: Callable[[T], None], items: list[T], counter: EventCounter, total: int) -> float:
    started = time.perf_counter()
    threading.Thread(target=lambda: list(map(send, items)), daemon=True).start()
    counter.wait_for(total)
    counter.close()
    return time.perf_counter() - started


@contextmanager
def live_nodes(cluster: Cluster, count: int, pods_each: int) -> Iterator[None]:
    """Registers Nodes and renews their Leases, as kubelets would."""
    nodes, names = cluster.resource("v1", "nodes", None), [f"bench-{i}" for i in range(count)]
    leases, done = cluster.resource("coordination.k8s.io/v1", "leases", "kube-node-lease"), threading.Event()

    def heartbeat() -> None:
        while True:
            for name in names:
                spec = {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": timestamp(".000000")}
                if leases.find(name):
                    leases.patch(name, {"spec": spec})
                else:
                    leases.create(named("coordination.k8s.io/v1", "Lease", name, spec=spec))
                if done.wait(20 / count):
                    return

    for name in names:
        nodes.create(node(name, pods_each))
    with ThreadPoolExecutor(1) as pool:
        beating = pool.submit(heartbeat)
        try:
            until(
                lambda: not any(n.get("spec", {}).get("taints") for n in nodes.items()), "untainted Nodes", pause=0.05
            )
            yield
        finally:
            done.set()
        beating.result()


def reaction_times(deployments: Resource, pods: Resource, samples: int) -> list[float]:
    deployments.create(deployment("probe", 0))
    time.sleep(1)
    counter, times = EventCounter(pods, "ADDED", fieldSelector=BOUND, labelSelector="app=probe"), []
    for replicas in range(1, samples + 1):
        started = time.perf_counter()
        deployments.patch("probe/scale", {"spec": {"replicas": replicas}})
        counter.wait_for(replicas)
        times.append((time.perf_counter() - started) * 1000)
        time.sleep(0.05)
    counter.close()
    return times
