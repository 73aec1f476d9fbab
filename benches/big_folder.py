"""A folder of 10,000 files: loading it, one edit in it, and how both grow from a tenth of the size."""

import time
from argparse import ArgumentParser, Namespace

from kube import EventCounter
from loop import save_to_process
from report import Report, percentile
from servers import setpoint
from usage import cpu_seconds, resident_mib, until, wait_until_quiet

MANIFEST = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings-{number}
  labels:
    team: team-{team}
data:
  port: 8080
  greeting: {greeting}
  config.toml: |
    [server]
    workers = {number}
"""


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--files", type=int, default=10_000, help="default: 10000")
    parser.add_argument("--idle", type=float, default=65, help="seconds to watch the idle daemon; default: 65")


def run(options: Namespace, report: Report) -> None:
    small, large = measure(options.files // 10, 0, report), measure(options.files, options.idle, report)
    report.add("ten times the files: time to load", large[0] / small[0], "x", under=10)
    report.add("ten times the files: memory", large[1] / small[1], "x", under=10)


def measure(files: int, idle: float, report: Report) -> tuple[float, float]:
    with setpoint(start=False) as server:

        def save(number: int, greeting: str) -> None:
            team = number % 100
            (server.folder / f"manifests/team-{team}").mkdir(exist_ok=True)
            server.save(f"team-{team}/{number}.yaml", MANIFEST.format(number=number, team=team, greeting=greeting))

        for number in range(files):
            save(number, "hello")
        started = time.perf_counter()
        server.start()
        # The folder answers once what it holds at this moment is applied and durable.
        until(lambda: server.cluster.answers("/setpoint/v1/folder"), "the folder")
        load = time.perf_counter() - started
        settings = server.cluster.resource("v1", "configmaps")
        if (found := len(settings.items(labelSelector="team"))) != files:
            raise SystemExit(f"{found} of {files} files were applied")
        wait_until_quiet(server.pids)
        memory = resident_mib(server.pids)

        counter, edits = EventCounter(settings, "MODIFIED"), []
        for edit in range(20):
            time.sleep(0.1)
            started = time.perf_counter()
            save(edit * files // 20, f"edit {edit}")
            counter.wait_for(edit + 1)
            edits.append((time.perf_counter() - started) * 1000)
        counter.close()

        report.add(f"{files:,} files: start and load", load, "s", under=3)
        report.add(f"{files:,} files: memory", memory, "MiB")
        report.add(f"{files:,} files: one edit applied, median", percentile(edits, 50), "ms", under=200)
        report.add(f"{files:,} files: one edit applied, worst", max(edits), "ms", under=200)
        report.add(f"{files:,} files: saved file to running process", save_to_process(server, "app"), "ms", under=200)
        if idle:
            wait_until_quiet(server.pids)
            before = cpu_seconds(server.pids)
            time.sleep(idle)
            report.add(f"{files:,} files: idle CPU", (cpu_seconds(server.pids) - before) / idle * 100, "%", under=0.2)
    return load, memory
