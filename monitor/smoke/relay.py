"""Handing the store's wheels to uv over loopback, so that it unpacks each while the download is still going on."""

import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

from monitor.smoke.store import Download, StoredPackage

POLL_SECONDS = 0.02


def address_of(wheel: StoredPackage) -> str:
    """Name a wheel the same in every install, since uv's cache goes by address. So the relay acts as a proxy."""
    return f"http://store.invalid/{wheel.token}/{quote(wheel.path.name)}"


@contextmanager
def relaying(downloads: Iterable[Download]) -> Iterator[str]:
    """Yield the address of an HTTP proxy that serves these wheels and nothing else."""
    with _Relay(downloads) as relay:
        threading.Thread(target=relay.serve_forever, args=[POLL_SECONDS], name="relay", daemon=True).start()
        try:
            yield f"http://127.0.0.1:{relay.server_port}"
        finally:
            relay.shutdown()


class _Relay(ThreadingHTTPServer):
    request_queue_size = 128  # uv opens up to 50 connections at once

    def __init__(self, downloads: Iterable[Download]) -> None:
        self.downloads = {address_of(download.announced()): download for download in downloads}
        super().__init__(("127.0.0.1", 0), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Relay

    def do_GET(self) -> None:
        with suppress(OSError):  # uv has given up, or the download has failed; the installer tells why
            if download := self.server.downloads.get(self.path):
                self._send(download)
            else:
                self.send_error(404)

    def _send(self, download: Download) -> None:
        """The last byte waits until the hash is checked, so uv never completes a file that is not the listed one."""
        wheel, sent = download.announced(), 0
        with wheel.path.open("rb") as file:
            self.send_response(200)
            self.send_header("Content-Length", str(wheel.size))
            self.send_header("Cache-Control", "max-age=2000000000, immutable")
            self.end_headers()
            while not wait([download.finished], POLL_SECONDS).done:
                if (count := min(os.fstat(file.fileno()).st_size, wheel.size - 1) - sent) > 0:
                    sent += self.connection.sendfile(file, sent, count)
            if not download.finished.exception():
                self.connection.sendfile(file, sent)

    def log_message(self, format: str, *arguments: object) -> None:
        """Log nothing."""
