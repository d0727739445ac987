"""httpx clients, each used by one request at a time, and cut off when it takes too long."""

import os
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import httpx

TIMEOUT = 20.0  # seconds for an answer to start, and for a silence within it
SLOWEST = 20_000  # bytes a second; each byte received at this rate earns its own time
PATIENCE = 1.0  # seconds that other connections wait for the first to a host
MAX_REDIRECTS = 10
MOST_IDLE = 128  # clients that the whole process keeps for later requests

Endpoint = tuple[str, int]
Hooks = dict[str, list[Callable[[Any], None]]]

_room_for_idle = threading.Semaphore(MOST_IDLE)
_in_use: "set[Connection]" = set()
_setting_up = threading.Lock()  # `cache` alone lets every thread that comes meanwhile do the work too


@cache
def _tls() -> ssl.SSLContext:
    """Make the one context that all share, since loading the certificates takes 40 ms."""
    context = httpx.create_ssl_context()
    if not os.environ.get("SSL_CERT_FILE") and not os.environ.get("SSL_CERT_DIR"):
        context.load_default_certs()  # as pip does, so that a company's own authority needs no setting
    return context


class ReachedHosts:
    """Where each host was reached. A resolver that gets thirty questions at once drops some; each loss costs 5 s."""

    def __init__(self) -> None:
        self._reached: dict[Endpoint, Future[str]] = {}

    def of(self, endpoint: Endpoint) -> str:
        """Return what to connect to. The first to ask gets the host's name, and must `note` how that went."""
        if (reached := self._reached.setdefault(endpoint, mine := Future[str]())) is not mine:
            with suppress(TimeoutError):
                return reached.result(PATIENCE)
        return endpoint[0]

    def note(self, endpoint: Endpoint, address: str | None) -> None:
        """None is a failure, after which the name is looked up again."""
        if reached := self._reached.get(endpoint) if address else self._reached.pop(endpoint, None):
            with suppress(InvalidStateError):
                reached.set_result(address or endpoint[0])


class Connection:
    """A client, and the deadline of its request. httpx's time-outs restart with every byte, so a drip never ends."""

    def __init__(self, timeout: float, hooks: Hooks, is_stopped: Callable[[], bool], addresses: ReachedHosts) -> None:
        with _setting_up:
            tls = _tls()
            _start_watchdog()
        try:
            self.client = httpx.Client(
                verify=tls,
                timeout=timeout,
                follow_redirects=True,
                max_redirects=MAX_REDIRECTS,
                limits=httpx.Limits(max_keepalive_connections=2),  # to the host, and to where it redirects
                event_hooks=hooks,
            )
        except (ValueError, httpx.InvalidURL):  # their messages may quote a password
            raise httpx.ProxyError(
                "the proxy in the environment is not http://, https:// or socks5://, or NO_PROXY is malformed"
            ) from None
        self.deadline: float | None = None
        self.was_cut = False
        self._timeout, self._is_stopped, self._addresses = timeout, is_stopped, addresses
        self._sockets: list[socket.socket] = []
        self._endpoint = "", 0  # of the last socket

    def trace(self, event: str, details: dict[str, Any]) -> None:
        """Learn of each socket, through httpx's `trace` extension. TLS still verifies the host by its name."""
        if event.endswith("connect_tcp.started"):
            self._endpoint = details["host"], details["port"]
            details["host"] = self._addresses.of(self._endpoint)
        elif event.endswith("connect_tcp.complete"):
            with suppress(OSError):  # reset already, which the next event reports
                self._addresses.note(self._endpoint, details["return_value"].get_extra_info("server_addr")[0])
        elif event.endswith(".failed") and not isinstance(details["exception"], GeneratorExit):  # a body left unread
            self._addresses.note(self._endpoint, None)
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            still_open = (known for known in self._sockets if known.fileno() >= 0)
            self._sockets = [*still_open, details["return_value"].get_extra_info("socket")]

    def paced(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Pass on a body. Only the time spent waiting for the host counts against it."""
        deadline = self.deadline = time.monotonic() + self._timeout
        for chunk in chunks:
            credit = min(self._timeout, deadline - time.monotonic() + len(chunk) / SLOWEST)
            self.deadline = None
            yield chunk
            deadline = self.deadline = time.monotonic() + credit
        if self.was_cut:  # a body that ends with its connection looks complete when we end the connection
            raise httpx.ReadTimeout("too slow")

    def cut_if_due(self) -> None:
        deadline = self.deadline
        if self._is_stopped() or (deadline is not None and time.monotonic() > deadline):
            self.was_cut = True
            for known in self._sockets:
                with suppress(OSError):
                    socket.socket.shutdown(known, socket.SHUT_RDWR)


class Connections:
    """Lends clients. One for all threads would cost a lock and a search of its pool on every request."""

    def __init__(self, timeout: float, hooks: Hooks, stop: threading.Event | None) -> None:
        self.timeout, self._hooks, self._stop = timeout, hooks, stop
        self._idle: dict[str, list[Connection]] = {}
        self._addresses, self._lock = ReachedHosts(), threading.Lock()
        self._is_closed = False

    def is_stopped(self) -> bool:
        return self._is_closed or bool(self._stop and self._stop.is_set())

    @contextmanager
    def to(self, host: str) -> Iterator[Connection]:
        """Lend a client for one request. A host that drips bytes times out, like one that hangs."""
        with self._lock:
            connection = idle.pop() if (idle := self._idle.get(host)) else None
        if connection:
            _room_for_idle.release()
        connection = connection or Connection(self.timeout, self._hooks, self.is_stopped, self._addresses)
        connection.deadline = time.monotonic() + self.timeout
        _in_use.add(connection)
        try:
            yield connection
        except httpx.TransportError as error:
            if connection.was_cut:
                raise httpx.ReadTimeout("too slow") from error
            raise
        finally:
            _in_use.discard(connection)
            with self._lock:
                if not (connection.was_cut or self._is_closed) and _room_for_idle.acquire(blocking=False):
                    self._idle.setdefault(host, []).append(connection)
                else:
                    connection.client.close()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for idle in self._idle.values():
                while idle:
                    idle.pop().client.close()
                    _room_for_idle.release()


@cache
def _start_watchdog() -> None:
    def watch() -> None:
        while True:
            time.sleep(0.2)
            for connection in list(_in_use):
                connection.cut_if_due()

    threading.Thread(target=watch, name="watchdog", daemon=True).start()
