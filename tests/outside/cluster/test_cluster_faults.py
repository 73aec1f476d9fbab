"""The built-in scripts as the only controllers of a real API server, while things go wrong around them."""

import json
import signal

import pytest
from conftest import eventually
from faults import FaultyProxy
from reference import reference_cluster

REPLICAS = 6
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with reference_cluster(tmp_path_factory.mktemp("cluster"), "--bare") as cluster:
        yield cluster


@pytest.fixture
def admin(project, cluster):
    project.env["KUBECONFIG"] = str(cluster.kubeconfig)
    project.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
    yield project
    print(*(path.read_text() for path in project.root.glob("*.log")))


def workload(kind, name, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "app", "image": "app:1"}]}}
    spec |= {"selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def pods(project, app):
    return project.get("pods", "-l", f"app={app}")["items"]


def pods_ever_made(project):
    """By the API server's own count since it started, which no controller's tidying can hide."""
    lines = project.kubectl("get", "--raw", "/metrics").splitlines()
    marks = ["apiserver_request_total{", 'code="201"', 'resource="pods"', 'subresource=""']
    return sum(int(line.split()[-1]) for line in lines if all(mark in line for mark in marks))


def start(project, log, lease):
    flags = ["--enable", "deployment,replicaset", "--lease", lease]
    return project.spawn(log, "setpoint", "run", "--cluster", *flags)


class Rollout:
    """A Deployment whose Pods get ready only when the test says so, one at a time."""

    def __init__(self, project, name):
        self.project, self.name, self.seen = project, name, set()
        strategy = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
        project.apply(workload("Deployment", name, replicas=REPLICAS, strategy=strategy))
        self.advance(REPLICAS)
        project.kubectl("set", "image", f"deployment/{name}", "app=app:2")

    def unready(self):
        present = pods(self.project, self.name)
        if len(present) > REPLICAS + 1:
            pytest.fail(f"{len(present)} Pods are more than the surge allows")
        self.seen |= {pod["metadata"]["name"] for pod in present}
        return [pod["metadata"]["name"] for pod in present if pod["status"]["phase"] == "Pending"]

    def advance(self, steps):
        for _ in range(steps):
            pod = eventually(self.unready, 90)[0]
            self.project.kubectl("patch", "pod", pod, "--subresource=status", "-p", json.dumps({"status": READY}))

    def expect_done(self):
        self.project.kubectl("rollout", "status", f"deployment/{self.name}", "--timeout=90s")
        assert not self.unready()
        assert [pod["spec"]["containers"][0]["image"] for pod in pods(self.project, self.name)] == ["app:2"] * REPLICAS
        assert len(self.seen) == 2 * REPLICAS


def test_a_second_replica_finishes_the_rollout_of_a_killed_leader(admin):
    made = pods_ever_made(admin)
    leader = start(admin, "first.log", "killed")
    eventually(lambda: "leading" in admin.log("first.log"))
    second = start(admin, "second.log", "killed")
    eventually(lambda: "standing by" in admin.log("second.log"))
    rollout = Rollout(admin, "killed")
    rollout.advance(2)
    assert "leading" not in admin.log("second.log")
    leader.send_signal(signal.SIGKILL)
    rollout.advance(REPLICAS - 2)
    rollout.expect_done()
    assert pods_ever_made(admin) - made == 2 * REPLICAS

    second.terminate()
    assert second.wait(60) == 0
    assert "holderIdentity" not in admin.get("lease/killed")["spec"]


def test_a_rollout_survives_a_restart_of_the_api_server(admin, cluster):
    controller = start(admin, "controller.log", "restarted")
    rollout = Rollout(admin, "restarted")
    rollout.advance(2)
    cluster.restart_api_server()
    rollout.advance(REPLICAS - 2)
    rollout.expect_done()
    assert controller.poll() is None


def test_lost_replies_throttling_and_late_or_expired_watches_cause_no_surplus(admin, cluster):
    made = pods_ever_made(admin)
    proxy = FaultyProxy(cluster.kubeconfig)
    direct = admin.env
    admin.env = direct | {"KUBECONFIG": str(admin.write("through-proxy", proxy.kubeconfig()))}
    admin.spawn("controller.log", "setpoint", "run", "--cluster", "--enable", "replicaset")
    admin.env = direct
    admin.apply(workload("ReplicaSet", "faulty", replicas=20))
    for replicas in (20, 5, 12):
        admin.kubectl("scale", "replicaset/faulty", f"--replicas={replicas}")
        eventually(lambda wanted=replicas: admin.get("replicaset/faulty")["status"]["replicas"] == wanted)
        assert len(pods(admin, "faulty")) == replicas
    assert pods_ever_made(admin) - made == 20 + 7
    assert all(proxy.faults[fault] for fault in ("lost", "timed out", "throttled", "expired"))
    assert proxy.watched == {"pods", "replicasets"}
    proxy.shutdown()


def test_a_kind_that_a_script_defines_is_installed_and_follows_its_script(admin):
    script = """
        const CONTROLS = #{ apiVersion: "example.com/v1", kind: "Note", schema: #{ %s }, columns: ["status.size"] };
        fn reconcile(note) { set_status(#{ size: note.spec.size }); }
    """
    admin.write("controllers/note.rhai", script % 'size: #{ type: "integer", "default": 3 }')
    admin.spawn("controller.log", "setpoint", "run", "--cluster")
    eventually(lambda: admin.kubectl("wait", "--for=condition=Established", "crd/notes.example.com"))
    admin.apply({"apiVersion": "example.com/v1", "kind": "Note", "metadata": {"name": "a"}})
    eventually(lambda: admin.kubectl("get", "notes").split()[:5] == ["NAME", "SIZE", "AGE", "a", "3"])
    admin.write("controllers/note.rhai", script % 'size: "integer", colour: "string"')
    eventually(lambda: "colour" in str(admin.get("crd/notes.example.com")["spec"]))


def test_a_script_for_every_kind_follows_a_kind_that_is_defined_later(admin):
    admin.spawn("controller.log", "setpoint", "run", "--cluster", "--enable", "garbage-collector")
    eventually(lambda: "the controllers are running" in admin.log("controller.log"))
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Late", "plural": "lates"}}
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    admin.apply(definition | {"metadata": {"name": "lates.example.com"}})
    admin.kubectl("wait", "--for=condition=Established", "crd/lates.example.com")
    gone = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "0"}
    for name, owners in [("kept", []), ("orphan", [gone])]:
        admin.apply(
            {"apiVersion": "example.com/v1", "kind": "Late", "metadata": {"name": name, "ownerReferences": owners}}
        )
    eventually(lambda: admin.kubectl("get", "lates", "-o", "name").split() == ["late.example.com/kept"])


def test_a_script_that_never_settles_is_slowed_down_and_named(admin):
    script = """
        const CONTROLS = #{ apiVersion: "v1", kind: "ConfigMap", labels: #{ restless: "yes" } };
        fn reconcile(map) { patch(map, #{ data: #{ turns: `${map.data.turns.parse_int() + 1}` } }); }
    """
    admin.write("controllers/restless.rhai", script)
    metadata = {"name": "restless", "labels": {"restless": "yes"}}
    admin.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"turns": "0"}})
    admin.spawn("controller.log", "setpoint", "run", "--cluster")
    eventually(lambda: "data.turns of ConfigMap/restless is written again and again" in admin.log("controller.log"))
    assert int(admin.get("configmap/restless")["data"]["turns"]) < 250
