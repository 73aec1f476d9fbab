#!/usr/bin/env python3
"""Adds to tools/hot-functions.txt the functions that a daemon runs in ordinary use, which build.rs links side by side.

It runs the binary in $SETPOINT_BIN, which must have its symbols; docs/performance.md says how to build that.
Names that are in the list stay, since the compiler inlines a function in one build and not in the next.
Empty the file to start afresh.
"""

import os
import re
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from control_plane import delete_load, live_nodes, make_load, reaction_times
from servers import binary, setpoint
from workloads import as_file, host_deployment, named

HERE = Path(__file__).resolve().parent
LIST = HERE.parent / "tools/hot-functions.txt"
HEADING = "# Made by benches/hot_functions.py. The starts of symbols' names, in order of first use.\n"


def use_the_daemon() -> None:
    with setpoint("--runtime", "none") as server:
        time.sleep(1)
        cluster = server.cluster
        with live_nodes(cluster, 10, 110):
            make_load(cluster, 10, 100)
            reaction_times(cluster.resource("apps/v1", "deployments"), cluster.resource("v1", "pods"), 3)
            delete_load(cluster, 1003)
    with setpoint() as server:
        for seconds in ("600", "601"):
            app = named("setpoint.local/v1", "App", "app", spec={"command": f"sleep {seconds}"})
            server.save("all.yaml", as_file([app, host_deployment("plain", ["sleep", seconds], 2)]))
            server.command("status", "--wait")


def functions_of(program: Path) -> dict[int, str]:
    lines = subprocess.run(["nm", "--defined-only", program], capture_output=True, text=True, check=True).stdout
    return {int(address, 16): name for address, sort, name in map(str.split, lines.splitlines()) if sort in "tTW"}


def first_calls(program: Path, addresses: list[int], folder: Path) -> list[int]:
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "probe.so", HERE / "first_calls.c"], check=True)
    (folder / "functions").write_text("".join(f"{address:x}\n" for address in addresses))
    wrapper = folder / "setpoint"
    wrapper.write_text('#!/bin/sh\n[ "$1" != run ] || export LD_PRELOAD="$PROBE"\nexec "$PROGRAM" "$@"\n')
    wrapper.chmod(0o700)
    paths = {"PROBE": "probe.so", "FUNCTIONS": "functions", "FIRST_CALLS": "calls", "SETPOINT_BIN": "setpoint"}
    os.environ.update({name: str(folder / file) for name, file in paths.items()}, PROGRAM=str(program))
    use_the_daemon()
    return [address for (address,) in struct.iter_unpack("Q", (folder / "calls").read_bytes())]


def main() -> None:
    functions = functions_of(binary())
    if not functions:
        sys.exit(f"{binary()} has no symbols; docs/performance.md says how to build one that has")
    with tempfile.TemporaryDirectory(prefix="setpoint-bench-") as folder:
        called = first_calls(binary(), list(functions), Path(folder))
    # A name ends in a hash that differs between builds. Without that, it stands for all instances of a generic.
    starts = dict.fromkeys(re.sub(r"(?<=17h)[0-9a-f]{16}E.*|\.(llvm\.)?\d+$", "", functions[it]) for it in called)
    known = LIST.read_text().removeprefix(HEADING).split()
    places = {start: place for names in (known, starts) for place, start in enumerate(names)}
    LIST.write_text(HEADING + "".join(f"{start}\n" for start in sorted(places, key=places.__getitem__)))


if __name__ == "__main__":
    main()
