"""A script that watches 50,000 files: from one file's change to the pass that sees it, and the cost of waiting.

The pass takes the whole listing and writes the total size to a file, whose appearance stops the clock.
watchexec watches the same tree with no delay of its own, and runs a command that writes such a file.
"""

import subprocess
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

import peers
from report import Report, percentile
from servers import setpoint
from usage import cpu_seconds, resident_mib, until, wait_until_quiet

SCRIPT = """\
const CONTROLS = #{ apiVersion: "example.com/v1", kind: "Tree", effects: #{ folders: ["tree", "seen"] } };

fn reconcile(tree) { write_file(`seen/${find_files("tree/**/*.py").total("size")}`, ""); }
"""
FILES_IN_FOLDER = 50


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--files", type=int, default=50_000, help="default: 50000")
    parser.add_argument("--idle", type=float, default=65, help="seconds to watch the idle daemon; default: 65")


def run(options: Namespace, report: Report) -> None:
    with setpoint("--runtime", "none", start=False) as server:
        folder = server.folder
        folders = [folder / f"tree/{number % 30}/{number}" for number in range(options.files // FILES_IN_FOLDER)]
        for each in folders:
            each.mkdir(parents=True)
            for number in range(FILES_IN_FOLDER):
                (each / f"{number}.py").touch()
        (folder / "controllers/tree.rhai").write_text(SCRIPT)
        server.start()
        server.command("status", "--wait")
        wait_until_quiet(server.pids)
        memory, unwatched = resident_mib(server.pids), idle_share(server.pids, options.idle)
        server.save("tree.yaml", "{apiVersion: example.com/v1, kind: Tree, metadata: {name: a}}")
        until((folder / "seen/0").exists, "the first pass")
        wait_until_quiet(server.pids)
        ours = delays(folders, lambda edits: folder / f"seen/{edits}")
        report.add(
            f"{options.files:,} files: a change to its pass's write, median", percentile(ours, 50), "ms", under=100
        )
        report.add("the same, worst", max(ours), "ms", under=100)
        wait_until_quiet(server.pids)
        report.add("memory for watching them", resident_mib(server.pids) - memory, "MiB")
        report.add("idle CPU with nothing watched", unwatched, "%")
        report.add("idle CPU while watching", idle_share(server.pids, options.idle), "%", under=0.02)
        server.stop()
        if not options.alone:
            theirs = with_watchexec(folder, folders)
            report.add("watchexec: a change to its command's write, median", percentile(theirs, 50), "ms")
            report.add("beside watchexec, the time", percentile(ours, 50) / percentile(theirs, 50), "x")


def idle_share(pids: list[int], seconds: float) -> float:
    before = cpu_seconds(pids)
    time.sleep(seconds)
    return (cpu_seconds(pids) - before) / seconds * 100


def delays(folders: list[Path], sign: Callable[[int], Path]) -> list[float]:
    """In milliseconds. Each edit adds one byte, and `sign` is the file that shows that so many have been seen."""
    found = []
    for edit in range(1, 21):
        time.sleep(0.5)
        sign(edit).unlink(missing_ok=True)
        started = time.perf_counter()
        with (folders[edit * 37 % len(folders)] / "0.py").open("a") as file:
            file.write("x")
        until(sign(edit).exists, "the change to be seen", seconds=30, pause=0.001)
        found.append((time.perf_counter() - started) * 1000)
    return found


def with_watchexec(folder: Path, folders: list[Path]) -> list[float]:
    flags = "--watch tree --exts py --debounce 0ms --quiet --on-busy-update queue --shell none -- touch seen/peer"
    with subprocess.Popen([peers.watchexec(), *flags.split()], cwd=folder, stdin=subprocess.DEVNULL) as process:
        try:
            until((folder / "seen/peer").exists, "watchexec to start")
            wait_until_quiet([process.pid])
            return delays(folders, lambda _: folder / "seen/peer")
        finally:
            process.terminate()
