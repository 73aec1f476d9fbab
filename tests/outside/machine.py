"""A project whose daemon runs real Pods, as root or as an ordinary user, and the objects that its tests are made of."""

import http.client
import itertools
import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from conftest import Project, eventually, program

Object = dict[str, Any]
NOBODY = 65534
# What tests/tools/isolated gives its network besides loopback.
OUTER_ADDRESS = "192.0.2.1"
SERVER = ["python3", "-S", "pod_server.py"]
_ports = itertools.count(10_000 + 200 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]))


def free_port() -> int:
    """A port that no other test uses, on any address."""
    return next(_ports)


class Machine(Project):
    def __init__(self, root: Path, uid: int) -> None:
        super().__init__(root)
        self.uid = uid
        # A command that starts the daemon in its turn, such as `prlimit` with its options.
        self.wrapper: list[str] = []
        self.env |= {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "TMPDIR": str(root / "home")}
        shutil.copy(Path(__file__).with_name("pod_server.py"), root)
        # The ordinary user may not be able to enter the folder that the program was built in.
        self.binary = shutil.copy(program("setpoint"), root.parent) if uid else program("setpoint")
        for path in (root, *root.iterdir()):
            os.chown(path, uid, uid)

    def spawn(self, log: str, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        if name != "setpoint":
            return super().spawn(log, name, *arguments)
        user = [f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        return super().spawn(log, "/usr/bin/setpriv", *user, *self.wrapper, self.binary, *arguments)

    def declare(self, *objects: Object, file: str = "all") -> None:
        self.write(f"manifests/{file}.yaml", yaml.safe_dump_all(objects))

    def get(self, *arguments: str) -> Any:
        return json.loads(self.setpoint("get", *arguments, "-o", "json"))

    def pods(self, app: str) -> list[Object]:
        return self.get("pods", "-l", f"app={app}")["items"]

    def ready(self, app: str, count: int = 1) -> list[Object]:
        """Waits until the app has exactly this many Pods, all ready."""

        def check() -> list[Object]:
            pods = self.pods(app)
            assert [is_ready(pod) for pod in pods] == [True] * count, [pod["status"] for pod in pods]
            return pods

        return eventually(check)

    def finished(self, name: str) -> Object:
        return eventually(
            lambda: (status := self.get("pod", name)["status"])["phase"] in ("Succeeded", "Failed") and status
        )

    def container(self, pod: str, index: int = 0) -> Object:
        return self.get("pod", pod)["status"]["containerStatuses"][index]

    def waiting(self, pod: str, reason: str) -> str:
        """The message with which the Pod comes to wait for this reason."""
        return eventually(
            lambda: (why := self.container(pod)["state"]["waiting"])["reason"] == reason and why["message"]
        )

    def event(self, reason: str, about: str = "") -> str:
        def messages() -> list[str]:
            events = self.get("events")["items"]
            return [
                it["message"]
                for it in events
                if it["reason"] == reason and it["involvedObject"]["name"].startswith(about)
            ]

        return "\n".join(eventually(messages))

    def address(self, service: str) -> str:
        return eventually(lambda: self.get("service", service)["spec"]["clusterIP"])

    def shell(self, pod: str, script: str) -> str:
        return self.setpoint("exec", pod, "--", "sh", "-c", script).strip()

    def lines(self, file: str) -> list[str]:
        return self.log(file).splitlines() if (self.root / file).exists() else []

    def processes(self) -> dict[int, str]:
        """The command lines of the daemon, its shims and its Pods, known by the TMPDIR that they all inherit."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                if f"TMPDIR={self.env['TMPDIR']}".encode() in (folder / "environ").read_bytes().split(b"\0"):
                    found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ").strip()
            except OSError:
                pass
        return found


@contextmanager
def machine_of(user: str) -> Iterator[Machine]:
    assert os.geteuid() == 0, "these tests must be started as root, and drop to an ordinary user themselves"
    with tempfile.TemporaryDirectory(prefix="setpoint-") as folder:
        os.chmod(folder, 0o755)
        made = Machine(Path(folder, "project"), 0 if user == "root" else NOBODY)
        try:
            yield made
        finally:
            made.close()
            if made.process:
                print(made.log()[-8000:])


def is_ready(pod: Object) -> bool:
    conditions = {it["type"]: it["status"] for it in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def named(kind: str, name: str, api_version: str = "v1", **fields: Any) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": {"app": name}}, **fields}


def sh(script: str, name: str = "main", **fields: Any) -> Object:
    return {"name": name, "image": "host", "command": ["sh", "-c", script.replace("$$", "$$$$")], **fields}


def server(port: int, *arguments: str, **fields: Any) -> Object:
    probe = {"httpGet": {"path": "/", "port": port}, "periodSeconds": 1, "timeoutSeconds": 20}
    container = {"name": "main", "image": "host", "command": [*SERVER, *arguments], "ports": [{"containerPort": port}]}
    return container | {"readinessProbe": probe} | fields


def pod(name: str, *containers: Object, **spec: Any) -> Object:
    return named("Pod", name, spec={"containers": list(containers), **spec})


def template(app: str, container: Object, **spec: Any) -> Object:
    return {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container], **spec}}


def workload(name: str, container: Object, replicas: int = 1, kind: str = "Deployment", **spec: Any) -> Object:
    spec |= {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template(name, container)}
    return named(kind, name, "apps/v1", spec=spec)


def service(name: str, port: int, target: int | None = None, protocol: str = "TCP", **spec: Any) -> Object:
    ports = [{"port": port, "targetPort": target or port, "protocol": protocol}]
    return named("Service", name, spec={"selector": {"app": name}, "ports": ports, **spec})


def fetch(address: str, port: int, path: str = "/", method: str = "GET") -> str:
    """The body of a successful answer. Anything else is a failed assertion, which `eventually` tries again."""
    assert address.startswith("127.") or address == OUTER_ADDRESS
    connection = http.client.HTTPConnection(address, port, timeout=60)
    try:
        connection.request(method, path)
        response = connection.getresponse()
        assert response.status == 200
        return response.read().decode()
    except (OSError, http.client.HTTPException) as error:
        raise AssertionError(error) from error
    finally:
        connection.close()


class Load:
    """Steady requests, half of them on kept-alive connections. Nothing is ever retried."""

    def __init__(self, address: str, port: int, path: str = "/") -> None:
        self.answers: list[str] = []
        self.failures: list[str] = []
        self._done = threading.Event()
        self._threads = [threading.Thread(target=self._ask, args=(address, port, path, n % 2)) for n in range(4)]

    def _ask(self, address: str, port: int, path: str, keeps_alive: int) -> None:
        connection = http.client.HTTPConnection(address, port, timeout=60)
        while not self._done.wait(0.02):
            try:
                connection.request("GET", path)
                response = connection.getresponse()
                (self.answers if response.status == 200 else self.failures).append(response.read().decode())
            except (OSError, http.client.HTTPException) as error:
                self.failures.append(f"{time.strftime('%X')} {error!r}, keeps alive: {keeps_alive}")
                connection.close()
            if not keeps_alive:
                connection.close()
        connection.close()

    def __enter__(self) -> "Load":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        for thread in self._threads:
            thread.join()
