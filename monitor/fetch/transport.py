"""Single requests to a host, on one kept-alive connection a thread, cut off when they take too long."""

import socket
import ssl
import threading
import time
import urllib.request
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, cast

import httpcore
import httpx
import socksio

from monitor.fetch.address import Site, site_of
from monitor.fetch.bodies import inflated, refusing_error_page
from monitor.fetch.hosts import Host
from monitor.fetch.names import SharedLookups

TIMEOUT = 20.0  # seconds for an answer to start, and for a silence within it
SLOWEST = 20_000  # bytes a second; each byte received at this rate earns its own time
KEEP_ALIVE = 5.0  # seconds for which an idle connection is used again

TransportError = (
    httpcore.TimeoutException,
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.ProxyError,
    httpcore.UnsupportedProtocol,
)


@cache
def _tls() -> ssl.SSLContext:
    """Make the one context that all share, since loading the certificates takes 40 ms."""
    return httpx.create_ssl_context()


class Connection:
    """One thread's connection to one host. A shared pool would cost a lock and a search on every request.

    It uses httpcore, the layer under httpx: a Client's models, cookies and log would add 12% to a scan's CPU time.
    """

    def __init__(self, url: httpx.URL, proxies: dict[str, str], lookups: SharedLookups) -> None:
        self.pool = httpcore.ConnectionPool(
            _tls() if url.scheme == "https" else None,
            _proxy_for(url, proxies),
            keepalive_expiry=KEEP_ALIVE,
            network_backend=lookups,
        )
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


def _proxy_for(url: httpx.URL, proxies: dict[str, str]) -> httpcore.Proxy | None:
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    try:
        proxy = httpx.Proxy(address if "://" in address else f"http://{address}")
    except ValueError:
        raise httpcore.ProxyError("the proxy in the environment is not http://, https:// or socks5://") from None
    return httpcore.Proxy(_for_httpcore(proxy.url), proxy.raw_auth)


def _for_httpcore(url: httpx.URL) -> httpcore.URL:
    return httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)


class Response:
    """An answer whose body has not been read yet."""

    host: Host

    def __init__(self, response: httpcore.Response, connection: Connection, timeout: float) -> None:
        self.status = response.status
        self.headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in response.headers}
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
        for chunk in self._response.iter_stream():
            credit = min(self._timeout, connection.deadline - time.monotonic() + len(chunk) / SLOWEST)
            connection.deadline = None
            yield chunk
            connection.deadline = time.monotonic() + credit
        if connection.cut:  # a body that ends with its connection looks complete when we end the connection
            raise httpcore.ReadTimeout("too slow")


def _is_short_refusal(answer: Response) -> bool:
    length = answer.headers.get("content-length", "")
    return answer.status >= 300 and length.isdecimal() and len(length) <= 4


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
        """Send one request. Raises TransportError; a host that drips bytes times out, like one that hangs."""
        key = threading.get_ident(), site_of(url)
        if key not in self._connections:
            self._connections[key] = Connection(url, self._proxies, self._lookups)
        connection = self._connections[key]
        connection.cut, connection.deadline = False, time.monotonic() + self.timeout
        sent = [(b"Host", url.netloc), *((name.encode(), value.encode()) for name, value in headers.items())]
        extensions = {"timeout": self._timeouts, "trace": connection.trace}
        request = httpcore.Request(method, _for_httpcore(url), headers=sent, extensions=extensions)
        try:
            response = connection.pool.handle_request(request)
            try:
                answer = Response(response, connection, self.timeout)
                if method == "HEAD" or answer.status == 304 or _is_short_refusal(answer):
                    list(cast(Iterable[bytes], response.stream))  # or the connection could not be used again
                yield answer
            finally:
                response.close()
        except socksio.SOCKSError:
            raise httpcore.ProxyError("the SOCKS proxy's answer is malformed") from None
        except TransportError as error:
            if connection.cut:
                raise httpcore.ReadTimeout("too slow") from error
            raise
        finally:
            connection.deadline = None

    def close(self) -> None:
        self._closed.set()
        for connection in list(self._connections.values()):
            connection.cut_off()
            connection.pool.close()

    def _watch(self) -> None:
        """Hang up on hosts that are past their deadline. Socket time-outs restart with every byte."""
        while not self._closed.wait(self.timeout / 20):
            for connection in list(self._connections.values()):
                deadline = connection.deadline
                if deadline is not None and time.monotonic() > deadline:
                    connection.cut_off()
