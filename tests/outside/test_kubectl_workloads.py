"""kubectl's commands that depend on the controllers: rollout, autoscale, cordon and drain."""

from collections import Counter

import pytest
from conftest import eventually

WEB = {"app": "web"}


def manifest(api_version, kind, name, spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def workload(kind, name="web", **spec):
    container = {"name": "main", "image": "web:1", "resources": {"requests": {"cpu": "100m"}}}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    return manifest("apps/v1", kind, name, {"selector": {"matchLabels": {"app": name}}, "template": template, **spec})


def add_nodes(daemon, *names):
    daemon.apply(*(manifest("v1", "Node", name, {}) for name in names))
    eventually(lambda: [node["spec"].get("taints") for node in daemon.get("nodes")["items"]] == [None] * len(names))


def pods(daemon, app="web"):
    return daemon.get("pods", "-l", f"app={app}")["items"]


def rolled_out_images(daemon, target):
    daemon.kubectl("rollout", "status", target, "--timeout=60s")
    live = (pod for pod in pods(daemon) if "deletionTimestamp" not in pod["metadata"])
    return [pod["spec"]["containers"][0]["image"] for pod in live]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_rollout_status_history_undo_and_restart(daemon, kind):
    target = f"{kind.lower()}/web"
    add_nodes(daemon, "a", "b")
    daemon.apply(workload(kind) if kind == "DaemonSet" else workload(kind, replicas=2))
    assert rolled_out_images(daemon, target) == ["web:1"] * 2
    daemon.kubectl("set", "image", target, "main=web:2")
    assert rolled_out_images(daemon, target) == ["web:2"] * 2
    assert "web:1" in daemon.kubectl("rollout", "history", target, "--revision=1")

    daemon.kubectl("rollout", "undo", target)
    assert rolled_out_images(daemon, target) == ["web:1"] * 2
    assert [line.split()[0] for line in daemon.kubectl("rollout", "history", target).strip().splitlines()[2:]] == [
        "2",
        "3",
    ]

    before = {pod["metadata"]["uid"] for pod in pods(daemon)}
    daemon.kubectl("rollout", "restart", target)
    assert rolled_out_images(daemon, target) == ["web:1"] * 2
    eventually(lambda: before.isdisjoint(pod["metadata"]["uid"] for pod in pods(daemon)))


def test_a_paused_rollout_waits_until_it_is_resumed(daemon):
    daemon.apply(workload("Deployment"))
    assert rolled_out_images(daemon, "deployment/web") == ["web:1"]
    daemon.kubectl("rollout", "pause", "deployment/web")
    daemon.kubectl("set", "image", "deployment/web", "main=web:2")
    eventually(lambda: daemon.get("deployment/web")["status"]["observedGeneration"] == 3)
    assert len(daemon.get("replicasets")["items"]) == 1
    daemon.kubectl("rollout", "resume", "deployment/web")
    assert rolled_out_images(daemon, "deployment/web") == ["web:2"]


def test_autoscale_follows_the_simulated_load(daemon):
    daemon.apply(workload("Deployment"))
    daemon.kubectl("annotate", "deployment/web", "setpoint.local/simulate-cpu=200m")
    daemon.kubectl("rollout", "status", "deployment/web")
    daemon.kubectl("autoscale", "deployment/web", "--max=9", "--cpu=50%")
    eventually(lambda: len(pods(daemon)) == 4)


def test_drain_moves_pods_within_their_budget_and_leaves_the_node_cordoned(daemon):
    def places():
        return Counter(pod["spec"].get("nodeName") for pod in pods(daemon))

    add_nodes(daemon, "a", "b")
    budget = manifest("policy/v1", "PodDisruptionBudget", "web", {"minAvailable": 3, "selector": {"matchLabels": WEB}})
    daemon.apply(workload("Deployment", replicas=4), workload("DaemonSet", "agent"), budget)
    eventually(lambda: places() == {"a": 2, "b": 2})

    daemon.kubectl("cordon", "b")
    blocked = daemon.attempt("kubectl", "drain", "a", "--ignore-daemonsets", "--timeout=3s")
    assert "disruption budget" in blocked.stderr
    eventually(lambda: places() == {"a": 1, "b": 2, None: 1})

    daemon.kubectl("uncordon", "b")
    daemon.kubectl("drain", "a", "--ignore-daemonsets", "--timeout=60s")
    eventually(lambda: places() == {"b": 4})
    assert daemon.get("node/a")["spec"]["unschedulable"]
    assert len(pods(daemon, "agent")) == 2
