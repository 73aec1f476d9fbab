"""A Kubernetes API client that is cheap enough to share a small machine with the server it measures."""

import base64
import http.client
import json
import re
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from usage import until

Object = dict[str, Any]


class ApiError(Exception):
    def __init__(self, code: int, body: bytes) -> None:
        super().__init__(f"{code}: {body.decode()}")
        self.code = code


class Cluster:
    """The server of a kubeconfig with one cluster, an embedded CA and a token. Threads may share it."""

    def __init__(self, kubeconfig: Path) -> None:
        keys = r"\b(server|token|certificate-authority-data)[\"']?: *[\"']?([^\s\"',}]+)"
        config = dict(re.findall(keys, kubeconfig.read_text()))
        self.kubeconfig = kubeconfig
        self.headers = {"Authorization": f"Bearer {config['token']}", "Accept": "application/json"}
        self._tls = ssl.create_default_context(cadata=base64.b64decode(config["certificate-authority-data"]).decode())
        self._address = urlsplit(config["server"]).netloc
        self._local = threading.local()

    def connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self._address, context=self._tls, timeout=900)

    def send(self, method: str, path: str, body: Object | None = None, **query: Any) -> bytes:
        if time.monotonic() - getattr(self._local, "used", -60.0) > 5:
            self._local.connection = self.connect()
        self._local.used = time.monotonic()
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        payload = None if body is None else json.dumps(body).encode()
        target = f"{path}?{urlencode(query)}" if query else path
        self._local.connection.request(method, target, payload, {**self.headers, "Content-Type": content_type})
        reply = self._local.connection.getresponse()
        content: bytes = reply.read()
        if reply.status >= 300:
            raise ApiError(reply.status, content)
        return content

    def answers(self, path: str) -> bool:
        try:
            self.send("GET", path)
        except (OSError, ApiError, http.client.HTTPException):
            self._local.used = -60.0
            return False
        return True

    def resource(self, api_version: str, plural: str, namespace: str | None = "default") -> "Resource":
        root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        return Resource(self, f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}")


class Resource:
    """One collection. A name may carry a subresource: "web/scale"."""

    def __init__(self, cluster: Cluster, path: str) -> None:
        self.cluster, self.path = cluster, path

    def create(self, body: Object) -> None:
        self.cluster.send("POST", self.path, body)

    def patch(self, name: str, body: Object) -> None:
        self.cluster.send("PATCH", f"{self.path}/{name}", body)

    def delete(self, name: str) -> None:
        options = {"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background"}
        self.cluster.send("DELETE", f"{self.path}/{name}", options)

    def find(self, name: str) -> Object:
        """Empty if there is no such object."""
        try:
            return dict(json.loads(self.cluster.send("GET", f"{self.path}/{name}")))
        except ApiError as error:
            if error.code != 404:
                raise
            return {}

    def items(self, **query: Any) -> list[Object]:
        return list(json.loads(self.cluster.send("GET", self.path, **query))["items"])

    def version(self) -> str:
        return str(json.loads(self.cluster.send("GET", self.path, limit=1))["metadata"]["resourceVersion"])

    def await_status(self, names: Iterable[str], check: Callable[[Object], bool]) -> None:
        """Asks for one object at a time, which costs the server far less than watching all of them change."""
        for name in names:
            self._await_status(name, check)

    def await_rollout(self, name: str, count: int, *fields: str) -> None:
        """Waits until the status is about the latest change, and has `count` in each of the fields."""

        def is_done() -> bool:
            found = self.find(name)
            status = found.get("status", {})
            is_current = status.get("observedGeneration") == found["metadata"]["generation"]
            return is_current and all(status.get(field) == count for field in fields)

        until(is_done, f"the rollout of {self.path}/{name}", pause=0.01)

    def _await_status(self, name: str, check: Callable[[Object], bool]) -> None:
        until(lambda: check(self.find(name).get("status", {})), f"{self.path}/{name}", pause=0.01)


class EventCounter:
    """Counts one type of watch event without parsing it."""

    def __init__(self, resource: Resource, event_type: str, **query: str) -> None:
        self._resource, self._query = resource, query
        self._marker, self._seen, self._last_lines = f'"type":"{event_type}"'.encode(), 0, b""
        self._open(resource.version())

    def _open(self, version: str) -> None:
        options = urlencode({"watch": "true", "resourceVersion": version, **self._query})
        self._connection = self._resource.cluster.connect()
        self._connection.request("GET", f"{self._resource.path}?{options}", headers=self._resource.cluster.headers)
        self._reply, self._version, self._rest = self._connection.getresponse(), version, b""

    def _resume(self) -> None:
        """A server may close a watch that falls behind; carry on after the last event."""
        self._connection.close()
        last = json.loads(self._last_lines.rpartition(b"\n")[2] or "{}")
        if self._reply.status != 200 or last.get("type") == "ERROR":
            sys.exit(f"the watch failed after {self._seen} events: {self._reply.status} {last}")
        self._open(last["object"]["metadata"]["resourceVersion"] if last else self._version)

    def wait_for(self, total: int) -> None:
        while self._seen < total:
            if not (chunk := self._reply.read1(1 << 20)):
                self._resume()
            whole, _, self._rest = (self._rest + chunk).rpartition(b"\n")
            self._seen += whole.count(self._marker)
            self._last_lines = whole or self._last_lines

    def close(self) -> None:
        self._connection.close()
