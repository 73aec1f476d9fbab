"""A proxy in front of an API server that is late, loses replies, throttles and lets watches expire."""

import http.client
import json
import ssl
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import yaml

EXPIRED = json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired"}}).encode() + b"\n"


class FaultyProxy(ThreadingHTTPServer):
    def __init__(self, kubeconfig: Path) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.config = yaml.safe_load(kubeconfig.read_text())
        self.faults: Counter[str] = Counter()
        self.watched: set[str] = set()
        self._turns: Counter[str] = Counter()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def kubeconfig(self) -> str:
        through = [{"name": "reference", "cluster": {"server": f"http://127.0.0.1:{self.server_port}"}}]
        return json.dumps(self.config | {"clusters": through})

    def strikes(self, fault: str, every: int) -> bool:
        self._turns[fault] += 1
        is_due = self._turns[fault] % every == 0
        self.faults[fault] += is_due
        return is_due


class Relay(BaseHTTPRequestHandler):
    server: FaultyProxy

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_write = self.command != "GET" and "/leases" not in self.path
        if is_write and self.server.strikes("throttled", 7):
            return self.answer(429, b"{}")
        cluster, user = self.server.config["clusters"][0]["cluster"], self.server.config["users"][0]["user"]
        tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
        upstream = http.client.HTTPSConnection(urlsplit(cluster["server"]).netloc, context=tls)
        headers = {name: self.headers[name] for name in ("Accept", "Content-Type")}
        upstream.request(self.command, self.path, body, headers | {"Authorization": f"Bearer {user['token']}"})
        reply = upstream.getresponse()
        if "watch=true" in self.path:
            self.server.watched.add(urlsplit(self.path).path.rsplit("/")[-1])
            with suppress(OSError, http.client.HTTPException):
                self.stream(reply)
        elif is_write and self.server.strikes("timed out", 11):
            self.answer(504, b"{}")
        elif not (is_write and self.server.strikes("lost", 4)):
            self.answer(reply.status, reply.read())
        upstream.close()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def stream(self, reply: http.client.HTTPResponse) -> None:
        self.answer(reply.status, b"")
        for line in reply:
            time.sleep(0.2)
            if self.server.strikes("expired", 5):
                self.wfile.write(EXPIRED)
                return
            self.wfile.write(line)

    def answer(self, code: int, body: bytes) -> None:
        self.send_response(code)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
