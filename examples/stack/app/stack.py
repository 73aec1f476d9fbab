"""Every part of a small shop: `stack.py web|work|migrate|report|wait`. It needs Python and `redis-cli` only."""

import json
import os
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def redis(*words: str) -> str:
    """Runs one command, and waits for Redis if it isn't there."""
    server = ["-h", os.environ["REDIS_SERVICE_HOST"], "-p", os.environ["REDIS_SERVICE_PORT"]]
    while (
        reply := subprocess.run(["redis-cli", "-e", *server, *words], capture_output=True, text=True, check=False)
    ).returncode:
        print("waiting for Redis", flush=True)
        time.sleep(0.5)
    return reply.stdout.strip()


def counts() -> str:
    return json.dumps({name: int(redis("GET", name) or 0) for name in ("migrations", "shipped", "reports")})


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer(counts())

    def do_POST(self) -> None:
        redis("RPUSH", "orders", self.path)
        self.answer("ordered")

    def answer(self, text: str) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())


def web() -> None:
    ThreadingHTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Shop).serve_forever()


def work() -> None:
    while True:
        if order := redis("BLPOP", "orders", "1"):
            print(f"shipped {order.split()[-1]}, {redis('INCR', 'shipped')} in all", flush=True)


def migrate() -> None:
    print(f"schema version {redis('INCR', 'migrations')}")


def report() -> None:
    redis("INCR", "reports")
    print(counts())


def wait() -> None:
    while not redis("GET", "migrations"):
        time.sleep(0.5)


{"web": web, "work": work, "migrate": migrate, "report": report, "wait": wait}[sys.argv[1]]()
