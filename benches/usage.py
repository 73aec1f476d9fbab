"""What processes use, read from /proc."""

import ctypes
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def until(check: Callable[[], T | None], what: str, seconds: float = 600, pause: float = 0.005) -> T:
    """The first result of `check` that is true."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what} after {seconds:g} s")
        time.sleep(pause)
    return result


def cpu_seconds(pids: Iterable[int]) -> float:
    """From each process's CPU clock, as /proc counts in hundredths of a second."""
    total, clock = 0.0, ctypes.c_int()
    for pid in pids:
        if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
            sys.exit(f"process {pid} has ended")
        total += time.clock_gettime(clock.value)
    return total


def field(pid: int, file: str, name: str) -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def resident_mib(pids: Iterable[int]) -> float:
    return sum(field(pid, "status", "VmRSS") for pid in pids) / 1024


def anonymous_mib(pids: Iterable[int]) -> float:
    """What is resident and is no file's, so not the programs' code."""
    return sum(field(pid, "status", "RssAnon") for pid in pids) / 1024


def peak_mib(pids: Iterable[int]) -> float:
    return sum(field(pid, "status", "VmHWM") for pid in pids) / 1024


def proportional_mib(pids: Iterable[int]) -> float:
    return sum(field(pid, "smaps_rollup", "Pss") for pid in pids) / 1024


def wait_until_quiet(pids: list[int], share: float = 0.2, window: float = 1) -> None:
    """Quiet is under this share of one core for the length of the window."""

    def is_quiet() -> bool:
        before = cpu_seconds(pids)
        time.sleep(window)
        return cpu_seconds(pids) - before < share * window

    until(is_quiet, "the server to go quiet", pause=0)


def command_line(pid: int) -> list[str]:
    try:
        with open(f"/proc/{pid}/cmdline", "rb", buffering=0) as file:
            return file.read(4096).decode(errors="replace").rstrip("\0").split("\0")
    except OSError:
        return []


def children(pid: int) -> list[int]:
    try:
        return [int(c) for task in Path(f"/proc/{pid}/task").iterdir() for c in (task / "children").read_text().split()]
    except OSError:
        return []


def descendants(pid: int) -> list[int]:
    return [found for child in children(pid) for found in (child, *descendants(child))]
