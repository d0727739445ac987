"""The bytes of an archive, on disk or on a host."""

import io
import lzma
import struct
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Protocol, cast

from isal import igzip_lib

from checks.model.evidence import Probe
from monitor.binaries import limits
from monitor.binaries.limits import InvalidArchive
from monitor.compat import zstd
from monitor.fetch.client import ABSENT, Http, limited, whole_size
from monitor.fetch.ranges import BLOCK, FileNotServed, NoRanges, RemoteFile, stream_range
from monitor.fetch.transport import Response

Write = Callable[[bytes], object]
Advance = Callable[[int], None]  # told of each further stretch of the archive that was dealt with

PIECE = limits.MIB

# What zipfile, tarfile, json and the decompressors raise on bad input.
_CORRUPTION: tuple[Any, ...] = (
    zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, igzip_lib.IsalError, zstd.ZstdError,
    struct.error, EOFError, ValueError, LookupError, OverflowError, RuntimeError, OSError,
)  # fmt: skip


class ByteSource(Protocol):
    size: int
    file: IO[bytes]  # for a parser that has the source to itself

    def read(self, start: int, size: int) -> bytes:
        """A few bytes. Like `stream`, safe to use from many threads."""

    def stream(self, start: int, end: int, write: Write) -> None: ...


class LocalSource:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.size = file.seek(0, io.SEEK_END)
        self._lock = threading.Lock()

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self.file.seek(start)
            return self.file.read(size)

    def stream(self, start: int, end: int, write: Write) -> None:
        for position in range(start, end, PIECE):
            write(self.read(position, min(PIECE, end - position)))


class RemoteSource:
    """Any use may raise FileNotServed, NoRanges or Unknown."""

    def __init__(self, http: Http, url: str, block: int = BLOCK, known: Probe | None = None) -> None:
        """`block` is the least that is fetched at a time. `known` is what the host has just said of the file."""
        self._http, self._url, self._block = http, url, block
        probe = known or http.probe(url)  # a listing's idea of the size may be out of date
        if probe.absent:
            raise FileNotServed(url, probe.status)
        if probe.size is None:
            raise NoRanges
        self.size = probe.size
        self.file = self._open()
        self._reads = 0
        self._lock = threading.Lock()

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._reads += 1
            if self._reads % 100 == 0:  # it keeps all the blocks that it has fetched
                self.file = self._open()
            self.file.seek(start)
            return self.file.read(size)

    def stream(self, start: int, end: int, write: Write) -> None:
        stream_range(self._http, self._url, start, end, write)

    def _open(self) -> IO[bytes]:
        return cast(IO[bytes], RemoteFile(self._http, self._url, self.size, 4 * limits.DIRECTORY, block=self._block))


def download(http: Http, url: str, path: Path, tell: Callable[[int, int | None], None]) -> None:
    """The whole file, by a plain request. Raises FileNotServed or Unknown."""

    def read(answer: Response) -> None:
        if answer.status in ABSENT:
            raise FileNotServed(url, answer.status)
        with path.open("wb") as file:
            for chunk in limited(answer, limits.ARCHIVE, "a package"):
                file.write(chunk)
                tell(file.tell(), whole_size(answer))

    http.request("GET", url, {"Accept-Encoding": "identity"}, read)


def open_zip(source: ByteSource) -> zipfile.ZipFile:
    return zipfile.ZipFile(_Guarded(source))


class _Guarded(io.RawIOBase):
    """Keeps zipfile from seeking or reading wherever a corrupt directory sends it."""

    def __init__(self, source: ByteSource) -> None:
        self._source, self._position = source, 0

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._source.size)[whence]
        if position < 0:
            raise OSError("an offset lies before the start of the file")
        self._position = min(position, self._source.size)
        return self._position

    def read(self, size: int | None = -1) -> Any:
        left = self._source.size - self._position
        size = left if size is None or size < 0 else min(size, left)
        self._source.file.seek(self._position)
        data = self._source.file.read(limits.at_most(size, limits.DIRECTORY, "bytes in its directory"))
        if len(data) > 46 * limits.MEMBERS:  # count the directory's entries before they are parsed
            limits.at_most(data.count(b"PK\x01\x02"), limits.MEMBERS, "members")
        self._position += len(data)
        return data


@contextmanager
def corruption_as_damage() -> Iterator[None]:
    """An OSError with a number is the disk's fault, not the archive's, and passes."""
    try:
        yield
    except _CORRUPTION as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise InvalidArchive(f"is cut or corrupt ({str(error)[:200] or type(error).__name__})") from None
