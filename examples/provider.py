"""A stand-in for an outside system, for `provisioning.py`: named settings over HTTP on loopback.

    python examples/provider.py

It prints its address. GET gives every setting and a count of mutations; POST sets those that are
absent, and answers how many that was.
"""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer


class Provider(HTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.settings: dict[str, str] = {}
        self.mutations = 0


class Handler(BaseHTTPRequestHandler):
    server: Provider

    def do_GET(self) -> None:
        self.answer({"settings": self.server.settings, "mutations": self.server.mutations})

    def do_POST(self) -> None:
        wanted = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        absent = {name: wanted[name] for name in wanted if name not in self.server.settings}
        self.server.settings.update(absent)
        self.server.mutations += len(absent)
        self.answer({"mutations": len(absent)})

    def answer(self, body: object) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, format: str, *args: object) -> None:
        """Say nothing."""


if __name__ == "__main__":
    provider = Provider()
    print(f"127.0.0.1:{provider.server_port}", flush=True)
    provider.serve_forever()
