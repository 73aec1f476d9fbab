"""The examples whose scripts work with outside programs: nginx, and OpenSSL as the judge of certificates."""

import http.client
import http.server
import json
import shutil
import ssl
import subprocess
import threading
from pathlib import Path

from conftest import eventually
from machine import free_port

EXAMPLES = Path(__file__).parents[2] / "examples"
CALLER = """
const CONTROLS = #{ apiVersion: "example.com/v1", kind: "Call", effects: #{ from_object: #{ http: ["spec.url"] } } };

fn reconcile(it) {
    let options = #{ ca: it.spec.ca };
    try { set_status(#{ got: http("GET", it.spec.url, options).status }); } catch (why) { set_status(#{ got: why }); }
}
"""


def copy_example(project, name, path, old, new):
    shutil.copytree(EXAMPLES / name, project.root, dirs_exist_ok=True)
    text = (project.root / path).read_text()
    assert old in text
    return project.write(path, text.replace(old, new))


def get(project, kind, name):
    return json.loads(project.setpoint("get", kind, name, "-o", "json"))


def test_nginx_follows_its_routes_and_never_gets_a_bad_configuration(project):
    port = free_port()
    copy_example(project, "nginx", "manifests/links.yaml", "port: 8088", f"port: {port}")
    project.env["PATH"] += ":/usr/sbin"
    project.start()
    project.setpoint("status", "--wait")

    def redirect(path):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
        try:
            connection.request("GET", path)
            return connection.getresponse().getheader("Location")
        except ConnectionError:
            return None

    assert redirect("/docs") == "https://docs.example.com/"
    master = (project.root / "nginx/links.pid").read_text()
    route = "{apiVersion: example.com/v1, kind: Route, metadata: {name: b}, spec: {path: PATH, redirect: 'http://b'}}"
    project.write("manifests/b.yaml", route.replace("PATH", "/b"))
    eventually(lambda: redirect("/b") == "http://b")
    project.write("manifests/b.yaml", route.replace("PATH", "/docs"))
    eventually(lambda: "duplicate location" in get(project, "gateway", "links")["status"]["conditions"][0]["message"])
    assert redirect("/b") == "http://b"

    project.write("manifests/b.yaml", route.replace("PATH", "/b"))
    template = (project.root / "nginx/template.conf").read_text()
    project.write("nginx/template.conf", template.replace("redirect }}", "redirect }}/edited"))
    eventually(lambda: redirect("/b") == "http://b/edited")
    assert (project.root / "nginx/links.pid").read_text() == master


def test_a_certificate_passes_openssl_and_rotates(project):
    copy_example(project, "certificate", "manifests/web.yaml", "lifetime: 90d", "lifetime: 9s")
    authority = "{path: tls/ca.crt, secret: {name: web, key: ca.crt}}"
    project.write(
        "manifests/ca.yaml", f"{{apiVersion: setpoint.local/v1, kind: File, metadata: {{name: ca}}, spec: {authority}}}"
    )
    project.start("--runtime", "none")
    project.setpoint("status", "--wait")
    verify = "openssl verify -x509_strict -purpose sslserver -verify_hostname web.localhost -CAfile ca.crt web.crt"
    seen = set()

    def has_rotated():
        subprocess.run(verify.split(), cwd=project.root / "tls", check=True, capture_output=True)
        seen.add((project.root / "tls/web.crt").read_text())
        return len(seen) > 1

    eventually(has_rotated)
    assert (project.root / "tls/web.key").stat().st_mode & 0o777 == 0o600


def test_http_trusts_the_systems_authorities_or_the_one_that_it_is_given(project):
    for name in ("system", "own"):
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={0} -keyout {0}.key"
        sign = "-CA ca-{0}.crt -CAkey ca-{0}.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false"
        for line in (f"{make} -out {{0}}.crt".format(f"ca-{name}"), f"{make} {sign} -out {{0}}.crt".format(name)):
            subprocess.run(line.split(), cwd=project.root, check=True, capture_output=True)
    urls, servers = {}, []
    for name in ("system", "own"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(project.root / f"{name}.crt", project.root / f"{name}.key")
        servers.append(server := http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler))
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        urls[name] = f"https://127.0.0.1:{server.server_port}/"
    own = (project.root / "ca-own.crt").read_text()
    calls = {"system": {"url": urls["system"]}, "unknown": {"url": urls["own"]}, "own": {"url": urls["own"], "ca": own}}
    for name, spec in calls.items():
        call = {"apiVersion": "example.com/v1", "kind": "Call", "metadata": {"name": name}, "spec": spec}
        project.write(f"manifests/{name}.json", json.dumps(call))
    project.write("controllers/call.rhai", CALLER)
    project.env["SSL_CERT_FILE"] = str(project.root / "ca-system.crt")
    project.start("--runtime", "none")
    got = {name: eventually(lambda name=name: get(project, "call", name)["status"]["got"]) for name in calls}
    for server in servers:
        server.shutdown()
    # That handler knows no method.
    assert (got["system"], got["own"]) == (501, 501)
    assert "give the server's authority as `ca`" in got["unknown"]
