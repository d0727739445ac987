"""Whole documents, fetched conditionally: the cache keeps content, and the host is asked every time."""

import json
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from monitor.fetch.client import ABSENT, Http, InvalidResponse, limited
from monitor.fetch.wire import Exchange


class Page(NamedTuple):
    status: int  # 200, or one of ABSENT
    url: str  # after redirects
    content_type: str = ""
    body: bytes = b""


def get_page(http: Http, url: str, accept: str, limit: int, what: str) -> Page:
    key = f"page {url}"
    head, _, body = (http.cache.get(key) or b"{}").partition(b"\n")
    known = json.loads(head)

    def read(answer: Exchange) -> Page:
        if answer.status in ABSENT:
            return Page(answer.status, url)
        if _unchanged(answer, known):
            return Page(200, answer.url, known["type"], body)
        content = b"".join(limited(answer, limit, what))
        kind = answer.headers.get("content-type", "").lower()
        if conditions := _conditions(answer):
            http.cache.put(key, json.dumps({"if": conditions, "type": kind}).encode() + b"\n" + content)
        return Page(200, answer.url, kind, content)

    return http.request("GET", url, {"Accept": accept, **known.get("if", {})}, read)


def download(http: Http, url: str, destination: Path, limit: int, what: str) -> bool:
    """Puts a large document at `destination`, a new path in the cache's scratch space. False if it is absent."""
    key, kept = f"download {url}", http.cache.path(f"downloaded {url}")
    known = json.loads(http.cache.get(key) or b"{}")
    try:
        os.link(kept, destination)  # our own name for the bytes, whatever another scan does to the cache
        destination.touch()
        if known.get("crc") != _crc(destination):
            known = {}
    except OSError:
        known = {}

    def read(answer: Exchange) -> bool:
        if answer.status in ABSENT:
            return False
        if _unchanged(answer, known):
            return True
        fresh = destination.with_name(destination.name + ".new")
        with fresh.open("wb") as file:
            file.writelines(limited(answer, limit, what))
        fresh.replace(destination)
        if conditions := _conditions(answer):
            with suppress(OSError):  # a file system with no links only costs a download
                kept.unlink(missing_ok=True)
                os.link(destination, kept)
            http.cache.put(key, json.dumps({"if": conditions, "crc": _crc(destination)}).encode())
        return True

    return http.request("GET", url, known.get("if", {}), read)


def _unchanged(answer: Exchange, known: dict[str, object]) -> bool:
    if answer.status != 200 and not (answer.status == 304 and known):
        raise InvalidResponse(f"HTTP {answer.status} to a request for the whole page")
    return answer.status == 304


def _conditions(answer: Exchange) -> dict[str, str]:
    for validator, condition in (("etag", "If-None-Match"), ("last-modified", "If-Modified-Since")):
        if (value := answer.headers.get(validator)) and value.isascii():
            return {condition: value}
    return {}


def _crc(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
