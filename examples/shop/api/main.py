"""GET lists the orders, and POST queues one for the worker."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from stores import redis, sql


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/api/health":
            return self.answer("ok")
        orders = json.loads(sql("SELECT coalesce(json_agg(orders), '[]') FROM orders"))
        self.answer({"shop": os.environ["SHOP_NAME"], "orders": orders})

    def do_POST(self) -> None:
        redis("LPUSH", "orders", "tea")
        self.answer("queued")

    def answer(self, value: object) -> None:
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


ThreadingHTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Shop).serve_forever()
