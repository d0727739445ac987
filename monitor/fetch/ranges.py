"""Parts of a remote file, by HTTP ranges."""

import io
import re
from collections.abc import Callable

from checks.model.evidence import Unknown
from monitor.fetch.client import ABSENT, Http, InvalidResponse
from monitor.fetch.transport import Response
from monitor.text import redact

BLOCK = 64 << 10


class FileNotServed(Exception):
    """The file answers 403, 404 or 410."""

    def __init__(self, url: str, status: int) -> None:
        super().__init__(f"{redact(url)} answers HTTP {status}")
        self.url, self.status = url, status


class NoRanges(Exception):
    """The host sends whole files only."""


def range_headers(start: int, end: int) -> dict[str, str]:
    """Ask for a range by both its ends, since some CDNs refuse `bytes=-N`."""
    return {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}


def stream_range(http: Http, url: str, start: int, end: int, write: Callable[[bytes], object]) -> None:
    """Give `write` the bytes from `start` up to `end` in order, once each, resuming if the body breaks off.

    Raises FileNotServed, NoRanges (before any byte) or Unknown, such as ErrorPage.
    `write` must make no request of its own.
    """
    position, headers = start, range_headers(start, end)

    def read(answer: Response) -> None:
        nonlocal position
        if answer.status in ABSENT:
            raise FileNotServed(url, answer.status)
        if answer.status == 200 and start > 0:
            raise NoRanges
        sent = re.match(r"bytes (\d{1,18})-", answer.headers.get("content-range", ""))
        offset = 0 if answer.status == 200 else int(sent[1]) if sent and answer.status == 206 else -1
        if not 0 <= offset <= position:
            raise Unknown(redact(url), "answered with other bytes than were asked for")
        for chunk in answer.chunks():
            wanted = chunk[max(0, position - offset) : end - offset]
            offset += len(chunk)
            if wanted:
                write(wanted)
                position += len(wanted)
                headers.update(range_headers(min(position, end - 1), end))
            if offset > end:
                break
        if position < end:
            raise InvalidResponse("the answer was cut short")

    if start < end:
        http.request("GET", url, headers, read)


class RemoteFile(io.RawIOBase):
    """A seekable file for `zipfile`, which fetches what is read and refuses to fetch more than `limit` bytes."""

    def __init__(
        self, http: Http, url: str, size: int, limit: int, held: bytes = b"", held_at: int = 0, block: int = BLOCK
    ) -> None:
        self._http, self._url, self._size, self._limit, self._block = http, url, size, limit, block
        self._parts = http.kept_parts.setdefault((url, size), []) if http.saves_bytes else []
        self._parts.append((held_at, held))
        self._position = self._fetched = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        end = self._size if size is None or size < 0 else min(self._size, start + size)
        if start >= end:
            return b""
        holding = (part for part in self._parts if part[0] <= start and end <= part[0] + len(part[1]))
        offset, data = next(holding, None) or self._fetch(start, end)
        self._position = end
        return data[start - offset : end - offset]

    def _fetch(self, start: int, end: int) -> tuple[int, bytes]:
        end = min(self._size, max(end, start + self._block))
        start = max(0, min(start, end - self._block))  # at the end of a zip, its directory lies just before
        self._fetched += end - start
        if self._fetched > self._limit:
            limit = f"the limit of {self._limit >> 20} MiB for an archive's directory and metadata"
            raise Unknown(redact(self._url), f"needs more than {limit}")
        chunks: list[bytes] = []
        stream_range(self._http, self._url, start, end, chunks.append)
        self._parts.append(part := (start, b"".join(chunks)))
        return part
