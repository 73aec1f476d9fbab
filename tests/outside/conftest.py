"""Fixtures for tests that drive the real binary with outside programs.

$SETPOINT_BIN names the binary and $KUBE_BIN the folder that holds kubectl and helm. A test asks for `daemon`, which
runs simulated Nodes, or for `project`, which it fills with files and starts with flags of its own.
"""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import pytest
import yaml

T = TypeVar("T")
Finished = subprocess.CompletedProcess[str]
# How many times as long as usual to wait, on a slow machine.
PATIENCE = int(os.environ.get("PATIENCE", "1"))


def eventually(check: Callable[[], T], seconds: float = 60) -> T:
    """The first truthy result of `check`. A failed assertion or a missing key counts as "not yet"."""
    deadline = time.monotonic() + seconds * PATIENCE
    while True:
        last: object
        try:
            if result := check():
                return result
            last = result
        except (AssertionError, LookupError) as error:
            last = error
        assert time.monotonic() < deadline, f"still {last!r} after {seconds} s"
        time.sleep(0.05)


def program(name: str) -> str:
    """The path of `setpoint`, or of one of Kubernetes' programs."""
    path = Path(os.environ["SETPOINT_BIN"]) if name == "setpoint" else Path(os.environ["KUBE_BIN"], name)
    assert path.is_file(), f"{path} is missing"
    return str(path.resolve())


class Project:
    """A temporary folder with manifests, controllers and state, and the daemon that runs in it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.state = root / ".setpoint"
        self.kubeconfig = self.state / "kubeconfig"
        self.process: subprocess.Popen[bytes] | None = None
        self._spawned: list[subprocess.Popen[bytes]] = []
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("SETPOINT_", "XDG_"))}
        self.env = inherited | {"KUBECONFIG": str(self.kubeconfig), "HOME": str(root / "home")}
        for folder in ("manifests", "controllers", "home"):
            (root / folder).mkdir(parents=True)

    def write(self, path: str, text: str) -> Path:
        """Saves a file under the project in one step."""
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = self.root / ".draft"
        draft.write_text(text)
        return draft.replace(target)

    def start(self, *flags: str) -> None:
        """Starts `setpoint run` and returns once it serves."""
        self.kubeconfig.unlink(missing_ok=True)
        process = self.process = self.spawn("daemon.log", "setpoint", "run", *flags)
        eventually(lambda: self.kubeconfig.exists() or process.poll() is not None)
        assert process.poll() is None, self.log()

    def stop(self, how: int = signal.SIGTERM) -> int:
        """Signals the daemon and returns its exit code."""
        assert self.process
        self.process.send_signal(how)
        return self.process.wait(60)

    def log(self, name: str = "daemon.log") -> str:
        return (self.root / name).read_text(errors="replace")

    def spawn(self, log: str, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        """Starts a program that ends with the test at the latest. `self.log(log)` is its output so far."""
        command = [name if os.path.isabs(name) else program(name), *arguments]
        with (self.root / log).open("ab") as output:
            return self.start_process(command, output.fileno(), stdin=subprocess.DEVNULL)

    def start_process(self, command: list[str], output: int, stdin: int) -> subprocess.Popen[bytes]:
        """As `spawn`, on descriptors of the caller's."""
        process = subprocess.Popen(command, cwd=self.root, env=self.env, stdin=stdin, stdout=output, stderr=output)
        self._spawned.append(process)
        return process

    def attempt(self, name: str, *arguments: str, stdin: str = "") -> Finished:
        """Runs a program against this project, whatever comes of it."""
        command = [program(name), *arguments]
        return subprocess.run(
            command, cwd=self.root, env=self.env, input=stdin, capture_output=True, text=True, timeout=120, check=False
        )

    def run(self, name: str, *arguments: str, stdin: str = "") -> str:
        """The output of a program, which must succeed."""
        finished = self.attempt(name, *arguments, stdin=stdin)
        assert finished.returncode == 0, f"{name} {' '.join(arguments)}: {finished.stderr}{finished.stdout}"
        return finished.stdout

    def quietly(self, name: str, *arguments: str, stdin: str = "") -> str:
        """The output of a program, which must succeed without so much as a warning."""
        finished = self.attempt(name, *arguments, stdin=stdin)
        assert (finished.returncode, finished.stderr) == (0, ""), f"{name} {' '.join(arguments)}: {finished.stdout}"
        return finished.stdout

    def setpoint(self, *arguments: str, stdin: str = "") -> str:
        return self.run("setpoint", *arguments, stdin=stdin)

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        return self.run("kubectl", *arguments, stdin=stdin)

    def apply(self, *objects: dict[str, Any]) -> None:
        self.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(objects))

    def get(self, *arguments: str) -> Any:
        """An object or a list, as in `get("pods", "-l", "app=web")`."""
        return json.loads(self.kubectl("get", *arguments, "-o", "json"))

    def close(self) -> None:
        for process in reversed(self._spawned):
            process.terminate()
            try:
                process.wait(60)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


@pytest.fixture
def project(tmp_path: Path) -> Iterator[Project]:
    """An empty project whose daemon has not been started."""
    made = Project(tmp_path / "project")
    yield made
    made.close()
    if made.process:
        print(made.log())


@pytest.fixture
def daemon(project: Project) -> Project:
    """A running daemon with simulated Nodes."""
    project.start("--runtime", "simulated")
    return project


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Any]:
    """A real Kubernetes, which the tests of one file share."""
    from reference import reference_cluster

    with reference_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture(params=["root", "user"])
def machine(request: pytest.FixtureRequest) -> Iterator[Project]:
    """A project that runs real Pods, once as root and once as an ordinary user. Its daemon has not been started."""
    from machine import machine_of  # It imports this module.

    with machine_of(request.param) as made:
        yield made
