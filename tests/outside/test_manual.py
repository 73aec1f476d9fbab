"""Runs the shell lines of docs/api.md, commands.md and install.md as they stand, in the order of each page."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import eventually, program

ROOT = Path(__file__).parents[2]

# What the pages take for granted.
OBJECTS = f"""
apiVersion: setpoint.local/v1
kind: App
metadata: {{name: shop}}
spec: {{command: exec {sys.executable} -u -m http.server --bind $HOST $PORT, port: 8080}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: web}}
spec:
  selector: {{matchLabels: {{app: web}}}}
  template:
    metadata: {{labels: {{app: web}}}}
    spec: {{containers: [{{name: main, command: [sh, -c, echo started; exec sleep 600]}}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{name: db}}
spec:
  selector: {{matchLabels: {{app: db}}}}
  template:
    metadata: {{labels: {{app: db}}}}
    spec: {{containers: [{{name: main, command: [sh, -c, echo started; mkdir crashed && exit 1; exec sleep 600]}}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {{name: migrate}}
spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: main, command: ["true"]}}]}}}}}}
"""


def blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)


def lines(page):
    return [re.sub(r"\s+#.*", "", line) for block in blocks(page) for line in block.splitlines()]


@pytest.fixture
def shell(project):
    """Runs a script that must succeed, with `setpoint` and kubectl on its path, and returns its output."""
    folders = [Path(program(name)).parent for name in ("setpoint", "kubectl")]
    project.env["PATH"] = ":".join([*map(str, folders), project.env["PATH"]])

    def run(script, folder=project.root):
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        finished = subprocess.run(
            command, cwd=folder, env=project.env, input="exit\n", capture_output=True, text=True, timeout=120
        )
        assert finished.returncode == 0, f"{script}: {finished.stderr}{finished.stdout}"
        return finished.stdout

    return run


def test_the_page_on_commands(project, shell):
    project.write("manifests/all.yaml", OBJECTS)
    project.start()
    project.setpoint("wait", "pod/db-0", "--for", "jsonpath={.status.containerStatuses[0].restartCount}=1")
    project.setpoint("status", "--wait")
    eventually(lambda: project.setpoint("top"))
    assert len(lines("commands.md")) > 15
    for number, line in enumerate(lines("commands.md")):
        if line.endswith((" -w", " -f")):
            follower = project.spawn(f"{number}.log", *line.split())
            eventually(lambda log=f"{number}.log": "web-" in project.log(log))
            assert follower.poll() is None, line
        else:
            assert shell(line) or line.endswith("--for delete"), f"{line} printed nothing"


def test_the_page_on_the_api(project, shell):
    project.write("manifests/all.yaml", OBJECTS)
    project.start("--runtime", "simulated")
    del project.env["KUBECONFIG"]
    eventually(lambda: "db-0" in shell("".join(blocks("api.md"))))


def test_the_page_on_installing(project, shell):
    """Builds take too long to repeat here, and systemd is not the tests' to change."""
    folder = project.root / "shop"
    for line in lines("install.md"):
        if line == "setpoint run":
            project.spawn("daemon.log", "/bin/sh", "-c", f"cd shop && exec {line}")
            eventually((folder / ".setpoint/kubeconfig").exists)
        elif not re.search(r"\b(cargo|systemctl|loginctl)\b", line):
            shell(line.split(" | sudo ")[0], folder if folder.exists() else project.root)
    eventually(lambda: shell("setpoint logs", folder).count("Hello from") >= 2)
    assert f"--manifests {folder}/manifests" in project.log("home/.config/systemd/user/setpoint.service")
    shell(re.search(r"`(setpoint schema .*?)`", (ROOT / "docs/editors.md").read_text())[1], folder)
    assert "Deployment" in project.log("shop/setpoint.schema.json")


def test_the_package_holds_every_file_that_the_binary_is_built_from():
    listing = ["cargo", "package", "--list", "--allow-dirty", "--offline"]
    packaged = set(subprocess.run(listing, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines())
    inputs = [path for folder in ("src", "controllers", "manifests") for path in (ROOT / folder).rglob("*")]
    assert {
        str(path.relative_to(ROOT)) for path in [*inputs, ROOT / "build.rs", ROOT / "Cargo.lock"] if path.is_file()
    } <= packaged
