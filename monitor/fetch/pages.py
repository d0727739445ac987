"""Whole documents, fetched conditionally: the cache keeps content, and the host is asked every time."""

import json
import os
import traceback
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from monitor.fetch.client import ABSENT, Http, InvalidResponse, read_whole, write_whole
from monitor.fetch.hosts import LARGE, large_documents
from monitor.fetch.transport import Response

T = TypeVar("T")

Conditions = dict[str, str]  # the request headers that ask whether a document has changed


class Page(NamedTuple):
    status: int  # 200, one of ABSENT, or 304 if the caller holds the page already
    url: str  # after redirects
    content_type: str = ""
    body: bytes = b""
    conditions: Conditions | None = None


class Download(NamedTuple):
    status: int  # as of a Page
    conditions: Conditions | None = None
    checksum: int = 0


def get_page(
    http: Http,
    url: str,
    accept: str,
    limit: int,
    what: str,
    parse: Callable[[Page], T],
    held: Conditions | None = None,
    *,
    store: bool = True,
) -> T:
    """Fetch a document and `parse` it. Only a few large ones are in memory at a time, until `parse` returns.

    `held` is the `conditions` of a copy that the caller has kept. A caller that cannot trust what it got must
    `forget` the address; one that does not look closely enough to tell must not `store` it.
    """
    known = json.loads(http.cache.get(f"about {url}") or b"{}") if not held else {}
    headers = {"Accept": accept, **(held or known.get("if", {}))}

    def read(answer: Response) -> Page:
        if answer.status in ABSENT:
            return Page(answer.status, url)
        if _unchanged(answer, held or known):
            return Page(304, answer.url, conditions=held) if held else from_cache(answer)
        body = read_whole(answer, limit, what, memory)
        page = Page(200, answer.url, answer.headers.get("content-type", "").lower(), body, _conditions(answer))
        if page.conditions and store:
            about = {"if": page.conditions, "type": page.content_type, "size": len(body), "crc": zlib.crc32(body)}
            http.cache.put(f"body {url}", body)
            http.cache.put(f"about {url}", json.dumps(about).encode())
        return page

    def from_cache(answer: Response) -> Page:
        if known["size"] > LARGE:
            memory.enter_context(large_documents)
        body = http.cache.get(f"body {url}")
        if body is not None and zlib.crc32(body) == known["crc"]:
            return Page(200, answer.url, known["type"], body, known["if"])
        memory.close()
        for name in known.pop("if"):
            del headers[name]
        known.clear()
        raise InvalidResponse("HTTP 304 for a page that is no longer in the cache")

    with ExitStack() as memory:
        try:
            return parse(http.request("GET", url, headers, read))
        except Exception as error:  # a scan keeps each failure, whose frames would keep the body
            traceback.clear_frames(error.__traceback__)
            raise


def download(http: Http, url: str, destination: Path, limit: int, what: str, held: Download | None = None) -> Download:
    """Put a large document at `destination`, a new path in the cache's scratch space, unless the status is not 200."""
    kept = http.cache.path(f"downloaded {url}")
    known: dict[str, Any] = (
        {"if": held.conditions} if held and held.conditions else _linked(http, url, kept, destination)
    )

    def read(answer: Response) -> Download:
        if answer.status in ABSENT:
            return Download(answer.status)
        if _unchanged(answer, known):
            return Download(200, known["if"], known["crc"]) if "crc" in known else Download(304)
        fresh = destination.with_name(destination.name + ".new")
        with fresh.open("wb") as file, ExitStack() as turn:
            write_whole(answer, limit, what, file, turn)
        fresh.replace(destination)
        fetched = Download(200, _conditions(answer), _crc(destination))
        if fetched.conditions:
            with suppress(OSError):  # a file system with no links only costs a download
                kept.unlink(missing_ok=True)
                os.link(destination, kept)
            http.cache.put(f"about {url}", json.dumps({"if": fetched.conditions, "crc": fetched.checksum}).encode())
        return fetched

    return http.request("GET", url, known.get("if") or {}, read)


def cached_conditions(http: Http, url: str) -> Conditions:
    conditions: Conditions = json.loads(http.cache.get(f"about {url}") or b"{}").get("if", {})
    return conditions


def forget(http: Http, url: str) -> None:
    """Drop a document from the cache. A bad copy can carry the good one's ETag, and would then never be replaced."""
    for part in ("about", "body", "downloaded"):
        http.cache.forget(f"{part} {url}")


def _linked(http: Http, url: str, kept: Path, destination: Path) -> dict[str, Any]:
    """Give the cached bytes a name of our own, whatever another scan does to the cache, and say what they are."""
    known: dict[str, Any] = json.loads(http.cache.get(f"about {url}") or b"{}")
    try:
        os.link(kept, destination)
        destination.touch()
        return known if known.get("crc") == _crc(destination) else {}
    except OSError:
        return {}


def _unchanged(answer: Response, known: object) -> bool:
    if answer.status != 200 and not (answer.status == 304 and known):
        raise InvalidResponse(f"HTTP {answer.status} to a request for the whole page")
    return answer.status == 304


def _conditions(answer: Response) -> Conditions | None:
    for validator, condition in (("etag", "If-None-Match"), ("last-modified", "If-Modified-Since")):
        if (value := answer.headers.get(validator)) and value.isascii():
            return {condition: value}
    return None


def _crc(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
