"""Requests with redirects, credentials and retries. Every failure leaves as Unknown."""

import itertools
import time
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Self, TypeVar

import httpx

from checks.model.evidence import Probe, Unknown
from monitor import __version__
from monitor.fetch.address import Address
from monitor.fetch.cache import Cache
from monitor.fetch.credentials import Credentials
from monitor.fetch.hosts import Host, http_date, retry_after
from monitor.fetch.wire import PATIENCE, Exchange, Wire
from monitor.text import redact

T = TypeVar("T")

USER_AGENT = f"nightly-monitor/{__version__}"
ABSENT = (403, 404, 410)
REDIRECTS = (301, 302, 303, 307, 308)
MAX_REDIRECTS = 10
LONGEST_DOCUMENT = 300  # seconds
BACKOFF = (0.2, 0.8)  # seconds before the second and third try


class InvalidResponse(Exception):
    """Raised by a reader of answers for a body that is worth asking for again."""


class Http:
    """Safe to use from many threads. One lives for one scan."""

    def __init__(self, cache: Cache, credentials: Credentials | None = None, patience: float = PATIENCE) -> None:
        self.cache = cache
        self.requests = 0
        self._count = itertools.count(1)
        self._credentials = credentials or Credentials()
        self._wire = Wire(patience)
        self._hosts: dict[str, Host] = {}
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        """Requests under way fail at once."""
        self._closed = True
        self._wire.close()

    def request(self, method: str, url: str, headers: dict[str, str], read: Callable[[Exchange], T]) -> T:
        """JobRunner `read` an answer that is a success, a 304, a 416 or one of ABSENT.

        `read` runs again if the body breaks off, so it must start afresh each time.
        """
        timeouts = 0
        for pause in (*BACKOFF, None):
            try:
                return self._follow(method, url, headers, read)
            except httpx.TimeoutException:
                problem = f"timed out after {self._wire.patience:.0f} s"
                timeouts += 1
            except (httpx.HTTPError, InvalidResponse) as error:
                problem = str(error) or type(error).__name__
            except (httpx.InvalidURL, UnicodeError) as error:
                raise Unknown(redact(url), f"not a usable address: {redact(str(error))}") from None
            if pause is None or timeouts == 2 or self._closed:
                break
            time.sleep(pause)
        raise Unknown(redact(url), redact(problem))

    def probe(self, url: str) -> Probe:
        """Whether a file is there. Signed addresses and some hosts refuse HEAD, so a refusal is asked again."""
        plain = {"Accept-Encoding": "identity"}
        probe = self.request("HEAD", url, plain, as_probe)
        if probe.status != 200 or probe.size is None:
            probe = self.request("GET", url, {**plain, "Range": "bytes=0-0"}, as_probe)
        return probe

    def _follow(self, method: str, url: str, headers: dict[str, str], read: Callable[[Exchange], T]) -> T:
        address = Address.parse(self._credentials.reveal(url))
        for _ in range(MAX_REDIRECTS + 1):
            if address.site.scheme not in ("http", "https"):
                raise Unknown(redact(url), "leads to an address that is not http(s)")
            host = self._hosts.get(address.site.netloc) or self._hosts.setdefault(address.site.netloc, Host())
            with host.slots:
                if refusal := "the scan was stopped" if self._closed else host.refusal():
                    raise Unknown(redact(url), refusal)
                target, authorization = self._credentials.apply(address)
                sent = {"User-Agent": USER_AGENT, "Accept-Encoding": "gzip", **headers}
                if authorization:
                    sent["Authorization"] = authorization
                self.requests = next(self._count)
                try:
                    with self._wire.exchange(method, target, sent) as answer:
                        if answer.status in REDIRECTS and "location" in answer.headers:
                            address = address.join(answer.headers["location"])
                            continue
                        answer.url = str(address)
                        _vet(method, url, answer, host)
                        result = read(answer)
                except httpx.TimeoutException:
                    host.timeouts += 1
                    raise
                host.timeouts = 0
                return result
        raise Unknown(redact(url), f"more than {MAX_REDIRECTS} redirects")


def _vet(method: str, url: str, answer: Exchange, host: Host) -> None:
    """The one place that decides which statuses are answers, and which deserve another try."""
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


def as_probe(answer: Exchange) -> Probe:
    modified = http_date(answer.headers.get("last-modified"))
    status = answer.status if answer.status in (*ABSENT, 405, 501) else 200
    validator = answer.headers.get("etag") or answer.headers.get("last-modified")
    return Probe(status, whole_size(answer), validator, modified)


def whole_size(answer: Exchange) -> int | None:
    """The size of the file, also when the answer holds only a part of it."""
    if answer.status in (206, 416):
        text = answer.headers.get("content-range", "").rpartition("/")[2]
    else:
        text = answer.headers.get("content-length", "") if answer.status == 200 else ""
    return int(text) if text.isdecimal() and len(text) < 19 else None


def limited(answer: Exchange, limit: int, what: str) -> Iterator[bytes]:
    """The body, refused as soon as it is known to be longer than `limit` bytes."""
    too_long = Unknown(redact(answer.url), f"larger than the limit of {limit >> 20} MiB for {what}")
    if answer.status == 200 and (whole_size(answer) or 0) > limit:
        raise too_long
    deadline = time.monotonic() + LONGEST_DOCUMENT
    for chunk in answer.chunks():
        limit -= len(chunk)
        if limit < 0:
            raise too_long
        if time.monotonic() > deadline:
            raise Unknown(too_long.url, f"takes longer than the limit of {LONGEST_DOCUMENT} s for {what}")
        yield chunk
