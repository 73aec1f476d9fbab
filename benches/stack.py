"""A developer's loop: from a saved source file to its program's new start, and what each `after` adds to a start.

Each program writes the time at which it starts. watchexec restarts the same program, with no delay of its own, and
`sh` runs the chain's commands one after another.
"""

import json
import subprocess
import tempfile
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

import peers
from report import Report, percentile
from servers import Setpoint, setpoint
from usage import until, wait_until_quiet

App = dict[str, object]
LINKS = 10
# In milliseconds: a program with no probe is not ready until it has lived this long.
TIME_TO_BE_READY = 100
PROGRAM = "date +%s.%N >>starts; exec sleep 600"
# What each App of a chain has besides its command.
CHAINS: dict[str, tuple[str, App]] = {
    "one-offs": ("date +%s.%N >>starts", {"once": True}),
    "servers with a health command": (PROGRAM, {"health": {"command": ["true"]}}),
    "programs with no probe": (PROGRAM, {}),
}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--edits", type=int, default=20, help="default: 20")
    parser.add_argument("--runs", type=int, default=5, help="of each chain; default: 5")


def run(options: Namespace, report: Report) -> None:
    medians = []
    for strategy in ("RollingUpdate", "Recreate"):
        with setpoint(start=False) as server:
            (server.folder / "main.py").touch()
            start(server, {"api": {"command": PROGRAM, "watch": ["*.py"], "strategy": strategy}})
            delays = restarts(server.folder, options.edits)
        medians.append(percentile(delays, 50))
        report.add(f"a saved file to the new start, {strategy}, median", medians[-1], "ms", under=150)
        report.add(f"the same, {strategy}, worst", max(delays), "ms", under=150)
    if not options.alone:
        theirs = percentile(with_watchexec(options.edits), 50)
        report.add("watchexec: the same, median", theirs, "ms")
        report.add("beside watchexec, the time with Recreate", medians[-1] / theirs, "x")

    floor = percentile([link_in_a_shell() for _ in range(options.runs)], 50)
    report.add("sh: from one command to the next", floor, "ms")
    for name, (command, fields) in CHAINS.items():
        link = percentile([link_in_a_stack({"command": command, **fields}) for _ in range(options.runs)], 50)
        report.add(f"each link in a chain of {name}", link, "ms", under=50 if fields else 50 + TIME_TO_BE_READY)
        report.add(f"beside sh, {name}", link / floor, "x")


def start(server: Setpoint, apps: dict[str, App]) -> None:
    stack = {"apiVersion": "setpoint.local/v1", "kind": "Stack", "metadata": {"name": "s"}, "spec": {"apps": apps}}
    server.save("stack.yaml", json.dumps(stack))
    server.start()
    until(lambda: len(starts(server.folder)) == len(apps), "every App to start", pause=0.2)
    wait_until_quiet(server.pids)


def starts(folder: Path) -> list[float]:
    file = folder / "starts"
    return [float(line) for line in file.read_text().split()] if file.exists() else []


def restarts(folder: Path, edits: int) -> list[float]:
    """In milliseconds."""

    def edit(number: int) -> float:
        time.sleep(2.5)
        before, saved = len(starts(folder)), time.time()
        (folder / "main.py").write_text(str(number))
        until(lambda: len(starts(folder)) > before, "the restart", pause=0.05)
        return (starts(folder)[before] - saved) * 1000

    return [edit(number) for number in range(edits)]


def with_watchexec(edits: int) -> list[float]:
    flags = ["--exts=py", "--debounce=0ms", "--quiet", "--restart", "--shell=sh", "--", PROGRAM]
    with (
        tempfile.TemporaryDirectory(prefix="setpoint-bench-") as folder,
        subprocess.Popen([peers.watchexec(), *flags], cwd=folder, stdin=subprocess.DEVNULL) as process,
    ):
        try:
            return restarts(Path(folder), edits)
        finally:
            process.terminate()


def each_link(times: list[float]) -> float:
    return (times[-1] - times[0]) / LINKS * 1000


def link_in_a_stack(app: App) -> float:
    with setpoint(start=False) as server:
        start(server, {f"a{at}": app | {"after": [f"a{at - 1}"] if at else []} for at in range(LINKS + 1)})
        return each_link(starts(server.folder))


def link_in_a_shell() -> float:
    printed = subprocess.check_output(["sh", "-c", "sh -c 'date +%s.%N';" * (LINKS + 1)], text=True)
    return each_link([float(line) for line in printed.split()])
