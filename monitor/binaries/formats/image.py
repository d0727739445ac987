"""Reads from a library at offsets that the library itself gives, and so cannot be trusted."""

import io
import re
import struct
from typing import IO, Any

from monitor.binaries import limits
from monitor.binaries.limits import InvalidArchive

_OVERLAP = 64  # longer than anything that is searched for


class Image:
    """Not a memory map, whose pages would count as this process's memory and whose loss would kill it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = file.seek(0, io.SEEK_END)

    def require(self, offset: int, size: int, what: str) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise InvalidArchive(f"is cut or corrupt: its {what} would lie beyond the end of the file")

    def read(self, offset: int, size: int, what: str) -> bytes:
        self.require(offset, size, what)
        data = self.peek(offset, limits.at_most(size, limits.TABLE, f"bytes of {what}"))
        if len(data) < size:
            raise InvalidArchive("shrank while it was read")
        return data

    def peek(self, offset: int, size: int) -> bytes:
        """As many of the bytes as there are."""
        self._file.seek(min(offset, self.size))
        return self._file.read(size)

    def unpack(self, layout: str, offset: int, what: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout), what))

    def rows(self, layout: str, offset: int, count: int, what: str) -> list[tuple[Any, ...]]:
        return list(struct.iter_unpack(layout, self.read(offset, count * struct.calcsize(layout), what)))

    def search(self, pattern: re.Pattern[bytes], start: int, end: int) -> int | None:
        """The offset of the first match. The steps grow, since most matches are near."""
        step = 256
        while start < end:
            if match := pattern.search(self.peek(start, min(step + _OVERLAP, end - start))):
                return start + match.start()
            start, step = start + step, min(4 * step, limits.MIB)
        return None
