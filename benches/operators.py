"""One controller, which makes a ConfigMap and writes a status: a Rhai script beside kopf on Kubernetes.

The objects exist first. The clock runs from the first ConfigMap to the last status, so start-up counts on neither side.
"""

import os
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from statistics import median

import peers
from kube import EventCounter
from report import Report
from servers import Server, kubernetes, setpoint
from usage import until, wait_until_quiet
from workloads import named

SCRIPT = """\
const CONTROLS = #{ apiVersion: "example.com/v1", kind: "Widget" };

fn reconcile(widget) {
    ensure(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: widget.metadata.name }, data: widget.spec });
    set_status(#{ configMap: widget.metadata.name });
}
"""

# It writes with the HTTP client that kopf itself uses, without blocking, and posts no Events.
KOPF_OPERATOR = """\
import base64, json, os, ssl
import aiohttp, kopf

config = json.load(open(os.environ["KUBECONFIG"]))
cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())

@kopf.on.login()
def login(**arguments):
    return kopf.login_with_kubeconfig(**arguments)

@kopf.on.startup()
async def start(settings, memo, **_):
    settings.posting.enabled = False
    memo.session = aiohttp.ClientSession(cluster["server"], headers={"Authorization": f"Bearer {token}"})

@kopf.on.create("example.com", "v1", "widgets")
async def create(name, namespace, spec, patch, memo, **_):
    child = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": dict(spec)}
    kopf.adopt(child)
    async with memo.session.post(f"/api/v1/namespaces/{namespace}/configmaps", json=child, ssl=tls) as reply:
        reply.raise_for_status()
    patch.status["configMap"] = name
"""

VERSION = {
    "name": "v1",
    "served": True,
    "storage": True,
    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
}
DEFINITION = named(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "widgets.example.com",
    spec={
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [VERSION],
    },
)


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--objects", type=int, default=10_000, help="for Setpoint; kopf gets a tenth; default: 10000")
    parser.add_argument("--runs", type=int, default=5, help="of each side in turn, for a median; default: 5")


def run(options: Namespace, report: Report) -> None:
    ours, theirs = [], []
    for _ in range(options.runs):
        ours.append(with_setpoint(options.objects))
        if not options.alone:
            theirs.append(with_kopf(options.objects // 10))
    report.add("Setpoint: objects handled", median(ours), "/s")
    if theirs:
        report.add("kopf on Kubernetes: objects handled", median(theirs), "/s")
        report.add("ratio to kopf: time for each object", median(ours) / median(theirs), "x", over=120)


def with_setpoint(objects: int) -> float:
    with setpoint("--runtime", "none") as server:
        prepare(server, objects, subresources={"status": {}})
        return rate(server, objects, lambda: (server.folder / "controllers/widget.rhai").write_text(SCRIPT))


def with_kopf(objects: int) -> float:
    program = peers.kopf()
    with kubernetes() as server:
        # Without a status subresource kopf needs only one patch for the status and its own annotation.
        prepare(server, objects)
        (server.folder / "widgets.py").write_text(KOPF_OPERATOR)
        os.environ["KUBECONFIG"] = str(server.cluster.kubeconfig)
        arguments = ("run", "--standalone", "--quiet", "--namespace", "default", "widgets.py")
        return rate(server, objects, lambda: server.launch(program, *arguments))


def prepare(server: Server, objects: int, **version: object) -> None:
    definition = {**DEFINITION, "spec": {**DEFINITION["spec"], "versions": [{**VERSION, **version}]}}
    server.cluster.resource("apiextensions.k8s.io/v1", "customresourcedefinitions", None).create(definition)
    widgets = server.cluster.resource("example.com/v1", "widgets")
    until(lambda: server.cluster.answers(widgets.path), "the definition")
    for i in range(objects):
        widgets.create(named("example.com/v1", "Widget", f"widget-{i}", spec={"colour": "green"}))
    wait_until_quiet(server.pids)


def rate(server: Server, objects: int, start_controller: Callable[[], object]) -> float:
    counter = EventCounter(server.cluster.resource("example.com/v1", "widgets"), "MODIFIED")
    made = EventCounter(server.cluster.resource("v1", "configmaps"), "ADDED")
    start_controller()
    made.wait_for(1)
    made.close()
    started = time.perf_counter()
    counter.wait_for(objects)
    seconds = time.perf_counter() - started
    counter.close()
    handled = [
        w for w in server.cluster.resource("example.com/v1", "widgets").items() if "configMap" in w.get("status", {})
    ]
    if len(handled) != objects:
        raise SystemExit(f"only {len(handled)} of {objects} objects have a status")
    return objects / seconds
