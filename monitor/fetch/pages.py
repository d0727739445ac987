"""Whole documents, fetched conditionally: the cache keeps content, and the host is asked every time."""

import json
import os
import traceback
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple, TypeVar

from monitor.fetch.client import ABSENT, Http, InvalidResponse, Response, read_whole, write_whole
from monitor.fetch.hosts import LARGE, http_date, large_documents
from monitor.secrets import permit, protect_page

T = TypeVar("T")

_BY_DATE = "If-Modified-Since"


class Document(NamedTuple):
    status: int  # 200, or one of ABSENT
    url: str  # after redirects
    content_type: str = ""
    body: bytes = b""


class _CachedCopy(NamedTuple):
    conditions: dict[str, str]  # the request header that asks whether the document has changed
    checksum: int
    content_type: str = ""
    size: int = 0
    secret_hosts: dict[str, list[str]] | None = None  # where its links send the secrets that it was cleaned of


class _Unchanged(NamedTuple):
    url: str
    modified: str | None


def get_page(
    http: Http, url: str, accept: str, limit: int, what: str, parse: Callable[[Document], T], *, store: bool = True
) -> T:
    """Fetch a document and `parse` it. Only a few large ones are in memory at a time, until `parse` returns.

    A caller that cannot trust what it got must `forget` the address; one that does not look closely enough to tell
    must not `store` it.
    """

    def read(answer: Response) -> Document:
        if answer.status in ABSENT:
            return Document(answer.status, url)
        body, secret_hosts = protect_page(read_whole(answer, limit, what, memory))
        page = Document(200, answer.url, answer.headers.get("content-type", "").lower(), body)
        if store and (conditions := _conditions(answer)):
            http.cache.put(f"body {url}", body)
            _note(http, url, _CachedCopy(conditions, zlib.crc32(body), page.content_type, len(body), secret_hosts))
        return page

    def from_cache(copy: _CachedCopy, final_url: str) -> Document | None:
        if copy.size > LARGE:
            memory.enter_context(large_documents)
        if (body := http.cache.get(f"body {url}")) is None or zlib.crc32(body) != copy.checksum:
            memory.close()
            return None
        permit(copy.secret_hosts or {})
        return Document(200, final_url, copy.content_type, body)

    with ExitStack() as memory:
        try:
            return parse(_revalidated(http, url, {"Accept": accept}, read, from_cache))
        except Exception as error:  # a scan keeps each failure, whose frames would keep the body
            traceback.clear_frames(error.__traceback__)
            raise


def download(http: Http, url: str, destination: Path, limit: int, what: str) -> int:
    """Put a large document at `destination`, a new path in the cache's scratch space, if the status returned is 200."""
    kept = http.cache.path(f"downloaded {url}")

    def read(answer: Response) -> int:
        if answer.status in ABSENT:
            return answer.status
        destination.unlink(missing_ok=True)
        with destination.open("wb") as file:
            write_whole(answer, limit, what, file)
        if conditions := _conditions(answer):
            with suppress(OSError):  # a file system with no links only costs a download
                kept.unlink(missing_ok=True)
                os.link(destination, kept)
            _note(http, url, _CachedCopy(conditions, _crc(destination)))
        return 200

    def from_cache(copy: _CachedCopy, final_url: str) -> int | None:
        """Give the cached bytes a name of our own, whatever another scan does to the cache."""
        with suppress(OSError):
            os.link(kept, destination)
            destination.touch()
            return 200 if _crc(destination) == copy.checksum else None
        return None

    return _revalidated(http, url, {}, read, from_cache)


def cached_conditions(http: Http, url: str) -> dict[str, str]:
    return copy.conditions if (copy := _cached(http, url)) else {}


def forget(http: Http, url: str) -> None:
    """Drop a document from the cache. A bad copy can carry the good one's ETag, and would then never be replaced."""
    for part in ("about", "body", "downloaded"):
        http.cache.forget(f"{part} {url}")


def _revalidated(
    http: Http,
    url: str,
    headers: dict[str, str],
    read: Callable[[Response], T],
    from_cache: Callable[[_CachedCopy, str], T | None],
) -> T:
    """Ask whether the cached copy still holds, and `read` the document if it does not or is damaged."""

    def whole(answer: Response) -> T:
        if answer.status not in (200, *ABSENT):
            raise InvalidResponse(f"HTTP {answer.status} to a request for the whole page")
        return read(answer)

    def if_changed(answer: Response) -> T | _Unchanged:
        return _Unchanged(answer.url, answer.headers.get("last-modified")) if answer.status == 304 else whole(answer)

    if copy := _cached(http, url):
        answer = http.request("GET", url, headers | copy.conditions, if_changed)
        if not isinstance(answer, _Unchanged):
            return answer
        # 304 to a date only says "no newer", which is also true of a page that was restored with its older date.
        date, modified = copy.conditions.get(_BY_DATE), answer.modified
        if date and not modified:
            modified = http.request("HEAD", url, headers, lambda head: head.headers.get("last-modified"))
        if (not date or modified == date) and (cached := from_cache(copy, answer.url)) is not None:
            return cached
    return http.request("GET", url, headers, whole)


def _cached(http: Http, url: str) -> _CachedCopy | None:
    return _CachedCopy(*json.loads(stored)) if (stored := http.cache.get(f"about {url}")) else None


def _note(http: Http, url: str, copy: _CachedCopy) -> None:
    http.cache.put(f"about {url}", json.dumps(copy).encode())


def _conditions(answer: Response) -> dict[str, str] | None:
    """Choose what shows a change. A date does not if the page could still change within its second."""
    if (etag := answer.headers.get("etag")) and etag.isascii():
        return {"If-None-Match": etag}
    text = answer.headers.get("last-modified", "")
    modified, now = http_date(text), http_date(answer.headers.get("date"))
    is_settled = modified and not (now and abs(now - modified) <= timedelta(seconds=1))
    return {_BY_DATE: text} if is_settled and text.isascii() else None


def _crc(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
