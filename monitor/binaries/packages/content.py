"""The bytes of an archive, on disk or on a host. Both kinds are safe to use from many threads."""

import hashlib
import io
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from checks.model.evidence import Probe, Unknown
from monitor.binaries.limits import MIB
from monitor.fetch.bodies import ErrorPage
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.ranges import LARGEST_FILE, NoRanges, Write, download
from monitor.text import redact

PIECE = MIB
BLOCK = 16 << 10  # the least that is asked of a host
SMALL_FILE = 64 << 10  # is fetched whole by the request that learns its size
HELD_PARTS = 64  # of at most a PIECE each


def temporary_file(cache: Cache | None, size: int) -> IO[bytes]:
    """Make a file for about `size` bytes. It has no name, so it is gone once closed, however the process ends."""
    if size <= PIECE:
        return io.BytesIO()
    if cache is None:
        return tempfile.TemporaryFile()
    with cache.scratch() as folder:
        return tempfile.TemporaryFile(dir=folder)


class Meter:
    """Tells how far the reading of one archive has come, and of each large stretch before it starts."""

    LARGE = 50 * MIB

    def __init__(
        self, show: Callable[[int, int], None] | None = None, announce: Callable[[int], None] | None = None
    ) -> None:
        self._show, self._announce = show, announce
        self._lock = threading.Lock()
        self._readers = self._done = self._total = 0

    @contextmanager
    def expecting(self, size: int) -> Iterator[None]:
        """A stretch within one that is already expected adds nothing."""
        with self._lock:
            if not self._readers:
                self._done, self._total = 0, size
                if self._announce and size >= self.LARGE:
                    self._announce(size)
            self._readers += 1
        try:
            yield
        finally:
            with self._lock:
                self._readers -= 1
                if self._show and not self._readers and self._total > PIECE:
                    self._show(self._total, self._total)

    def counting(self, write: Write) -> Write:
        def count(data: bytes) -> None:
            write(data)
            self._done += len(data)
            if self._show and self._done < self._total > PIECE:
                self._show(self._done, self._total)

        return count


class LocalContent:
    """It takes over an open file, and closes it when it is dropped."""

    def __init__(self, file: IO[bytes], meter: Meter | None = None) -> None:
        self._file, self._lock, self.meter = file, threading.Lock(), meter or Meter()
        self.size, self.disk_use = file.seek(0, io.SEEK_END), 0
        weakref.finalize(self, file.close)

    @classmethod
    def at(cls, path: Path, meter: Meter | None = None) -> "LocalContent":
        return cls(path.open("rb"), meter)

    def read(self, start: int, size: int) -> bytes:
        """Return as many of these bytes as the file has."""
        with self._lock:
            self._file.seek(min(start, self.size))
            return self._file.read(min(size, self.size))

    def stream(self, start: int, end: int, write: Write) -> None:
        with self.meter.expecting(end - start):
            write = self.meter.counting(write)
            for position in range(start, end, PIECE):
                write(self.read(position, min(PIECE, end - position)))


class RemoteContent:
    """Read by ranges, or from one whole download if the host has none. Any use may raise FileNotServed or Unknown."""

    def __init__(
        self,
        http: Http,
        url: str,
        size: int | None,
        validator: str | None = None,
        meter: Meter | None = None,
        *,
        tail: int = BLOCK,
        limit: int = LARGEST_FILE,
    ) -> None:
        """Fetch the last `tail` bytes, where a zip has its directory. `size` may be unknown, or out of date."""
        self._http, self._url, self._limit, self.meter = http, url, limit, meter or Meter()
        self._parts: deque[tuple[int, bytes]] = deque(maxlen=HELD_PARTS)
        self._copy: LocalContent | None = None
        self._copying = threading.Lock()
        self.probe, self.size, self.disk_use = Probe(200, size, validator), size or 0, 0
        self._download = partial(download, http, url, validator=validator)
        start, first = max(0, self.size - tail), bytearray()
        try:
            self.probe = self._download(first.extend, start, size or SMALL_FILE)
        except NoRanges:
            self._whole()
            return
        self._download.keywords["validator"] = validator or self.probe.etag
        self._parts.append((start, bytes(first)))
        if self.probe.size == 0:
            raise ErrorPage(url)
        if self.probe.size is None:
            self._whole()
        elif self.probe.size != size:
            self.size, tail = self.probe.size, max(BLOCK, tail - len(first))  # the first guess has spent some of it
            self.read(max(0, self.size - tail), tail)

    @property
    def is_whole(self) -> bool:
        return bool(self._copy) or self._held(0, self.size) is not None

    def read(self, start: int, size: int) -> bytes:
        end = min(self.size, start + size)
        if (held := self._held(start, end)) is not None:
            return held
        data = bytearray()
        self.stream(start, min(self.size, max(end, start + BLOCK)), data.extend)
        if len(data) <= PIECE and not self._copy:
            self._parts.append((start, bytes(data)))
        return bytes(data[:size])

    def stream(self, start: int, end: int, write: Write) -> None:
        if end - start <= PIECE and (held := self._held(start, end)) is not None:
            write(held)
        elif self._copy:
            self._copy.stream(start, end, write)
        else:
            try:
                with self.meter.expecting(end - start):
                    self._fetch(start, end, self.meter.counting(write))
            except NoRanges:
                self._whole().stream(start, end, write)

    def _fetch(self, start: int, end: int, write: Write) -> None:
        """TLS gives 16 KiB at a time. To inflate so little would spend as long on passing the interpreter's lock."""
        chunks: list[bytes] = []

        def collect(chunk: bytes) -> None:
            chunks.append(chunk)
            if len(chunks) == 32:
                write(b"".join(chunks))
                chunks.clear()

        if self._download(collect, start, end).size not in (self.size, None):
            raise Unknown(redact(self._url), "was replaced while it was read")
        write(b"".join(chunks))

    def _held(self, start: int, end: int) -> bytes | None:
        if start >= end:
            return b""
        parts = ((at, data) for at, data in list(self._parts) if at <= start and end <= at + len(data))
        return next((data[start - at : end - at] for at, data in parts), None)

    def _whole(self) -> LocalContent:
        with self._copying:
            if not self._copy:
                file = temporary_file(self._http.cache, self._limit)
                weakref.finalize(self, file.close)
                with self._http.cache.disk_errors(), self.meter.expecting(self.size):
                    probe = self._download(self.meter.counting(file.write), limit=self._limit)
                    self._copy = LocalContent(file)
                self.size = self.disk_use = self._copy.size
                self.probe = replace(probe, size=self.size)
            return self._copy


Content = LocalContent | RemoteContent


class Stretch(io.RawIOBase):
    """A part of some content, as a file of its own."""

    def __init__(self, content: Content, start: int, size: int) -> None:
        self._content, self._start, self._size, self._position = content, start, size, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        left = max(0, self._size - self._position)
        data = self._content.read(self._start + self._position, left if size is None or size < 0 else min(size, left))
        self._position += len(data)
        return data


def served_digest(http: Http, url: str, algorithm: str, validator: str | None, meter: Meter | None = None) -> str:
    """Hash whatever is sent, an error page too, and give it as listings do. Raises FileNotServed or Unknown."""
    digest = hashlib.new(algorithm)
    download(http, url, (meter or Meter()).counting(digest.update), validator=validator, any_content=True)
    return f"{algorithm}={digest.hexdigest()}"


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
