"""Shapes that are easily made quadratic, each at two sizes: ten times the size may cost twelve times the CPU.

Also how long a small Deployment waits while a large one keeps the controllers busy.
"""

import resource
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from statistics import median

from kube import EventCounter
from report import Report, medians
from servers import Setpoint, setpoint
from usage import cpu_seconds, until, wait_until_quiet
from workloads import deployment, named, template, workload

Work = Callable[[], None]


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--size", type=int, default=10_000, help="Pods in the larger run; default: 10000")
    parser.add_argument("--runs", type=int, default=3, help="of each size, for a median; default: 3")
    parser.add_argument("--only", choices=[*SHAPES, "fairness"])


def run(options: Namespace, report: Report) -> None:
    for name, (shape, share) in SHAPES.items():
        if options.only in (None, name):
            size = int(options.size * share)
            # In turn, so that a slow spell of the machine falls on both sizes.
            pairs = [(cost(shape, size // 10), cost(shape, size)) for _ in range(options.runs)]
            for each, runs in zip((size // 10, size), zip(*pairs, strict=True), strict=True):
                for figure, seconds in medians(list(runs)).items():
                    report.add(f"{name} of {each:,}: {figure}", seconds, "s")
            growth = median(large["CPU"] / small["CPU"] for small, large in pairs)
            report.add(f"{name}: CPU for ten times the size", growth, "x", under=12)
    if options.only in (None, "fairness"):
        fairness(options.size, report)


def cost(shape: Callable[[Setpoint, int], Work], size: int) -> dict[str, float]:
    with setpoint("--runtime", "simulated") as server:
        work = shape(server, size)
        wait_until_quiet(server.pids, share=0.05, window=0.5)
        started, before = time.perf_counter(), cpu_seconds(server.pids)
        work()
        seconds = time.perf_counter() - started
        wait_until_quiet(server.pids, share=0.05, window=0.5)
        return {"time": seconds, "CPU": cpu_seconds(server.pids) - before}


def replica_set(server: Setpoint, size: int) -> Work:
    server.add_nodes(100, size // 50 + 10)
    sets = server.cluster.resource("apps/v1", "replicasets")

    def work() -> None:
        sets.create(workload("ReplicaSet", "big", replicas=size))
        sets.await_status(["big"], lambda status: status.get("readyReplicas") == size)

    return work


def service(server: Setpoint, size: int) -> Work:
    """The Service is there first, so that it follows every Pod as it becomes ready."""
    spec = {"selector": {"app": "big"}, "ports": [{"port": 8080}]}
    server.cluster.resource("v1", "services").create(named("v1", "Service", "big", spec=spec))
    make_pods, slices = replica_set(server, size), server.cluster.resource("discovery.k8s.io/v1", "endpointslices")

    def ready() -> int:
        found = slices.items(labelSelector="kubernetes.io/service-name=big")
        return sum(endpoint["conditions"]["ready"] for item in found for endpoint in item.get("endpoints") or [])

    def work() -> None:
        make_pods()
        until(lambda: ready() == size, "the EndpointSlices", pause=0.2)

    return work


def job(server: Setpoint, size: int) -> Work:
    server.add_nodes(10, 110)
    jobs, pod = server.cluster.resource("batch/v1", "jobs"), template("job")
    pod["spec"]["restartPolicy"] = "Never"
    pod["metadata"]["annotations"] = {"setpoint.local/simulate-after": "0s"}

    def work() -> None:
        jobs.create(named("batch/v1", "Job", "long", spec={"completions": size, "parallelism": 50, "template": pod}))
        jobs.await_status(["long"], lambda status: status.get("succeeded") == size)

    return work


def daemon_set(server: Setpoint, size: int) -> Work:
    server.add_nodes(size, 110)
    sets = server.cluster.resource("apps/v1", "daemonsets")

    def work() -> None:
        sets.create(workload("DaemonSet", "agent"))
        sets.await_status(["agent"], lambda status: status.get("numberReady") == size)

    return work


def rollout(server: Setpoint, size: int) -> Work:
    server.add_nodes(100, size // 50 + 10)
    deployments = server.cluster.resource("apps/v1", "deployments")
    spec = {"selector": {"app": "big"}, "ports": [{"port": 8080}]}
    server.cluster.resource("v1", "services").create(named("v1", "Service", "big", spec=spec))
    deployments.create(deployment("big", size))
    deployments.await_status(["big"], lambda status: status.get("readyReplicas") == size)

    def work() -> None:
        deployments.patch("big", {"spec": {"template": template("big", "app:2")}})
        deployments.await_rollout("big", size, "replicas", "updatedReplicas", "readyReplicas")

    return work


def daemon_set_rollout(server: Setpoint, size: int) -> Work:
    """One Node at a time, which is the default."""
    daemon_set(server, size)()
    sets = server.cluster.resource("apps/v1", "daemonsets")

    def work() -> None:
        sets.patch("agent", {"spec": {"template": template("agent", "app:2")}})
        sets.await_rollout("agent", size, "updatedNumberScheduled", "numberReady")

    return work


def namespaces(server: Setpoint, size: int) -> Work:
    """Each has a quota and a Deployment of five."""
    server.add_nodes(100, size // 10 + 10)
    cluster, names = server.cluster, [f"team-{i}" for i in range(size)]
    quota = named("v1", "ResourceQuota", "quota", spec={"hard": {"pods": "10", "requests.cpu": "1"}})

    def work() -> None:
        for name in names:
            cluster.resource("v1", "namespaces", None).create(named("v1", "Namespace", name))
            cluster.resource("v1", "resourcequotas", name).create(quota)
            cluster.resource("apps/v1", "deployments", name).create(deployment("app", 5))
        for name in names:
            quotas = cluster.resource("v1", "resourcequotas", name)
            quotas.await_status(["quota"], lambda status: status.get("used", {}).get("pods") == "5")

    return work


def watchers(server: Setpoint, size: int) -> Work:
    """Each watches the Pods of one Node, as a kubelet does, and is sent ten."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    server.add_nodes(size, 10)
    pods = server.cluster.resource("v1", "pods", None)
    counters = [EventCounter(pods, "ADDED", fieldSelector=f"spec.nodeName=bench-{i}") for i in range(size)]

    def work() -> None:
        server.cluster.resource("apps/v1", "deployments").create(deployment("big", size * 10))
        for counter in counters:
            counter.wait_for(10)
        for counter in counters:
            counter.close()

    return work


def fairness(size: int, report: Report) -> None:
    with setpoint("--runtime", "simulated") as server:
        server.add_nodes(100, size // 50 + 110)
        deployments, waits = server.cluster.resource("apps/v1", "deployments"), list[float]()
        deployments.create(deployment("big", size))
        while not waits or deployments.find("big").get("status", {}).get("readyReplicas") != size:
            name, started = f"small-{len(waits)}", time.perf_counter()
            deployments.create(deployment(name, 1))
            deployments.await_status([name], lambda status: status.get("readyReplicas") == 1)
            waits.append(time.perf_counter() - started)
        report.add(f"one Pod ready while {size:,} are made, worst of {len(waits)}", max(waits), "s")


# Each with its size as a share of --size.
SHAPES: dict[str, tuple[Callable[[Setpoint, int], Work], float]] = {
    "replicaset": (replica_set, 1),
    "service": (service, 1),
    "job": (job, 1),
    "daemonset": (daemon_set, 0.5),
    "rollout": (rollout, 1),
    "daemonset-rollout": (daemon_set_rollout, 0.5),
    "namespaces": (namespaces, 0.1),
    "watchers": (watchers, 0.1),
}
