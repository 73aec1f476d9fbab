"""A project with a front door, and its clients."""

import http.client
import json
import shutil
import socket
import ssl
import threading
from pathlib import Path

from machine import Machine, free_port, named
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect


def app(name, **spec):
    usual = {"command": "exec python3 -S door_server.py", "port": 8000, "health": "/", "env": {"NAME": name}}
    return named("App", name, "setpoint.local/v1", spec=usual | spec)


class Door:
    def __init__(self, machine: Machine):
        self.machine, self.port, self.secure_port = machine, free_port(), free_port()
        shutil.copy(Path(__file__).with_name("door_server.py"), machine.root)

    def start(self, *flags):
        self.machine.start(f"--ingress=127.0.0.1:{self.port}", f"--ingress-tls=127.0.0.1:{self.secure_port}", *flags)

    def settle(self):
        self.machine.setpoint("status", "--wait", "--fail-fast")

    def connection(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def ask(self, host, path="/", method="GET", body=None, **headers):
        """The reply, with its body in `text`."""
        connection = self.connection()
        connection.request(method, path, body, {"Host": host} | headers)
        reply = connection.getresponse()
        reply.text = reply.read().decode()
        connection.close()
        return reply

    def served_by(self, host, path="/"):
        reply = self.ask(host, path)
        return json.loads(reply.text)["name"] if reply.status == 200 else reply.status

    def raw(self, request):
        """The status of the answer to these bytes."""
        with socket.create_connection(("127.0.0.1", self.port), timeout=60) as client:
            client.sendall(request)
            return int(client.recv(4096).split()[1])

    def certificate(self, host, authority):
        """What it shows for this host, which that authority must vouch for."""
        try:
            with (
                socket.create_connection(("127.0.0.1", self.secure_port), timeout=60) as plain,
                ssl.create_default_context(cadata=authority).wrap_socket(plain, server_hostname=host) as secure,
            ):
                return secure.getpeercert()
        except ssl.SSLError as error:
            raise AssertionError(error) from error


class Traffic:
    """Steady requests on kept-alive and on new connections, and WebSockets. No request is ever retried."""

    def __init__(self, door, host):
        self.door, self.host, self.done = door, host, threading.Event()
        self.names, self.failures, self.close_codes = [], [], []
        ways = [("GET", True), ("POST", True), ("GET", False), ("POST", False)]
        self.threads = [threading.Thread(target=self.ask, args=way) for way in ways]
        self.threads.append(threading.Thread(target=self.chat))

    def ask(self, method, keeps_alive):
        connection = self.door.connection()
        while not self.done.wait(0.01):
            try:
                connection.request(method, "/", "x" if method == "POST" else None, {"Host": self.host})
                reply = connection.getresponse()
                text = reply.read()
                assert reply.status == 200, text
                self.names.append(json.loads(text)["name"])
            except (OSError, http.client.HTTPException, AssertionError) as error:
                self.failures.append((method, keeps_alive, error))
                connection.close()
            if not keeps_alive:
                connection.close()
        connection.close()

    def chat(self):
        while not self.done.is_set():
            try:
                own = socket.create_connection(("127.0.0.1", self.door.port))
                with connect(f"ws://{self.host}/", sock=own, open_timeout=60, close_timeout=1) as link:
                    while not self.done.wait(0.01):
                        link.send("hello")
                        assert link.recv(60) == "hello"
            except ConnectionClosed as closed:
                self.close_codes.append(closed.rcvd and closed.rcvd.code)
            except Exception as error:
                self.failures.append(("websocket", error))

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        for thread in self.threads:
            thread.join()
