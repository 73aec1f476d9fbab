"""`run --cluster --enable all` beside kube-controller-manager and kube-scheduler, each on a fresh API server.

Both make, bind and delete the same Deployments' Pods. Only the controllers' own processes are measured.
"""

from argparse import ArgumentParser, Namespace

from control_plane import delete_load, live_nodes, make_load
from report import Report
from servers import Kubernetes, binary, kubernetes
from usage import cpu_seconds, peak_mib, resident_mib, until, wait_until_quiet

UNITS = {"CPU": "s", "memory, idle": "MiB", "memory, peak": "MiB", "all Pods made and bound": "s", "delete it all": "s"}
TARGETS = {"CPU": 3, "memory, idle": 3, "memory, peak": 3}


def add_options(parser: ArgumentParser) -> None:
    for option, default in (("deployments", 50), ("replicas", 40), ("nodes", 50)):
        parser.add_argument(f"--{option}", type=int, default=default, help=f"default: {default}")


def run(options: Namespace, report: Report) -> None:
    with kubernetes(bare=True) as server:
        server.launch("env", "KUBECONFIG=kubeconfig", binary(), "run", "--cluster", "--enable", "all")
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        until(lambda: server.alive() and server.cluster.answers(account), "the default ServiceAccount", pause=0.05)
        ours = measure(server, options)
    for name, unit in UNITS.items():
        report.add(f"Setpoint: {name}", ours[name], unit)
    if options.alone:
        return
    with kubernetes() as server:
        theirs = measure(server, options)
    for name, unit in UNITS.items():
        report.add(f"Kubernetes: {name}", theirs[name], unit)
    for name in UNITS:
        report.add(f"ratio: {name}", theirs[name] / ours[name], "x", over=TARGETS.get(name))


def measure(server: Kubernetes, options: Namespace) -> dict[str, float]:
    _etcd, _api_server, *pids = server.pids
    cluster, total = server.cluster, options.deployments * options.replicas
    wait_until_quiet(server.pids)
    result = {"memory, idle": resident_mib(pids)}
    with live_nodes(cluster, options.nodes, total // options.nodes + 10):
        cpu = cpu_seconds(pids)
        result["all Pods made and bound"] = make_load(cluster, options.deployments, options.replicas)
        wait_until_quiet(server.pids)
        result["delete it all"] = delete_load(cluster, total)
        wait_until_quiet(server.pids)
        result["CPU"], result["memory, peak"] = cpu_seconds(pids) - cpu, peak_mib(pids)
    return result
