"""Logs, exec, cp and port forwarding to a real process, with kubectl and the Python client."""

import os
import pty
import re
import select
import sys
import termios
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import kubernetes
import pytest
import websocket
from conftest import eventually, program

SERVE = f"echo one; echo two; exec {sys.executable} -m http.server --bind $POD_IP $PORT 2>/dev/null >&2"


@pytest.fixture
def served(project):
    """A project whose Pod `web` serves the project's folder."""
    project.start()
    container = {
        "name": "main",
        "image": "host",
        "command": ["sh", "-c", SERVE],
        "ports": [{"containerPort": 18080}],
        "readinessProbe": {"tcpSocket": {"port": 18080}, "periodSeconds": 1},
    }
    project.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": [container]}})
    project.kubectl("wait", "pod/web", "--for=condition=Ready", "--timeout=60s")
    return project


def test_logs_exec_and_cp(served):
    assert served.quietly("kubectl", "logs", "web") == "one\ntwo\n"
    assert served.quietly("kubectl", "logs", "web", "-f", "--limit-bytes=5") == "one\nt"
    assert re.fullmatch(r"\d{4}-\S+Z two\n", served.quietly("kubectl", "logs", "web", "--tail=1", "--timestamps"))
    finished = served.attempt(
        "kubectl", "exec", "-i", "web", "--", "sh", "-c", "cat; echo $PORT >&2; exit 7", stdin="in"
    )
    assert (finished.returncode, finished.stdout, finished.stderr.split()[0]) == (7, "in", "18080")
    assert "no-such-program" in served.attempt("kubectl", "exec", "web", "--", "no-such-program").stderr

    content = os.urandom(5 << 20)
    (served.root / "sent").write_bytes(content)
    served.quietly("kubectl", "cp", "sent", "web:held")
    served.quietly("kubectl", "cp", "web:held", "returned")
    assert (served.root / "returned").read_bytes() == content


@pytest.mark.parametrize("name", ["kubectl", "setpoint"])
def test_a_terminal_passes_keys_and_its_size(served, name):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (31, 97))
    before, seen = termios.tcgetattr(theirs), bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 4096))
        return text in seen

    shell = served.start_process([program(name), "exec", "-it", "web", "--", "sh"], theirs, theirs)
    eventually(lambda: termios.tcgetattr(theirs) != before)
    eventually(lambda: os.write(ours, b"stty size\r") and shows(b"31 97"))
    os.write(ours, b"sh -c 'echo $((6 * 7)); exec sleep 600'\r")
    eventually(lambda: shows(b"42\r\n"))
    os.write(ours, b"\x03")
    eventually(lambda: os.write(ours, b"exit 3\r") and shows(b"") and shell.poll() is not None)
    assert shell.returncode == 3
    assert termios.tcgetattr(theirs) == before


@pytest.mark.parametrize("websockets", ["true", "false"])
def test_port_forward_carries_many_connections_at_once(served, websockets):
    served.env["KUBECTL_PORT_FORWARD_WEBSOCKETS"] = websockets
    content = os.urandom(2 << 20)
    (served.root / "big").write_bytes(content)
    served.spawn("forward.log", "kubectl", "port-forward", "--address=127.0.0.1", "web", ":18080")
    address = eventually(lambda: re.search(r"127\.0\.0\.1:\d+", served.log("forward.log")))[0]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with ThreadPoolExecutor(4) as threads:
        replies = threads.map(lambda _: direct.open(f"http://{address}/big", timeout=60).read(), range(8))
        assert all(reply == content for reply in replies)


def test_the_python_client_execs_and_forwards(served):
    api = kubernetes.client.CoreV1Api(kubernetes.config.new_client_from_config(str(served.kubeconfig)))
    execute, forward = api.connect_get_namespaced_pod_exec, api.connect_get_namespaced_pod_portforward
    assert kubernetes.stream.stream(execute, "web", "default", command=["echo", "hi"], stdout=True) == "hi\n"
    served.write("page", "content")
    connection = kubernetes.stream.portforward(forward, "web", "default", ports="18080").socket(18080)
    connection.sendall(b"GET /page HTTP/1.0\r\n\r\n")
    assert b"".join(iter(lambda: connection.recv(4096), b"")).endswith(b"\r\n\r\ncontent")


def test_a_websocket_that_names_no_protocol_forwards_too(served):
    config = kubernetes.client.Configuration()
    kubernetes.config.load_kube_config(str(served.kubeconfig), client_configuration=config)
    url = config.host.replace("https", "wss") + "/api/v1/namespaces/default/pods/web/portforward?ports=18080"
    token = f"Authorization: {next(iter(config.api_key.values()))}"
    with closing(websocket.create_connection(url, header=[token], sslopt={"ca_certs": config.ssl_ca_cert})) as tunnel:
        tunnel.send_binary(b"\0GET / HTTP/1.0\r\n\r\n")
        assert [tunnel.recv() for _ in range(3)][2].startswith(b"\0HTTP/1.0 200")
