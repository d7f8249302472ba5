"""The examples' web service. It does not drain: a signal ends it in the middle of any request."""

import os
import random
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ERROR_RATE = float(os.environ.get("ERROR_RATE", "0"))
counts = {"http_requests_total": 0, "http_errors_total": 0}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        if self.path == "/health":
            self.reply(200, "ok\n")
        elif self.path == "/metrics":
            self.reply(200, "".join(f"{name} {count}\n" for name, count in counts.items()))
        else:
            time.sleep(0.03)
            fails = random.random() < ERROR_RATE
            counts["http_requests_total"] += 1
            counts["http_errors_total"] += fails
            self.reply(500 if fails else 200, f"{os.environ['RELEASE']} {os.environ['REEVE_MACHINE_ID']}\n")

    def reply(self, status: int, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
