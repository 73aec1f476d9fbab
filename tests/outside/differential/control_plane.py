"""One control plane, Setpoint's or the reference's, with three Nodes, a kubelet on paper and a copy of its objects."""

import contextlib
import http.client
import queue
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "parity"))

from kube import ApiError, Cluster, eventually
from kubelet import confirm_stop, node, renew_lease, write_status

NODES = {"a": {"zone": "near"}, "b": {"zone": "near"}, "c": {"zone": "far"}}
VERSIONS = {
    "v1": ["Pod", "ReplicationController", "PersistentVolumeClaim", "Service", "Endpoints", "ServiceAccount"],
    "apps/v1": ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "ControllerRevision"],
    "batch/v1": ["Job"],
    "discovery.k8s.io/v1": ["EndpointSlice"],
    "policy/v1": ["PodDisruptionBudget"],
}
VERSION_OF = {kind: version for version, kinds in VERSIONS.items() for kind in kinds}


class ControlPlane:
    """A Pod whose image is called `bad` never gets ready. Every other Pod does, and runs until it is told otherwise."""

    def __init__(self, kubeconfig: Path) -> None:
        self.cluster = Cluster(str(kubeconfig))
        self.changed_at = defaultdict(float)
        self._objects = defaultdict(dict)
        self._pods = queue.Queue()
        self._closed = threading.Event()
        nodes = self.cluster.resource("v1", "nodes")
        for name, labels in NODES.items():
            nodes.create(node(name, labels, {"pods": "10000"}))
        jobs = [(self._follow, kind) for kind in VERSION_OF] + [(self._renew,), (self._play_kubelet,)]
        for job, *arguments in jobs:
            threading.Thread(target=self._until_closed, args=(job, *arguments), daemon=True).start()
        eventually(lambda: not any(it["spec"].get("taints") for it in nodes.items()), 120)

    def close(self) -> None:
        self._closed.set()

    def resource(self, kind, namespace=None):
        return self.cluster.resource(VERSION_OF[kind], kind.lower().removesuffix("s") + "s", namespace)

    def objects(self, namespace):
        return list(self._objects[namespace].values())

    def report(self, pod, outcome, exit_code=1):
        write_status(self.resource("Pod", pod["metadata"]["namespace"]), pod, outcome, exit_code)

    def _until_closed(self, job, *arguments):
        try:
            job(*arguments)
        except (OSError, http.client.HTTPException, ApiError):
            if not self._closed.is_set():
                raise

    def _follow(self, kind):
        version = self.resource(kind).version()
        while not self._closed.is_set():
            for event in self.resource(kind).watch(600, resourceVersion=version):
                item = event["object"] | {"kind": kind}
                meta = item["metadata"]
                version = meta["resourceVersion"]
                if event["type"] == "DELETED":
                    self._objects[meta["namespace"]].pop(meta["uid"], None)
                else:
                    self._objects[meta["namespace"]][meta["uid"]] = item
                self.changed_at[meta["namespace"]] = time.monotonic()
                if kind == "Pod":
                    self._pods.put((meta["namespace"], meta["uid"]))

    def _renew(self):
        while not self._closed.is_set():
            for name in NODES:
                renew_lease(self.cluster, name)
            self._closed.wait(5)

    def _play_kubelet(self):
        started = set()
        while not self._closed.is_set():
            namespace, uid = self._pods.get()
            pod = self._objects[namespace].get(uid)
            if not pod or not pod["spec"].get("nodeName"):
                continue
            # A Pod that has changed or gone meanwhile comes up again.
            with contextlib.suppress(ApiError):
                if "deletionTimestamp" in pod["metadata"]:
                    confirm_stop(self.resource("Pod", namespace), pod)
                elif uid not in started:
                    self.report(pod, "unready" if "bad" in pod["spec"]["containers"][0]["image"] else "ready")
                    started.add(uid)
