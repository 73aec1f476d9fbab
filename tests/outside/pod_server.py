"""The server that the node's tests run in Pods: `pod_server.py [ADDRESS]`, on $PORT, over TCP and UDP.

It ends at once on SIGTERM, so whatever a rollout doesn't lose is the proxy's doing.
"""

import os
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        _, verb, argument = [*self.path.split("/", 2), ""][:3]
        if verb == "sleep":
            print("sleeping", flush=True)
            time.sleep(float(argument))
        until = time.process_time() + (float(argument) if verb == "burn" else 0)
        while time.process_time() < until:
            pass
        body = f"{os.environ['HOSTNAME']} {os.environ.get('VERSION', '')}".strip().encode()
        if verb == "to":
            self.send_response(302)
            self.send_header("Location", argument if "://" in argument else f"/{argument}")
        else:
            self.send_response(503 if verb == "unless" and os.path.exists(argument) else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self) -> None:
        # The usual one looks its own address up in DNS.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)


address = (sys.argv[1] if sys.argv[1:] else os.environ["HOST"], int(os.environ["PORT"]))
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.bind(address)
threading.Thread(target=Server(address, Handler).serve_forever, daemon=True).start()
while True:
    data, sender = datagrams.recvfrom(2048)
    datagrams.sendto(data.upper(), sender)
