"""Requests with redirects, credentials and retries. Every failure leaves as Unknown."""

import itertools
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import IO, TypeVar

import httpx
import socksio

from checks.model.evidence import Probe, Unknown
from monitor import __version__
from monitor.fetch.bodies import SNIFFED, ErrorPage, inflated, is_package, refusing_error_page
from monitor.fetch.cache import Cache
from monitor.fetch.connections import MAX_REDIRECTS, TIMEOUT, Connection, Connections
from monitor.fetch.credentials import Credentials
from monitor.fetch.hosts import LARGE, Host, http_date, large_documents, retry_after
from monitor.secrets import UnfilledStandIn, protect_link, redact, reveal

T = TypeVar("T")

USER_AGENT = f"nightly-monitor/{__version__}"
ABSENT = (403, 404, 410)
LONGEST_DOCUMENT = 300  # seconds
BACKOFF = (0.2, 0.8)  # seconds before the second and third try
SMALLEST_PACKAGE = 400  # bytes; an archive with its required members is larger

_PLAIN = {"Accept-Encoding": "identity"}
_FIRST_BYTES = {**_PLAIN, "Range": f"bytes=0-{SNIFFED - 1}"}


class InvalidResponse(Exception):
    """Raised by a reader of answers for a body that is worth asking for again."""


class Response:
    """An answer whose body has not been read yet."""

    def __init__(self, response: httpx.Response, connection: Connection, url: str, host: Host) -> None:
        self.status, self.host = response.status_code, host
        self.headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in response.headers.raw}
        self.url = url
        if response.history:  # after redirects
            self.url = protect_link(str(response.url.copy_with(userinfo=b"", fragment=None)))
        self.package = url if is_package(url) else None  # the address asked for, if the body should be a package file
        self._response, self._connection = response, connection

    def chunks(self) -> Iterator[bytes]:
        """Yield the decoded body. Raises ErrorPage if that stands in a package's place."""
        if self._response.is_stream_consumed:
            return iter(())
        chunks = self._connection.paced(self._response.iter_raw())
        if self.headers.get("content-encoding", "").strip().lower() in ("gzip", "x-gzip", "deflate"):
            chunks = inflated(chunks)
        from_start = self.status == 200 or self.headers.get("content-range", "").startswith("bytes 0-")
        return refusing_error_page(self.package, chunks) if self.package and from_start else chunks


class Http(ExitStack):
    """Safe to use from many threads. One lives for one scan or job, which closing it or setting `stop` ends.

    `on_absent` is told the address and status of each package that is not served, and may raise Unknown.
    """

    def __init__(
        self,
        cache: Cache,
        credentials: Credentials | None = None,
        timeout: float = TIMEOUT,
        stop: threading.Event | None = None,
        on_absent: Callable[[str, int], None] | None = None,
    ) -> None:
        super().__init__()
        self.cache = cache
        self.requests = 0
        self._count = itertools.count(1)
        self._credentials, self._on_absent = credentials or Credentials(), on_absent
        self._connections = Connections(timeout, {"request": [self._sending], "response": [_skip_redirect]}, stop)
        self._hosts: dict[str, Host] = {}
        self.is_stopped = self._connections.is_stopped
        self.callback(self._connections.close)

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
        finally:  # `read` may raise its own word for the absence, which Unknown then replaces
            if self._on_absent and status in ABSENT and is_package(url.replace(".whl.metadata", ".whl")):
                self._on_absent(url, status)

    def probe(self, url: str) -> Probe:
        """Ask whether a file is there. Signed addresses and some hosts refuse HEAD, so a refusal is asked again."""
        host = self.host_of(url)
        head = None if host.refuses_head else self._retrying("HEAD", url, _PLAIN, _head_as_probe)
        if head and head.status == 200 and head.size is not None and not (head.error_page and is_package(url)):
            return replace(head, error_page=False)
        probe, ranged = self.request("GET", url, _FIRST_BYTES, _start_as_probe)
        if head and head.status != 200 and ranged and not host.refuses_head:
            host.refuses_head = True
            self.cache.put(f"refuses HEAD {_netloc(url)}", b"yes")
        return probe

    def sniff(self, url: str) -> Probe:
        """Probe a file by its first bytes, which shows an error page whatever its headers say."""
        return self.request("GET", url, _FIRST_BYTES, _start_as_probe)[0]

    def is_refused(self, url: str) -> bool:
        """Ask again whether an address answers with one of ABSENT."""
        with suppress(Unknown):
            return self._retrying("GET", url, _FIRST_BYTES, lambda answer: answer.status in ABSENT)
        return False

    def host_of(self, url: str) -> Host:
        if (netloc := _netloc(url)) not in self._hosts:
            self._hosts.setdefault(netloc, Host(refuses_head=bool(self.cache.get(f"refuses HEAD {netloc}"))))
        return self._hosts[netloc]

    def _retrying(self, method: str, url: str, headers: dict[str, str], read: Callable[[Response], T]) -> T:
        host, timeouts = self.host_of(url), 0
        for pause in (*BACKOFF, None):
            try:
                with host.slots:
                    result = self._send(method, url, headers, read, host)
                host.timeouts = 0
                return result
            except httpx.TimeoutException:
                problem = f"timed out after {self._connections.timeout:.0f} s"
                timeouts += 1
                host.timeouts += 1
            except httpx.TooManyRedirects:
                raise Unknown(redact(url), f"more than {MAX_REDIRECTS} redirects") from None
            except httpx.UnsupportedProtocol:
                raise Unknown(redact(url), "leads to an address that is not http(s)") from None
            except (httpx.InvalidURL, UnicodeError, UnfilledStandIn) as error:
                raise Unknown(redact(url), f"not a usable address: {redact(str(error))}") from None
            except socksio.SOCKSError:
                problem = "the SOCKS proxy's answer is malformed"
            except (httpx.RequestError, InvalidResponse) as error:
                problem = str(error) or type(error).__name__
            if pause is None or timeouts == 2 or self.is_stopped():
                break
            time.sleep(pause)
        raise Unknown(redact(url), redact(problem))

    def _send(self, method: str, url: str, headers: dict[str, str], read: Callable[[Response], T], host: Host) -> T:
        if refusal := "the scan was stopped" if self.is_stopped() else host.refusal():
            raise Unknown(redact(url), refusal)
        with self._connections.to(_netloc(url)) as connection:
            request = httpx.Request(
                method,
                reveal(url),
                headers={"User-Agent": USER_AGENT, "Accept-Encoding": "gzip", **headers},
                extensions={"trace": connection.trace, "timeout": connection.client.timeout.as_dict()},
            )
            response = connection.client.send(request, stream=True)
            try:
                answer = Response(response, connection, url, host)
                if method == "HEAD" or answer.status == 304 or _is_short_refusal(response):
                    list(response.iter_raw())  # or the connection could not be used again
                _check_status(method, url, answer, host)
                return read(answer)
            finally:
                response.close()

    def _sending(self, request: httpx.Request) -> None:
        """Run before each request, redirects included. A login in the address itself is httpx's work."""
        self.requests = next(self._count)
        if "authorization" not in request.headers and (login := self._credentials.authorization(request.url)):
            request.headers["Authorization"] = login


def _skip_redirect(response: httpx.Response) -> None:
    """Keep httpx from reading a redirect's body, which could be of any size."""
    if response.has_redirect_location:
        if _is_short_refusal(response):
            list(response.stream)  # type: ignore[arg-type]
        response.stream.close()  # type: ignore[union-attr]
        response.stream = httpx.ByteStream(b"")


def _is_short_refusal(response: httpx.Response) -> bool:
    length = response.headers.get("content-length", "") if response.status_code >= 300 else ""
    return length.isdecimal() and len(length) <= 4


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
    return replace(probe, error_page=suspect)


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
    """Read the body into memory. A large one waits on disk for its turn, which lasts until `memory` is closed."""
    with tempfile.SpooledTemporaryFile(LARGE) as file:
        write_whole(answer, limit, what, file)
        if file.tell() > LARGE:
            memory.enter_context(large_documents)
        file.seek(0)
        return file.read()


def write_whole(answer: Response, limit: int, what: str, file: IO[bytes]) -> None:
    """Write the body to an empty file. Only a few large ones come from a host at a time."""
    with ExitStack() as turn:
        for chunk in limited(answer, limit, what):
            if file.tell() <= LARGE < file.tell() + len(chunk):
                turn.enter_context(answer.host.large_downloads)
            file.write(chunk)
