"""One API server, Setpoint's or the reference's, as the differential tests speak to it."""

import http.client
import json
import ssl
from base64 import b64decode
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml
from conftest import eventually

Object = dict[str, Any]

NAMESPACE = "differential"


class Server:
    def __init__(self, kubeconfig: Path) -> None:
        config = yaml.safe_load(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        inline = cluster.get("certificate-authority-data")
        authority = b64decode(inline).decode() if inline else Path(cluster["certificate-authority"]).read_text()
        tls = ssl.create_default_context(cadata=authority)
        self.connection = http.client.HTTPSConnection(urlsplit(cluster["server"]).netloc, context=tls, timeout=60)
        token = config["users"][0]["user"]["token"]
        self.warnings: list[str] = []
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def send(self, method: str, path: str, body: Any = None) -> tuple[int, Any]:
        form = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        self.connection.request(method, path, None if body is None else json.dumps(body), self.headers | form)
        reply = self.connection.getresponse()
        text, self.warnings = reply.read(), reply.headers.get_all("Warning", [])
        return reply.status, json.loads(text) if text.startswith(b"{") else {"message": text.decode()}

    def collection(self, sample: Object, namespace: str = NAMESPACE) -> str:
        version = sample["apiVersion"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        resources = eventually(lambda: self.send("GET", root)[1]["resources"])
        resource = next(it for it in resources if it["kind"] == sample["kind"] and "/" not in it["name"])
        return (
            f"{root}/namespaces/{namespace}/{resource['name']}"
            if resource["namespaced"]
            else f"{root}/{resource['name']}"
        )

    def create(self, sample: Object, namespace: str = NAMESPACE) -> None:
        code, reply = self.send("POST", self.collection(sample, namespace), sample)
        assert code in (201, 409), reply
