"""Opening a wheel or a zipped source archive for its metadata. zipfile alone would parse a directory of any size."""

import io
import threading
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from monitor.fetch.hosts import LARGE, Host
from monitor.fetch.ranges import RemoteFile

MAX_MEMBERS = 300_000
MAX_DIRECTORY = 64 << 20

_ENTRY = b"PK\x01\x02"  # starts each member's entry

# Held while a large directory is in memory. Its holder makes requests, so wait for it outside any request.
_large_directory = threading.Lock()


@contextmanager
def open_zip(file: IO[bytes] | RemoteFile, host: Host, url: str) -> Iterator[zipfile.ZipFile]:
    """Open an archive that came from `url`. Raises Unknown past a limit."""
    with ExitStack() as memory:
        guarded = _Guarded(file, host, url, memory)
        with zipfile.ZipFile(guarded) as archive:
            guarded.is_opening = False
            yield archive


class _Guarded(io.RawIOBase):
    """Looks at the directory, which zipfile reads in one piece, before zipfile does."""

    def __init__(self, file: IO[bytes] | RemoteFile, host: Host, url: str, memory: ExitStack) -> None:
        self._file, self._host, self._url, self._memory = file, host, url, memory
        self.is_opening = True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def read(self, size: int = -1) -> bytes:
        if size <= LARGE or not self.is_opening:
            return self._file.read(size)
        self.is_opening = False
        self._memory.enter_context(_large_directory)
        self._host.check_size(self._url, size, MAX_DIRECTORY, "an archive's directory")
        directory = self._file.read(size)
        if directory.count(_ENTRY) > MAX_MEMBERS:
            raise self._host.past_limit(self._url, f"has more than the limit of {MAX_MEMBERS:,} members")
        return directory
