"""Stands in for the outside service: keeps whatever is PUT, in memory."""

from http.server import BaseHTTPRequestHandler, HTTPServer

records: dict[str, bytes] = {}


class Records(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer(records.get(self.path))

    def do_PUT(self) -> None:
        records[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(records[self.path])

    def do_DELETE(self) -> None:
        self.answer(records.pop(self.path, None))

    def answer(self, record: bytes | None) -> None:
        self.send_response(404 if record is None else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(record or b"{}")


HTTPServer(("127.0.0.1", 8053), Records).serve_forever()
