"""A program behind the front door. It answers with what it was sent, and has no graceful way to stop."""

import base64
import hashlib
import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        if self.headers["Upgrade"] == "websocket":
            return self.echo_frames()
        if self.path == "/die":
            self.close_connection = True
            return
        if self.path == "/slow":
            open("slow", "w").close()
            while os.path.exists("slow"):
                time.sleep(0.02)
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        told = {"name": os.environ["NAME"], "path": self.path, "headers": self.headers.items(), "body": body}
        reply = json.dumps(told).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(reply), reply))

    do_POST = do_GET

    def do_PUT(self):
        """Sends each chunk back as it comes."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        while size := int(self.rfile.readline(), 16):
            self.wfile.write(b"%x\r\n%s" % (size, self.rfile.read(size + 2)))
        self.wfile.write(b"0\r\n" + self.rfile.readline())

    def echo_frames(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
        self.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\n")
        self.wfile.write(b"Sec-WebSocket-Accept: %s\r\n\r\n" % accept)
        self.close_connection = True
        while (head := self.rfile.read(6)) and head[0] != 0x88:
            text = bytes(byte ^ head[2 + at % 4] for at, byte in enumerate(self.rfile.read(head[1] & 0x7F)))
            self.wfile.write(bytes([head[0], len(text)]) + text)


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Echo).serve_forever()
