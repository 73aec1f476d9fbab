"""How scripts reach a real API server: versions, odd characters, credentials and proxies."""

import json
import re
import select
import socket
import ssl
import subprocess
import threading
import urllib.error
import urllib.request
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from conftest import eventually
from test_cluster_faults import admin, cluster  # noqa: F401

pytestmark = pytest.mark.usefixtures("admin")

MIRROR = """
const CONTROLS = #{ apiVersion: "v1", kind: "ConfigMap", labels: #{ mirror: "yes" } };
fn reconcile(it) {
    ensure(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: `${it.metadata.name}-copy` }, data: it.data });
}
"""
WIDGET = """
const CONTROLS = #{ apiVersion: "example.com/VERSION", kind: "Widget" };
fn reconcile(widget) { set_status(#{ seen: `${widget.apiVersion} ${widget.spec.keys()}` }); }
fn finalize(widget) { true }
"""
EVERYTHING = 'const CONTROLS = #{ kind: "*", labels: #{ none: "has" } };\nfn reconcile(object) {}'


@contextmanager
def serving(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.seen = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Converter(BaseHTTPRequestHandler):
    """v1's `size` is v2's `count`."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        version = request["desiredAPIVersion"]
        field = "count" if version.endswith("v2") else "size"
        objects = [it | {"apiVersion": version, "spec": {field: sum(it["spec"].values())}} for it in request["objects"]]
        review["response"] = {"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())


class Tunnel(BaseHTTPRequestHandler):
    """A proxy that takes every host for this machine."""

    def do_CONNECT(self):
        self.server.seen.append(self.path)
        with socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as upstream:
            self.send_response(200)
            self.end_headers()
            other = {upstream: self.connection, self.connection: upstream}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)


def start(project, lease, kubeconfig=None):
    """Returns the address of the health check."""
    own = project.env["KUBECONFIG"]
    project.env["KUBECONFIG"] = str(kubeconfig or own)
    project.spawn(f"{lease}.log", "setpoint", "run", "--cluster", "--lease", lease)
    project.env["KUBECONFIG"] = own
    eventually(lambda: "the controllers are running" in project.log(f"{lease}.log"))
    return re.search(r"http://[\d.:]+", project.log(f"{lease}.log"))[0] + "/healthz"


def mirror(project, name, text="a"):
    meta = {"name": name, "labels": {"mirror": "yes"}}
    original = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {"text": text}}
    project.kubectl("create", "--raw", "/api/v1/namespaces/default/configmaps", "-f", "-", stdin=json.dumps(original))
    return eventually(lambda: project.get("configmap", f"{name}-copy"))["data"]["text"]


def kubeconfig_with(project, server=None, user=None):
    with open(project.env["KUBECONFIG"]) as file:
        config = yaml.safe_load(file)
    reached = config["clusters"][0]["cluster"]
    if server:
        reached |= {"server": reached["server"].replace("127.0.0.1", server), "tls-server-name": "127.0.0.1"}
    config["users"][0]["user"] = user or config["users"][0]["user"]
    return project.write("other-kubeconfig", json.dumps(config))


def test_ensure_carries_every_character(project):
    project.write("controllers/mirror.rhai", MIRROR)
    start(project, "characters")
    text = " ".join(map(chr, [*range(0x180), 0x2028, 0x2029, 0xFEFF, 0xFFFD, 0xFFFE, 0xFFFF, 0x1F600, 0x10FFFF]))
    assert mirror(project, "characters", text) == text


def test_a_script_gets_the_version_that_it_names_through_the_webhook(project):
    names = ["-subj", "/CN=converter", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key", "-out", "cert", *names]
    subprocess.run(command, cwd=project.root, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(project.root / "cert", project.root / "key")

    def version(name, field):
        parts = {"spec": {field: {"type": "integer"}}, "status": {"seen": {"type": "string"}}}
        parts["status"]["observedGeneration"] = {"type": "integer"}
        schema = {"type": "object", "properties": {k: {"type": "object", "properties": v} for k, v in parts.items()}}
        more = {"schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}}
        return {"name": name, "served": True, "storage": name == "v1", **more}

    with serving(Converter, tls) as converter:
        client = {"url": f"https://127.0.0.1:{converter.server_port}/"}
        client["caBundle"] = b64encode((project.root / "cert").read_bytes()).decode()
        spec = {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}}
        spec["versions"] = [version("v1", "size"), version("v2", "count")]
        spec["conversion"] = {"strategy": "Webhook"}
        spec["conversion"]["webhook"] = {"conversionReviewVersions": ["v1"], "clientConfig": client}
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        project.apply(head | {"metadata": {"name": "widgets.example.com"}, "spec": spec})

        def make(name):
            project.apply(
                {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": {"size": 3}}
            )
            return True

        # This script has the kind watched in the stored version before another names the other.
        project.write("controllers/everything.rhai", EVERYTHING)
        eventually(lambda: make("early"))
        start(project, "versions")
        project.write("controllers/widget.rhai", WIDGET.replace("VERSION", "v2"))
        assert eventually(lambda: project.get("widget", "early")["status"]["seen"]) == 'example.com/v2 ["count"]'
        make("late")
        assert eventually(lambda: project.get("widget", "late")["status"]["seen"]) == 'example.com/v2 ["count"]'

        project.write("controllers/older.rhai", WIDGET.replace("VERSION", "v1"))
        eventually(lambda: "widgets.example.com is already read as v2" in project.log("versions.log"))
        project.kubectl("delete", "widgets", "--all", "--timeout=60s")


def test_refused_credentials_are_renewed_and_until_then_the_leader_is_unhealthy(project):
    def issue(account):
        project.kubectl("create", "serviceaccount", account)
        rights = ["--clusterrole=cluster-admin", f"--serviceaccount=default:{account}"]
        project.kubectl("create", "clusterrolebinding", account, *rights)
        status = {"token": project.kubectl("create", "token", account).strip()}
        project.write(
            "credential", json.dumps({"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "status": status})
        )

    def health():
        try:
            return urllib.request.urlopen(address).status
        except urllib.error.HTTPError as error:
            return error.code

    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "cat",
        "args": [str(project.root / "credential")],
    }
    issue("first")
    project.write("controllers/mirror.rhai", MIRROR)
    address = start(
        project, "credentials", kubeconfig_with(project, user={"exec": plugin | {"interactiveMode": "Never"}})
    )
    assert health() == 200
    project.kubectl("delete", "serviceaccount", "first")
    eventually(lambda: health() == 503 and "no controller can write" in project.log("credentials.log"))
    issue("second")
    assert mirror(project, "credentials") == "a"
    assert health() == 200


@pytest.mark.parametrize(
    ("server", "exempt", "is_proxied"), [("api.test", "", True), (None, "", False), (None, "*", False)]
)
def test_the_proxy_variables_work_as_for_kubectl(project, server, exempt, is_proxied):
    name = f"proxy-{len(exempt)}-{int(is_proxied)}"
    project.write("controllers/mirror.rhai", MIRROR)
    with serving(Tunnel) as proxy:
        project.env |= {"HTTPS_PROXY": f"http://127.0.0.1:{proxy.server_port}", "NO_PROXY": exempt}
        start(project, name, kubeconfig_with(project, server))
        assert mirror(project, name) == "a"
        assert {it.split(":")[0] for it in proxy.seen} == ({"api.test"} if is_proxied else set())
        project.close()
