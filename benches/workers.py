"""Reconciles on one worker thread against two, for a script that computes and for the built-in controllers."""

import time
from argparse import ArgumentParser, Namespace
from statistics import median

from loop import make_ready
from report import Report
from servers import setpoint
from usage import until
from workloads import as_file, named

SCRIPT = """\
const CONTROLS = #{ apiVersion: "example.com/v1", kind: "Sum" };

fn reconcile(sum) {
    let total = 0;
    for i in 0..sum.spec.to { total += i; }
    set_status(#{ total: total });
}
"""


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--objects", type=int, default=10_000, help="Pods, and a fifth as many sums; default: 10000")
    parser.add_argument("--runs", type=int, default=5, help="of each, for a median; default: 5")


def run(options: Namespace, report: Report) -> None:
    for name, measure in (("a computing script", sums), ("Deployments and their Pods", pods)):
        # In turn, so that a slow spell of the machine falls on both.
        pairs = [(measure(options.objects, "1"), measure(options.objects, "2")) for _ in range(options.runs)]
        report.add(f"{name}: one worker", median(one for one, _ in pairs), "s")
        report.add(f"{name}: two workers", median(two for _, two in pairs), "s")
        report.add(f"{name}: gain", median(one / two for one, two in pairs), "x", over=1.4)


def sums(objects: int, workers: str) -> float:
    with setpoint("--runtime", "none", "--workers", workers, start=False) as server:
        (server.folder / "controllers/sum.rhai").write_text(SCRIPT)
        server.start()
        resource, names = server.cluster.resource("example.com/v1", "sums"), [f"sum-{i}" for i in range(objects // 5)]
        until(lambda: server.cluster.answers(resource.path), "the script's kind")
        text = as_file(named("example.com/v1", "Sum", name, spec={"to": 20_000}) for name in names)
        started = time.perf_counter()
        server.save("sums.yaml", text)
        resource.await_status(names[-1:], lambda status: "total" in status)
        until(lambda: all("total" in item.get("status", {}) for item in resource.items()), "every sum")
        return time.perf_counter() - started


def pods(objects: int, workers: str) -> float:
    with setpoint("--runtime", "simulated", "--workers", workers) as server:
        return make_ready(server, objects // 100, 100)
