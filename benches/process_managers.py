"""Starting, replacing and stopping 200 processes, beside pm2 and supervisord.

Each manager is already running, and is told in its usual way. A step ends when the process table shows its result.
Memory is proportional, of every process that the manager adds. pm2 looks for updates, so the whole benchmark runs in
a network namespace that has only loopback.
"""

import ctypes
import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import peers
from report import Report, medians
from servers import setpoint
from usage import command_line, descendants, proportional_mib, until
from workloads import as_file, host_deployment

FIRST, SECOND = "86401", "86402"
CLONE_NEWUSER, CLONE_NEWNET, PR_SET_CHILD_SUBREAPER, SIOCSIFFLAGS, IFF_UP = 0x10000000, 0x40000000, 36, 0x8914, 1
# By how many times Setpoint is to beat each peer.
TARGETS = {
    "pm2": {"start": 3, "replace": 3, "stop": 3, "memory": 2},
    "supervisord": {"start": 3, "replace": 3, "stop": 2, "memory": 1},
}


@dataclass
class Steps:
    start: Callable[[], object]
    replace: Callable[[], object]
    stop: Callable[[], object]


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--processes", type=int, default=200, help="default: 200")
    parser.add_argument("--runs", type=int, default=3, help="of each manager, for a median; default: 3")


def run(options: Namespace, report: Report) -> None:
    managers = {"Setpoint": with_setpoint}
    if not options.alone:
        peers.pm2()
        peers.supervisord()
        managers |= {"pm2": with_pm2, "supervisord": with_supervisord}
    isolate()
    results = {}
    for name, manager in managers.items():
        runs = []
        for _ in range(options.runs):
            with manager(options.processes) as steps:
                runs.append(measure(steps, options.processes))
        results[name] = medians(runs)
        for figure, value in results[name].items():
            report.add(f"{name}: {figure}", value, "MiB" if figure == "memory" else "s")
    ours = results.pop("Setpoint")
    for name, theirs in results.items():
        for figure, value in theirs.items():
            report.add(f"ratio to {name}: {figure}", value / ours[figure], "x", over=TARGETS[name][figure])


def isolate() -> None:
    """Leaves the network, and adopts orphans so that a manager which detaches stays a descendant."""
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.getuid(), os.getgid()
    if libc.unshare(CLONE_NEWNET) != 0:
        if libc.unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0:
            raise SystemExit(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
        for name, line in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path(f"/proc/self/{name}").write_text(line)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def sleeps_for(pid: int) -> str | None:
    match command_line(pid):
        case [program, seconds] if os.path.basename(program) == "sleep":
            return seconds
    return None


def process_ids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def sleepers() -> dict[int, str]:
    return {pid: seconds for pid in descendants(os.getpid()) if (seconds := sleeps_for(pid))}


def timed(step: Callable[[], object], count: int, seconds: str = "") -> float:
    """Until the old sleepers are gone and `count` new ones run. Each look reads little, as it shares the cores."""
    time.sleep(2)
    old, seen, new = list(sleepers()), process_ids(), set[int]()

    def is_done() -> bool:
        while old and not sleeps_for(old[-1]):
            old.pop()
        if old or len(unknown := process_ids() - seen - new) < count - len(new):
            return False
        new.update(pid for pid in unknown if sleeps_for(pid) == seconds)
        return len(new) == count

    started = time.perf_counter()
    step()
    until(is_done, "the processes", 120, 0.01 if count else 0.002)
    elapsed = time.perf_counter() - started
    if list(sleepers().values()) != [seconds] * count:
        sys.exit("other processes run than were asked for")
    return elapsed


def measure(steps: Steps, count: int) -> dict[str, float]:
    start = timed(steps.start, count, FIRST)
    time.sleep(3)
    memory = proportional_mib(pid for pid in descendants(os.getpid()) if any(command_line(pid)) and not sleeps_for(pid))
    replace = timed(steps.replace, count, SECOND)
    return {"start": start, "replace": replace, "stop": timed(steps.stop, 0), "memory": memory}


@contextmanager
def with_setpoint(count: int) -> Iterator[Steps]:
    with setpoint() as server:

        def save(seconds: str, replicas: int) -> None:
            strategy = {"type": "Recreate"}
            server.save("app.yaml", as_file([host_deployment("app", ["sleep", seconds], replicas, strategy=strategy)]))

        yield Steps(lambda: save(FIRST, count), lambda: save(SECOND, count), lambda: save(SECOND, 0))


class Commands:
    """Runs a manager's client in the background, so that the time it takes to print its report doesn't count."""

    def __init__(self, folder: str, *program: str | Path) -> None:
        self._program, self._folder, self._environment = program, folder, {**os.environ, "PM2_HOME": folder}
        self._last: subprocess.Popen[bytes] | None = None

    def start(self, *arguments: str) -> None:
        self.finish()
        self._last = subprocess.Popen(
            [*self._program, *arguments], cwd=self._folder, env=self._environment, stdout=subprocess.DEVNULL
        )

    def finish(self) -> None:
        if self._last:
            self._last.wait()


@contextmanager
def with_pm2(count: int) -> Iterator[Steps]:
    with tempfile.TemporaryDirectory(prefix="setpoint-bench-") as folder:
        for name in (FIRST, SECOND):
            app = {
                "name": "app",
                "script": "sleep",
                "args": name,
                "instances": count,
                "exec_mode": "fork",
                "interpreter": "none",
            }
            Path(folder, f"{name}.json").write_text(json.dumps({"apps": [app]}))
        pm2 = Commands(folder, peers.pm2())
        pm2.start("ping")
        pm2.finish()
        try:
            yield Steps(
                lambda: pm2.start("start", f"{FIRST}.json"),
                lambda: pm2.start("restart", f"{SECOND}.json"),
                lambda: pm2.start("stop", "all"),
            )
        finally:
            pm2.start("kill")
            pm2.finish()


SUPERVISORD = """\
[supervisord]
nodaemon = true
childlogdir = %(here)s
minfds = 4096
[unix_http_server]
file = %(here)s/socket
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
[supervisorctl]
serverurl = unix://%(here)s/socket
"""


@contextmanager
def with_supervisord(count: int) -> Iterator[Steps]:
    with tempfile.TemporaryDirectory(prefix="setpoint-bench-") as folder:
        config, program = Path(folder, "supervisord.conf"), peers.supervisord()
        config.write_text(SUPERVISORD)
        client = Commands(folder, program.with_name("supervisorctl"), "-c", config)

        def update(seconds: str) -> None:
            app = f"[program:app]\ncommand = sleep {seconds}\nnumprocs = {count}\nprocess_name = app-%(process_num)s\n"
            config.write_text(SUPERVISORD + app + "startsecs = 0\n")
            client.start("update")

        daemon = subprocess.Popen([program, "-c", config], cwd=folder, stdout=subprocess.DEVNULL)
        try:
            until(Path(folder, "socket").exists, "supervisord", 60)
            yield Steps(lambda: update(FIRST), lambda: update(SECOND), lambda: client.start("stop", "all"))
        finally:
            client.finish()
            daemon.terminate()
            daemon.wait()
