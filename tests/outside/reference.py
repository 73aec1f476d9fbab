"""A real Kubernetes control plane on loopback, for tests that compare with it or run against it."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from conftest import eventually, program

SCRIPT = Path(__file__).parents[1] / "tools" / "reference-cluster"


class Reference:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"

    def is_ready(self) -> bool:
        command = [program("kubectl"), "--kubeconfig", str(self.kubeconfig), "get", "--raw", "/readyz"]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    def restart_api_server(self) -> None:
        """Kills it and starts it again as it was."""
        record = self.folder / "kube-apiserver.pid"
        pid = int(record.read_text())
        description = Path(f"/proc/{pid}/cmdline")
        command = description.read_bytes().rstrip(b"\0").split(b"\0")
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: not self.is_ready())
        with (self.folder / "kube-apiserver.log").open("ab") as log:
            server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        record.write_text(f"{server.pid}\n")
        eventually(self.is_ready, 120)


@contextmanager
def reference_cluster(folder: Path, *flags: str) -> Iterator[Reference]:
    try:
        subprocess.run([SCRIPT, "up", folder, *flags], check=True)
        yield Reference(folder)
    finally:
        subprocess.run([SCRIPT, "down", folder], check=True)
