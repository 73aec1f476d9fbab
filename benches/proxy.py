"""The Service proxy beside a direct connection to the same Pod: round trips, new connections and bulk data.

Client and server are Python, so the differences say more than the ratios. The two paths take turns.
"""

import socket
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from report import Report, percentile
from servers import setpoint
from workloads import as_file, host_deployment, named

Address = tuple[str, int]
PORT, MEBIBYTE = 7000, 1 << 20
# Each byte asks for one byte back, and a "B" for a mebibyte.
SERVER = f"""
import os, socket
listener, block = socket.create_server((os.environ["HOST"], {PORT})), bytes({MEBIBYTE})
while True:
    with listener.accept()[0] as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while asked := client.recv(1):
            client.sendall(block if asked == b"B" else asked)
"""


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--rounds", type=int, default=5_000, help="round trips in each of five turns; default: 5000")
    parser.add_argument("--mebibytes", type=int, default=500, help="sent in each turn; default: 500")


def run(options: Namespace, report: Report) -> None:
    with setpoint() as server:
        echo = host_deployment("echo", [sys.executable, "-c", SERVER])
        echo["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = {
            "tcpSocket": {"port": PORT},
            "periodSeconds": 1,
            "failureThreshold": 100,
        }
        service = named("v1", "Service", "echo", spec={"selector": {"app": "echo"}, "ports": [{"port": PORT}]})
        server.save("echo.yaml", as_file([echo, service]))
        server.command("status", "--wait")
        direct = (server.cluster.resource("v1", "pods").items()[0]["status"]["podIP"], PORT)
        proxied = (server.cluster.resource("v1", "services").find("echo")["spec"]["clusterIP"], PORT)
        measures: list[tuple[str, str, Callable[[Address], float]]] = [
            ("a round trip", "µs", lambda to: exchange(to, b"x", 1, options.rounds) * 1e6),
            ("a new connection and a round trip", "µs", lambda to: reconnect(to, options.rounds // 10) * 1e6),
            ("a mebibyte", "µs", lambda to: exchange(to, b"B", MEBIBYTE, options.mebibytes) * 1e6),
        ]
        for name, unit, measure in measures:
            turns = [(measure(direct), measure(proxied)) for _ in range(5)]
            near, far = (percentile(list(times), 50) for times in zip(*turns, strict=True))
            report.add(f"{name}: direct", near, unit)
            report.add(f"{name}: through the Service", far, unit)
            report.add(f"{name}: cost", far / near, "x")


def exchange(address: Address, question: bytes, size: int, times: int) -> float:
    """Seconds for each question and its answer, on one connection."""
    with socket.create_connection(address) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answer, started = bytearray(size), time.perf_counter()
        for _ in range(times):
            connection.sendall(question)
            if connection.recv_into(answer, size, socket.MSG_WAITALL) != size:
                sys.exit("an answer was cut short")
        return (time.perf_counter() - started) / times


def reconnect(address: Address, times: int) -> float:
    started = time.perf_counter()
    for _ in range(times):
        exchange(address, b"x", 1, 1)
    return (time.perf_counter() - started) / times
