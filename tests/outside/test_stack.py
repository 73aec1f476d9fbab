"""A developer's stack with real programs: the example with PostgreSQL and Redis, and what takes a terminal."""

import json
import os
import pty
import re
import select
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import eventually, program
from machine import fetch, free_port, machine_of

SHOP = Path(__file__).parents[2] / "examples/shop"


@pytest.fixture
def user():
    with machine_of("user") as made:
        yield made


def stack(machine, **apps):
    machine.declare(
        {"apiVersion": "setpoint.local/v1", "kind": "Stack", "metadata": {"name": "s"}, "spec": {"apps": apps}}
    )


def address(machine, app):
    host, port = machine.setpoint("get", app, "-o", "jsonpath={.status.url}").removeprefix("http://").split(":")
    return host, int(port)


def test_the_shop_through_a_day(user):
    assert len((SHOP / "manifests/shop.yaml").read_text().splitlines()) <= 24
    shutil.copytree(SHOP, user.root, dirs_exist_ok=True)
    subprocess.run(["chown", "-R", f"{user.uid}:{user.uid}", user.root], check=True)
    user.env["PATH"] += f":{max(Path('/usr/lib/postgresql').glob('*/bin'))}"

    def start():
        user.start("--logs", "api", "worker", "report")
        user.setpoint("status", "--wait", "--fail-fast")

    def shop():
        return json.loads(fetch(*address(user, "api"), "/api/orders"))

    def pods():
        running = [it for it in user.get("pods")["items"] if it["status"]["phase"] == "Running"]
        return {it["metadata"]["labels"]["app"]: it["metadata"]["uid"] for it in running}

    def change(path, old, new):
        """The Apps that an edit restarts."""
        before, file = pods(), user.root / path
        user.write(path, file.read_text().replace(old, new) if old else new)
        user.setpoint("status", "--wait", "--fail-fast")
        eventually(lambda: len(user.get("pods", "-l", "app in (api,worker)")["items"]) == 2)
        return {app for app, uid in pods().items() if uid != before[app]}

    start()
    assert set(pods()) == {"db", "redis", "api", "worker"}
    fetch(*address(user, "api"), "/api/orders", "POST")
    eventually(lambda: shop() == {"shop": "Corner Shop", "orders": [{"id": 1, "item": "tea"}]})

    assert change("api/main.py", '"shop":', '"name":') == {"api", "worker"}
    assert shop()["name"] == "Corner Shop"
    assert change("migrations/002-paid.sql", None, "ALTER TABLE orders ADD paid bool DEFAULT false") == set()
    assert shop()["orders"] == [{"id": 1, "item": "tea", "paid": False}]
    assert change(".env", "Corner", "Tea") == {"db", "redis", "api", "worker"}
    assert shop()["name"] == "Tea Shop"
    user.setpoint("restart", "report")
    eventually(lambda: re.search(r"report\S* +\| orders so far: 1", user.log()))

    client = subprocess.Popen(["psql", "-h", address(user, "db")[0], "-U", "shop", "postgres"], stdin=subprocess.PIPE)
    try:
        user.setpoint("exec", "api", "--", "true")
        assert user.stop(signal.SIGINT) == 0
    finally:
        client.kill()
        client.wait()
    assert "database system is shut down" in user.log().rsplit("ready to accept connections", 1)[1]
    assert user.processes() == {}

    start()
    assert len(shop()["orders"]) == 1 and set(pods()) == {"db", "redis", "api", "worker"}
    assert "not properly shut down" not in user.log() and "Exited" not in user.log()


class Terminal:
    def __init__(self, machine, *arguments):
        self.ours, theirs = pty.openpty()
        self.process = machine.start_process([program("setpoint"), *arguments], theirs, theirs)
        os.close(theirs)
        self.seen = ""

    def expect(self, text):
        def has_it():
            if select.select([self.ours], [], [], 0)[0]:
                self.seen += os.read(self.ours, 65536).decode(errors="replace")
            assert text in self.seen, self.seen
            return True

        eventually(has_it)

    def type(self, keys):
        os.write(self.ours, keys.encode())


def test_attach_reaches_a_debugger(user):
    user.write("stuck.py", "import os, time\nanswer = 41\nbreakpoint()\nprint('on', os.isatty(1))\ntime.sleep(600)\n")
    stack(user, stuck={"command": "python3 stuck.py", "tty": True})
    user.start()
    eventually(lambda: "stuck.py(4)" in user.attempt("setpoint", "logs", "stuck").stdout)
    terminal = Terminal(user, "attach", "stuck")
    terminal.expect("stuck.py(4)")
    terminal.type("p answer + 1\r")
    terminal.expect("42")
    terminal.type("c\r")
    terminal.expect("on True")
    terminal.type("\x1d")
    assert terminal.process.wait(60) == 0
    assert user.container(user.ready("stuck")[0]["metadata"]["name"])["restartCount"] == 0


def test_run_on_a_terminal_shows_output_at_once_under_coloured_names():
    with machine_of("root") as machine:
        machine.env |= {"TERM": "xterm"}
        machine.env.pop("NO_COLOR", None)
        stack(machine, tick={"command": "python3 -c 'import time; print(6 * 7); time.sleep(600)'"})
        terminal = Terminal(machine, "run")
        terminal.expect(" 42")
        assert re.search(r"\x1b\[[0-9;]+mtick", terminal.seen)


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_a_program_with_a_fixed_port_is_an_app_that_can_be_restarted(user, host):
    port = free_port()
    stack(user, web={"command": f"python3 -m http.server --bind {host} {port}", "port": port, "health": "/"})
    user.start()
    for _ in range(2):
        user.setpoint("status", "--wait", "--fail-fast")
        assert "manifests" in fetch(*address(user, "web"))
        user.setpoint("restart", "web")


def test_bash_completes_live_names(user):
    stack(user, alpha={"command": "sleep 600"}, beta={"command": "sleep 600"})
    user.start()
    user.setpoint("status", "--wait")
    script = """source <(setpoint completions bash)
        COMP_WORDS=(setpoint restart al); COMP_CWORD=2
        $(complete -p setpoint | grep -oP '(?<=-F )\\S+') setpoint al restart; echo "${COMPREPLY[@]}" """
    env = user.env | {"PATH": f"{Path(program('setpoint')).parent}:{user.env['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], cwd=user.root, env=env, text=True).split() == ["alpha"]
