"""Starts and stops the two control planes, each on loopback in a temporary folder."""

import base64
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import peers
from kube import Cluster
from usage import until
from workloads import node

DEFAULT_BINARY = Path(__file__).resolve().parent.parent / "target/dist/setpoint"


def binary() -> Path:
    path = Path(os.environ.get("SETPOINT_BIN", DEFAULT_BINARY)).resolve()
    if not path.exists():
        sys.exit(f"{path} is missing; run `cargo build --profile dist` or set SETPOINT_BIN")
    return path


class Server:
    cluster: Cluster
    start_seconds: float

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes: list[subprocess.Popen[bytes]] = []

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self.processes]

    def launch(self, *command: str | Path) -> None:
        with (self.folder / "log").open("ab") as log:
            self.processes.append(
                subprocess.Popen(command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            )

    def alive(self) -> bool:
        if any(process.poll() is not None for process in self.processes):
            sys.exit(f"a server has ended:\n{(self.folder / 'log').read_text()[-3000:]}")
        return True


class Setpoint(Server):
    def __init__(self, folder: Path, flags: tuple[str, ...]) -> None:
        super().__init__(folder)
        self.flags = flags
        self.state = folder / ".setpoint"
        for name in ("STATE", "MANIFESTS", "CONTROLLERS"):
            os.environ.pop(f"SETPOINT_{name}", None)
        (folder / "manifests").mkdir()
        (folder / "controllers").mkdir()

    def start(self) -> None:
        kubeconfig = self.state / "kubeconfig"
        kubeconfig.unlink(missing_ok=True)
        started = time.perf_counter()
        self.launch(binary(), "run", *self.flags)
        until(lambda: self.alive() and kubeconfig.exists(), "the kubeconfig", pause=0.001)
        self.cluster = Cluster(kubeconfig)
        until(lambda: self.alive() and self.cluster.answers("/readyz"), "/readyz", pause=0.001)
        self.start_seconds = time.perf_counter() - started

    def stop(self) -> None:
        while self.processes:
            process = self.processes.pop()
            process.terminate()
            process.wait()

    def command(self, *arguments: str) -> str:
        finished = subprocess.run([binary(), *arguments], cwd=self.folder, capture_output=True, text=True, check=False)
        if finished.returncode:
            sys.exit(f"setpoint {' '.join(arguments)} failed:\n{finished.stdout}{finished.stderr}")
        return finished.stdout

    def save(self, name: str, text: str) -> None:
        (self.folder / "manifests" / name).write_text(text)

    def add_nodes(self, count: int, pods_each: int) -> None:
        nodes = self.cluster.resource("v1", "nodes", None)
        for i in range(count):
            nodes.create(node(f"bench-{i}", pods_each))


@contextmanager
def setpoint(*flags: str, start: bool = True) -> Iterator[Setpoint]:
    with tempfile.TemporaryDirectory(prefix="setpoint-bench-") as folder:
        server = Setpoint(Path(folder), flags)
        try:
            if start:
                server.start()
            yield server
        finally:
            server.stop()


class Kubernetes(Server):
    """etcd, the API server, the controller manager and the scheduler, with client rate limits lifted."""

    def start(self, bare: bool) -> None:
        programs, token = peers.kubernetes(), secrets.token_hex(16)
        api, client, peer = free_ports(3)
        etcd, etcd_peer = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
        authority = self.folder / "certs/apiserver.crt"
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        subprocess.run(["openssl", "genrsa", "-out", self.folder / "sa.key", "2048"], check=True, capture_output=True)

        started = time.perf_counter()
        etcd_flags = f"""--data-dir etcd --quota-backend-bytes 8000000000 --initial-cluster default={etcd_peer}
            --listen-client-urls {etcd} --advertise-client-urls {etcd}
            --listen-peer-urls {etcd_peer} --initial-advertise-peer-urls {etcd_peer}"""
        self.launch(programs / "etcd", *etcd_flags.split())
        api_flags = f"""--etcd-servers {etcd} --cert-dir certs --secure-port {api} --endpoint-reconciler-type none
            --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --service-cluster-ip-range 10.96.0.0/16
            --token-auth-file tokens.csv --authorization-mode RBAC --service-account-issuer https://127.0.0.1:{api}
            --service-account-key-file sa.key --service-account-signing-key-file sa.key"""
        self.launch(programs / "kube-apiserver", *api_flags.split())
        until(lambda: self.alive() and (self.folder / "certs/apiserver.key").exists(), "the API server's certificate")
        self.cluster = Cluster(write_kubeconfig(self.folder / "kubeconfig", api, authority, token))
        until(lambda: self.alive() and self.cluster.answers("/readyz"), "/readyz", pause=0.05)
        if bare:
            return

        client_flags = (
            "--kubeconfig kubeconfig --secure-port 0 --leader-elect=false --kube-api-qps 10000 --kube-api-burst 10000"
        )
        manager_flags = f"""{client_flags} --service-account-private-key-file sa.key --root-ca-file certs/apiserver.crt
            --allocate-node-cidrs --cluster-cidr 10.128.0.0/9"""
        self.launch(programs / "kube-controller-manager", *manager_flags.split())
        self.launch(programs / "kube-scheduler", *client_flags.split())
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        until(lambda: self.alive() and self.cluster.answers(account), "the default ServiceAccount", pause=0.05)
        self.start_seconds = time.perf_counter() - started


@contextmanager
def kubernetes(bare: bool = False) -> Iterator[Kubernetes]:
    with tempfile.TemporaryDirectory(prefix="setpoint-bench-") as folder:
        server = Kubernetes(Path(folder))
        try:
            server.start(bare)
            yield server
        finally:
            for process in reversed(server.processes):
                process.kill()
                process.wait()


def free_ports(count: int) -> list[int]:
    held = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in held]
    for listener in held:
        listener.close()
    return ports


def write_kubeconfig(path: Path, port: int, authority: Path, token: str) -> Path:
    cluster = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority-data": base64.b64encode(authority.read_bytes()).decode(),
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "bench",
        "clusters": [{"name": "bench", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "admin"}}],
    }
    path.write_text(json.dumps(config))
    return path
