"""Each example controller on real Kubernetes, unchanged, run as the bundle's Deployment would run it."""

import json
import re
import shutil
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from bundled import deploy, mount
from conftest import eventually

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def admin(project, cluster):
    project.env["KUBECONFIG"] = str(cluster.kubeconfig)
    yield project
    print(*(path.read_text() for path in project.root.glob("*.log")))


@pytest.fixture
def example(admin):
    def start(name):
        shutil.copytree(EXAMPLES / name, admin.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".setpoint"))
        bundle = deploy(admin, name)
        admin.kubectl("apply", "-f", "manifests")
        return bundle

    yield start
    assert "forbidden" not in admin.log("controller.log")
    assert "error" not in admin.log("controller.log")


def rights(bundle):
    rules = [rule for item in bundle if item["kind"].endswith("Role") for rule in item["rules"]]
    found = {}
    for rule in rules:
        for resource in rule["resources"]:
            found.setdefault(resource, set()).update(rule["verbs"])
    return found


def patch(project, target, changes, *flags):
    project.kubectl("patch", target, "--type=merge", "-p", json.dumps(changes), *flags)


def names(project, *arguments):
    return sorted(item["metadata"]["name"] for item in project.get(*arguments)["items"])


def test_thermostat(admin, example):
    read = {"get", "list", "watch"}
    assert rights(example("thermostat")) == {
        "thermostats": read,
        "thermostats/status": {"update"},
        "thermostats/finalizers": {"update"},
        "configmaps": read,
        "deployments": read | {"create", "patch"},
        "events": {"create", "patch"},
        "leases": {"create", "get", "update"},
        "customresourcedefinitions": {"get"},
    }
    eventually(lambda: admin.get("thermostat/kitchen")["status"]["heating"])
    assert admin.get("deployment/kitchen-heater")["spec"]["replicas"] == 1
    patch(admin, "configmap/kitchen-sensor", {"data": {"celsius": "25"}})
    eventually(lambda: admin.get("deployment/kitchen-heater")["spec"]["replicas"] == 0)
    eventually(lambda: "HeaterOff" in admin.kubectl("events", "--for", "thermostat/kitchen"))
    assert "CELSIUS" in admin.kubectl("get", "thermostats")
    assert "thermostat.rhai" in admin.setpoint("why", "thermostat/kitchen")
    assert "image: host" in admin.attempt("setpoint", "bundle").stderr


def test_reloader(admin, example):
    def config_hash():
        return admin.get("deployment/greeter")["spec"]["template"]["metadata"]["annotations"]["example.com/config-hash"]

    example("reloader")
    first = eventually(config_hash)
    patch(admin, "configmap/greeting", {"data": {"GREETING": "hi"}})
    eventually(lambda: config_hash() != first)
    assert "Deployment/greeter can't move as it is: `image: host`" in admin.attempt("setpoint", "bundle").stderr


def test_secret_copier(admin, example):
    def holders():
        copies = admin.get("secrets", "-A", "--field-selector=metadata.name=registry")["items"]
        return sorted(copy["metadata"]["namespace"] for copy in copies)

    example("secret-copier")
    eventually(lambda: holders() == ["default", "red"])
    admin.kubectl("label", "namespace", "blue", "registry=wanted")
    admin.kubectl("label", "namespace", "red", "registry-")
    eventually(lambda: holders() == ["blue", "default"])
    admin.kubectl("delete", "secret", "registry")
    assert holders() == []


def test_canary(admin, example):
    example("canary")
    eventually(lambda: "shop-stable" in names(admin, "deployments"))
    template = {"spec": {"containers": [{"name": "shop", "image": "shop:2"}]}}
    patch(admin, "canary/shop", {"spec": {"template": template, "soak": "0s"}})
    trial = eventually(lambda: names(admin, "pods", "-l", "canary=shop,track!=stable"))[0]
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    patch(admin, f"pod/{trial}", {"status": {"phase": "Running", "conditions": [ready]}}, "--subresource=status")
    eventually(lambda: "shop:2" in str(admin.get("deployment/shop-stable")["spec"]))
    eventually(lambda: [name for name in names(admin, "deployments") if name.startswith("shop")] == ["shop-stable"])


def test_workflow(admin, example):
    example("workflow")
    for step in ["build", "test", "lint", "publish"]:
        pod = eventually(lambda step=step: names(admin, "pods", "-l", f"job-name=release-{step}"))[0]
        assert step == "publish" or "release-publish" not in names(admin, "jobs")
        patch(admin, f"pod/{pod}", {"status": {"phase": "Succeeded"}}, "--subresource=status")
    eventually(lambda: admin.get("workflow/release")["status"]["phase"] == "Complete")


def fetch(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""
    except urllib.error.URLError:
        return None, ""


def test_records(admin, example):
    record = "http://127.0.0.1:8053/records/default/www"
    admin.spawn("service.log", sys.executable, str(EXAMPLES / "records/service.py"))
    eventually(lambda: fetch(record)[0] == 404)
    example("records")
    eventually(lambda: "192.0.2.10" in fetch(record)[1])
    admin.kubectl("delete", "record", "www")
    assert fetch(record)[0] == 404


STAMP = """
const CONTROLS = #{ apiVersion: "v1", kind: "ConfigMap", labels: #{ stamp: "me" } };
fn reconcile(map) { patch(map, #{ data: #{ stamp: %s } }); }
"""


def test_scripts_reload_stay_in_their_namespaces_and_name_a_missing_right(admin):
    admin.write("controllers/stamp.rhai", STAMP % '"one"')
    for namespace in ["inside", "outside"]:
        admin.kubectl("create", "namespace", namespace)
        metadata = {"name": "a", "namespace": namespace, "labels": {"stamp": "me"}}
        admin.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    assert "ClusterRole" not in [item["kind"] for item in deploy(admin, "stamp", "--watch", "inside")]
    eventually(lambda: admin.get("configmap/a", "-n", "inside")["data"] == {"stamp": "one"})
    mount(admin, {"stamp.rhai": STAMP % '"two"'})
    eventually(lambda: admin.get("configmap/a", "-n", "inside")["data"] == {"stamp": "two"})
    assert "data" not in admin.get("configmap/a", "-n", "outside")

    mount(admin, {"stamp.rhai": STAMP % '`${list("Secret").len()}`'})
    eventually(lambda: 'cannot list resource "secrets"' in admin.log("controller.log"))
    mount(admin, {"stamp.rhai": STAMP % '`${list("ConfigMap", #{ namespace: "outside" }).len()}`'})
    eventually(lambda: "namespace outside is not watched" in admin.log("controller.log"))
    assert admin.get("configmap/a", "-n", "inside")["data"] == {"stamp": "two"}

    address = re.search(r"http://127\S+", admin.log("controller.log"))[0]
    assert fetch(f"{address}/healthz") == (200, "ok")
    assert 'passes_total{controller="stamp"}' in fetch(f"{address}/metrics")[1]
    assert fetch(f"{address}/setpoint/v1/controllers")[0] == 401
