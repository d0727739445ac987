"""Requests with redirects, credentials and retries. Every failure leaves as Unknown."""

import io
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from types import TracebackType
from typing import IO, Self, TypeVar

import httpcore
import httpx

from checks.model.evidence import Probe, Unknown
from monitor import __version__
from monitor.fetch.address import parse_address, site_of
from monitor.fetch.bodies import SNIFFED, ErrorPage, is_package
from monitor.fetch.cache import Cache
from monitor.fetch.credentials import Credentials, login_in
from monitor.fetch.hosts import LARGE, Host, http_date, large_documents, retry_after
from monitor.fetch.liveness import Liveness
from monitor.fetch.transport import TIMEOUT, Response, Transport, TransportError
from monitor.text import redact

__all__ = ["Response"]

T = TypeVar("T")

USER_AGENT = f"nightly-monitor/{__version__}"
ABSENT = (403, 404, 410)
REDIRECTS = (301, 302, 303, 307, 308)
MAX_REDIRECTS = 10
LONGEST_DOCUMENT = 300  # seconds
BACKOFF = (0.2, 0.8)  # seconds before the second and third try
SMALLEST_PACKAGE = 400  # bytes; an archive with its required members is larger

_PLAIN = {"Accept-Encoding": "identity"}
_FIRST_BYTES = {**_PLAIN, "Range": f"bytes=0-{SNIFFED - 1}"}


class InvalidResponse(Exception):
    """Raised by a reader of answers for a body that is worth asking for again."""


class Http:
    """Safe to use from many threads. One lives for one scan."""

    def __init__(
        self,
        cache: Cache,
        credentials: Credentials | None = None,
        timeout: float = TIMEOUT,
        liveness: Liveness | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        self.cache = cache
        self.liveness = liveness or Liveness()
        self.liveness.is_refused = self._is_refused
        self.requests = 0
        self.served: dict[str, Probe] = {}  # the files that a probe has found, by address
        self.met_trouble = False  # a request failed, or a listed file was absent
        # For a short job that opens the same archives twice: keep what was read of each, and read less ahead.
        self.saves_bytes = False
        self.kept_parts: dict[tuple[str, int], list[tuple[int, bytes]]] = {}  # by address and size, with their starts
        self._count = itertools.count(1)
        self._credentials = credentials or Credentials()
        self._transport = Transport(timeout)
        self._hosts: dict[str, Host] = {}
        self._closed = False
        self._stop = stop or threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        """Make the requests under way fail at once."""
        self._closed = True
        self._transport.close()

    def request(self, method: str, url: str, headers: dict[str, str], read: Callable[[Response], T]) -> T:
        """Give `read` an answer that is a success, a 304, a 416 or one of ABSENT.

        `read` runs again if the body breaks off, so it must start afresh each time.
        """
        status = 0

        def noting_status(answer: Response) -> T:
            nonlocal status
            status = answer.status
            return read(answer)

        try:
            return self._retrying(method, url, headers, noting_status)
        except Unknown:
            self.met_trouble = True
            raise
        finally:  # `read` may raise its own word for the absence, which Unknown then replaces
            if status in ABSENT and method == "GET" and is_package(url.replace(".whl.metadata", ".whl")):
                self.met_trouble = True
                self.liveness.absent_file(url, status)

    def probe(self, url: str) -> Probe:
        """Ask whether a file is there."""
        probe = self._probe(url)
        if not (probe.absent or probe.error_page):
            self.served[url] = probe
        return probe

    def _probe(self, url: str) -> Probe:
        """Signed addresses and some hosts refuse HEAD, so a refusal is asked again."""
        host = self.host_of(url)
        head = None if host.refuses_head else self._retrying("HEAD", url, _PLAIN, _head_as_probe)
        if head and head.status == 200 and head.size is not None and not (head.error_page and is_package(url)):
            return replace(head, error_page=False) if head.error_page else head
        probe, ranged = self.request("GET", url, _FIRST_BYTES, _start_as_probe)
        if head and head.status != 200 and ranged and not host.refuses_head:
            host.refuses_head = True
            self.cache.put(f"refuses HEAD {_netloc(url)}", b"yes")
        return probe

    def sniff(self, url: str) -> Probe:
        """Probe a file by its first bytes, which shows an error page whatever its headers say."""
        return self.request("GET", url, _FIRST_BYTES, _start_as_probe)[0]

    def host_of(self, url: str) -> Host:
        return self._host(_netloc(url))

    def _host(self, netloc: str) -> Host:
        return self._hosts.get(netloc) or self._hosts.setdefault(
            netloc, Host(refuses_head=bool(self.cache.get(f"refuses HEAD {netloc}")))
        )

    def _is_refused(self, url: str) -> bool:
        try:
            return self._retrying("GET", url, _FIRST_BYTES, lambda answer: answer.status in ABSENT)
        except Unknown:
            return False

    def _retrying(self, method: str, url: str, headers: dict[str, str], read: Callable[[Response], T]) -> T:
        timeouts = 0
        for pause in (*BACKOFF, None):
            try:
                return self._follow(method, url, headers, read)
            except httpcore.TimeoutException:
                problem = f"timed out after {self._transport.timeout:.0f} s"
                timeouts += 1
            except (*TransportError, httpx.DecodingError, InvalidResponse) as error:
                problem = str(error) or type(error).__name__
            except (httpx.InvalidURL, UnicodeError) as error:
                raise Unknown(redact(url), f"not a usable address: {redact(str(error))}") from None
            if pause is None or timeouts == 2 or self._closed:
                break
            time.sleep(pause)
        raise Unknown(redact(url), redact(problem))

    def _follow(self, method: str, url: str, headers: dict[str, str], read: Callable[[Response], T]) -> T:
        address = parse_address(self._credentials.reveal(url))
        first_site, own_login = site_of(address), login_in(url) if "@" in url else None
        for _ in range(MAX_REDIRECTS + 1):
            if address.scheme not in ("http", "https"):
                raise Unknown(redact(url), "leads to an address that is not http(s)")
            host = self._host(address.netloc.decode())
            with host.slots:
                if refusal := "the scan was stopped" if self._closed or self._stop.is_set() else host.refusal():
                    raise Unknown(redact(url), refusal)
                target, authorization = self._credentials.apply(address)
                sent = {"User-Agent": USER_AGENT, "Accept-Encoding": "gzip", **headers}
                if own_login and site_of(address) == first_site:  # a link or requirement may carry its own password
                    authorization = own_login
                if authorization:
                    sent["Authorization"] = authorization
                self.requests = next(self._count)
                try:
                    with self._transport.send(method, target, sent) as answer:
                        if answer.status in REDIRECTS and "location" in answer.headers:
                            address = parse_address(address.join(answer.headers["location"]))
                            continue
                        answer.url, answer.host, answer.package = str(address), host, url if is_package(url) else None
                        _check_status(method, url, answer, host)
                        result = read(answer)
                except httpcore.TimeoutException:
                    host.timeouts += 1
                    raise
                host.timeouts = 0
                return result
        raise Unknown(redact(url), f"more than {MAX_REDIRECTS} redirects")


def _netloc(url: str) -> str:
    return url.partition("://")[2].partition("/")[0].rpartition("@")[2].lower()


def _check_status(method: str, url: str, answer: Response, host: Host) -> None:
    """Decide which statuses are answers, and which deserve another try."""
    status = answer.status
    if "," in answer.headers.get("content-encoding", ""):  # each layer could swell a thousandfold before it is counted
        raise Unknown(redact(url), "is compressed more than the limit of once")
    if status in (200, 206, 304, 416, *ABSENT) or (method == "HEAD" and status in (405, 501)):
        return
    if status in (408, 429) or status >= 500:
        if seconds := retry_after(answer.headers.get("retry-after")):
            host.pause(seconds)
        raise InvalidResponse(f"HTTP {status}")
    raise Unknown(redact(url), f"HTTP {status}" + (": it wants other credentials" if status == 401 else ""))


def as_probe(answer: Response) -> Probe:
    modified = http_date(answer.headers.get("last-modified"))
    status = answer.status if answer.status in (*ABSENT, 405, 501) else 200
    validator = answer.headers.get("etag") or answer.headers.get("last-modified")
    return Probe(status, whole_size(answer), validator, modified)


def _head_as_probe(answer: Response) -> Probe:
    """Read the headers. Here `error_page` is only a suspicion, which the file's first bytes must settle."""
    probe, kind = as_probe(answer), answer.headers.get("content-type", "")
    suspect = (probe.size or 0) < SMALLEST_PACKAGE or kind.startswith("text/") or "json" in kind or "xml" in kind
    return replace(probe, error_page=True) if suspect else probe


def _start_as_probe(answer: Response) -> tuple[Probe, bool]:
    """Read the headers and the first bytes, and tell whether the host honoured the range."""
    probe = as_probe(answer)
    try:
        if answer.status == 206 and len(answer.headers.get("content-length", "")) <= 3:
            b"".join(limited(answer, 1 << 20, "a range"))  # to its end, or the connection could not be used again
        elif answer.status in (200, 206):
            next(answer.chunks(), None)
    except ErrorPage:
        return replace(probe, error_page=True), False
    return replace(probe, error_page=bool(answer.package and answer.status == 416)), answer.status == 206


def whole_size(answer: Response) -> int | None:
    """Return the size of the file, also when the answer holds only a part of it."""
    if answer.status in (206, 416):
        text = answer.headers.get("content-range", "").rpartition("/")[2]
    else:
        text = answer.headers.get("content-length", "") if answer.status == 200 else ""
    return int(text) if text.isdecimal() and len(text) < 19 else None


def limited(answer: Response, limit: int, what: str) -> Iterator[bytes]:
    """Yield the body, and refuse it as soon as it is known to be longer than `limit` bytes."""
    if answer.status == 200:
        answer.host.check_size(answer.url, whole_size(answer) or 0, limit, what)
    size, deadline = 0, time.monotonic() + LONGEST_DOCUMENT
    for chunk in answer.chunks():
        size += len(chunk)
        answer.host.check_size(answer.url, size, limit, what)
        if time.monotonic() > deadline:
            raise Unknown(redact(answer.url), f"takes longer than the limit of {LONGEST_DOCUMENT} s for {what}")
        yield chunk


def read_whole(answer: Response, limit: int, what: str, memory: ExitStack) -> bytes:
    """Read the body into memory. A large one waits for its turn, which lasts until `memory` is closed."""
    write_whole(answer, limit, what, body := io.BytesIO(), memory)
    return body.getvalue()


def write_whole(answer: Response, limit: int, what: str, file: IO[bytes], turn: ExitStack) -> None:
    """Write the body to an empty file. A large one waits for its turn, which lasts until `turn` is closed."""
    with ExitStack() as taken:  # given back on failure, since a retry must wait for a connection
        for chunk in limited(answer, limit, what):
            if file.tell() <= LARGE < file.tell() + len(chunk):
                taken.enter_context(large_documents)
            file.write(chunk)
        turn.push(taken.pop_all())
