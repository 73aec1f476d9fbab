"""The objects that benchmarks create."""

import json
import time
from collections.abc import Iterable

from kube import Object

POOL = {"bench": "true"}


def named(api_version: str, kind: str, name: str, **fields: object) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def template(app: str, image: str = "app:1") -> Object:
    """A Pod of ordinary size, for Nodes that run nothing."""
    container = {
        "name": "app",
        "image": image,
        "command": ["sleep", "infinity"],
        "env": [{"name": f"SETTING_{i}", "value": f"value-{i}"} for i in range(5)],
        "ports": [{"name": "http", "containerPort": 8080}],
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
    }
    spec = {"nodeSelector": POOL, "terminationGracePeriodSeconds": 0, "automountServiceAccountToken": False}
    return {"metadata": {"labels": {"app": app}}, "spec": {**spec, "containers": [container]}}


def workload(kind: str, name: str, **spec: object) -> Object:
    return named(
        "apps/v1", kind, name, spec={"selector": {"matchLabels": {"app": name}}, "template": template(name), **spec}
    )


def deployment(name: str, replicas: int) -> Object:
    return workload("Deployment", name, replicas=replicas)


def host_template(app: str, command: list[str], **spec: object) -> Object:
    containers = [{"name": "app", "image": "host", "command": command}]
    return {"metadata": {"labels": {"app": app}}, "spec": {"containers": containers, **spec}}


def host_deployment(name: str, command: list[str], replicas: int = 1, **spec: object) -> Object:
    return workload("Deployment", name, replicas=replicas, template=host_template(name, command), **spec)


def timestamp(fraction: str = "") -> str:
    return time.strftime(f"%Y-%m-%dT%H:%M:%S{fraction}Z", time.gmtime())


def node(name: str, pods: int) -> Object:
    room = {"cpu": "64", "memory": "256Gi", "pods": str(pods)}
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": timestamp(), "lastTransitionTime": timestamp()}
    body = named("v1", "Node", name, status={"capacity": room, "allocatable": room, "conditions": [ready]})
    body["metadata"]["labels"] = {"kubernetes.io/hostname": name, **POOL}
    return body


def as_file(objects: Iterable[Object]) -> str:
    return "".join(f"---\n{json.dumps(item)}\n" for item in objects)
