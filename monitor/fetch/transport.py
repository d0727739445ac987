"""Single requests to a host, on one kept-alive connection a thread, cut off when they take too long."""

import socket
import ssl
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, cast

import httpx

from monitor.fetch.address import Site, site_of
from monitor.fetch.bodies import inflated, refusing_error_page
from monitor.fetch.hosts import Host
from monitor.fetch.names import SharedLookups

TIMEOUT = 20.0  # seconds for an answer to start, and for a silence within it
SLOWEST = 20_000  # bytes a second; each byte received at this rate earns its own time


@cache
def _tls() -> ssl.SSLContext:
    """Make the one context that all share, since loading the certificates takes 40 ms."""
    return httpx.create_ssl_context()


class Connection:
    """One thread's connection to one host. A shared pool would cost a lock and a search on every request.

    It uses httpx's transport alone: a Client's cookies, redirects and log would add 7% to a scan's CPU time.
    """

    def __init__(self, url: httpx.URL, proxies: dict[str, str], lookups: SharedLookups) -> None:
        proxy = proxies.get(url.scheme) or proxies.get("all")
        if proxy and urllib.request.proxy_bypass(url.netloc.decode()):
            proxy = None
        if proxy and "://" not in proxy:
            proxy = f"http://{proxy}"
        verify = _tls() if url.scheme == "https" else _NO_TLS
        try:
            self.transport = httpx.HTTPTransport(verify=verify, proxy=proxy)
        except ValueError:
            raise httpx.ProxyError("the proxy in the environment is not http://, https:// or socks5://") from None
        self.transport._pool._network_backend = lookups  # httpx has no argument for it
        self.deadline: float | None = None
        self.cut = False
        self._socket: socket.socket | None = None

    def trace(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")

    def cut_off(self) -> None:
        self.cut = True
        if self._socket:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # trusts nobody; plain HTTP never uses it


class Response:
    """An answer whose body has not been read yet."""

    host: Host

    def __init__(self, response: httpx.Response, connection: Connection, timeout: float) -> None:
        self.status = response.status_code
        self.headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in response.headers.raw}
        self.url = ""  # after redirects and without secrets, which only the caller knows
        self.package: str | None = None  # the address asked for, if the body should be a package file
        self._response, self._connection, self._timeout = response, connection, timeout

    def chunks(self) -> Iterator[bytes]:
        """Yield the decoded body. Raises ErrorPage if that stands in a package's place."""
        chunks = self._received()
        if self.headers.get("content-encoding", "").strip().lower() in ("gzip", "x-gzip", "deflate"):
            chunks = inflated(chunks)
        from_start = self.status == 200 or self.headers.get("content-range", "").startswith("bytes 0-")
        return refusing_error_page(self.package, chunks) if self.package and from_start else chunks

    def _received(self) -> Iterator[bytes]:
        """Yield the body as it is sent. Only the time spent waiting for the host counts against it."""
        connection, credit = self._connection, self._timeout
        connection.deadline = time.monotonic() + credit
        for chunk in self._response.iter_raw():
            credit = min(self._timeout, connection.deadline - time.monotonic() + len(chunk) / SLOWEST)
            connection.deadline = None
            yield chunk
            connection.deadline = time.monotonic() + credit
        if connection.cut:  # a body that ends with its connection looks complete when we end the connection
            raise httpx.ReadTimeout("too slow")


def _is_short_refusal(response: httpx.Response) -> bool:
    length = response.headers.get("content-length", "")
    return response.status_code >= 300 and length.isdecimal() and len(length) <= 4


class Transport:
    def __init__(self, timeout: float = TIMEOUT) -> None:
        self.timeout = timeout
        self._timeouts = httpx.Timeout(timeout).as_dict()
        self._proxies = urllib.request.getproxies()
        self._lookups = SharedLookups()
        self._connections: dict[tuple[int, Site], Connection] = {}
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    @contextmanager
    def send(self, method: str, url: httpx.URL, headers: dict[str, str]) -> Iterator[Response]:
        """Send one request. Raises httpx.HTTPError; a host that drips bytes times out, like one that hangs."""
        key = threading.get_ident(), site_of(url)
        if key not in self._connections:
            self._connections[key] = Connection(url, self._proxies, self._lookups)
        connection = self._connections[key]
        connection.cut, connection.deadline = False, time.monotonic() + self.timeout
        sent = [(b"Host", url.netloc), *((name.encode(), value.encode()) for name, value in headers.items())]
        extensions = {"timeout": self._timeouts, "trace": connection.trace}
        request = httpx.Request(method, url, headers=sent, stream=httpx.ByteStream(b""), extensions=extensions)
        try:
            response = connection.transport.handle_request(request)
            try:
                if method == "HEAD" or response.status_code == 304 or _is_short_refusal(response):
                    list(cast(httpx.SyncByteStream, response.stream))  # or the connection could not be used again
                yield Response(response, connection, self.timeout)
            finally:
                response.close()
        except httpx.HTTPError as error:
            if connection.cut:
                raise httpx.ReadTimeout("too slow") from error
            raise
        finally:
            connection.deadline = None

    def close(self) -> None:
        self._closed.set()
        for connection in list(self._connections.values()):
            connection.cut_off()
            connection.transport.close()

    def _watch(self) -> None:
        """Hang up on hosts that are past their deadline. Socket time-outs restart with every byte."""
        while not self._closed.wait(self.timeout / 20):
            for connection in list(self._connections.values()):
                deadline = connection.deadline
                if deadline is not None and time.monotonic() > deadline:
                    connection.cut_off()
