"""A package host on loopback, which can be made to misbehave."""

import re
import threading
import time
import zlib
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict


class FileHost(ThreadingHTTPServer):
    """Serves `files`: path -> bytes, or a function that makes them on first use.

    `faults` maps a glob over paths to a status, or to a function that answers through the request handler.
    `headers` maps a glob to headers that are added to, or with None taken from, an answer.
    """

    request_queue_size = 200

    def __init__(self, address="127.0.0.1"):
        super().__init__((address, 0), _Handler)
        self.url = f"http://{address}:{self.server_port}"
        self.files, self.faults, self.headers = {}, {}, {}
        self.seen = []
        self.ranges = True
        self.latency = 0
        self.bytes_sent = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that hangs up early is no fault of the host."""

    def content(self, path):
        if callable(content := self.files.get(path)):
            content = self.files[path] = content()
        return content


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        """Requests are kept in `seen`."""

    def send(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.server.bytes_sent += len(body)
            self.wfile.write(body)

    def do_GET(self):
        host, path = self.server, unquote(urlsplit(self.path).path)
        host.seen.append(Seen(self.command, path, dict(self.headers)))
        time.sleep(host.latency)
        for glob, fault in list(host.faults.items()):
            if fnmatchcase(path, glob):
                return fault(self) if callable(fault) else self.send(fault)
        return self.serve()

    do_HEAD = do_GET

    def serve(self):
        """The healthy answer, for faults that only strike sometimes."""
        host, path = self.server, unquote(urlsplit(self.path).path)
        content = None if "+" in self.path else host.content(path)  # object stores read a bare plus as a space
        if content is None:
            return self.send(404)
        kind = "text/html" if path.endswith(("/", ".html")) else "application/octet-stream"
        headers = {"Content-Type": kind, "ETag": f'"{zlib.crc32(content):x}"'}
        headers["Accept-Ranges"] = "bytes" if host.ranges else None
        for glob, extra in host.headers.items():
            headers |= extra if fnmatchcase(path, glob) else {}
        if headers["ETag"] and self.headers["If-None-Match"] == headers["ETag"]:
            return self.send(304, headers={"ETag": headers["ETag"]})
        if not (host.ranges and self.headers["Range"]):
            return self.send(200, content, headers)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"])
        if not wanted:
            return self.send(501)
        start = int(wanted[1])
        part = content[start : int(wanted[2]) + 1 if wanted[2] else None]
        if not part:
            return self.send(416, b"", {"Content-Range": f"bytes */{len(content)}"})
        return self.send(
            206, part, headers | {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(content)}"}
        )
