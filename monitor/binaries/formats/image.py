"""Reads from a library at offsets that the library itself gives, and so cannot be trusted."""

import io
import re
import struct
from collections.abc import Iterator, Sequence
from itertools import islice, repeat
from typing import IO, Any

from monitor.binaries import limits
from monitor.binaries.limits import InvalidArchive

_BATCH = 64
_OVERLAP = 64  # longer than anything that is searched for


class Image:
    """The bytes of a library.

    It is not a memory map, whose pages would count as this process's memory and whose loss would kill it.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._start = file, 0
        self.size = file.seek(0, io.SEEK_END)

    def part(self, offset: int, size: int, what: str) -> "Image":
        """Return a stretch of the image, whose offsets count from its own start."""
        self.require(offset, size, what)
        part = Image(self._file)
        part._start, part.size = self._start + offset, size
        return part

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
        """Read as many of the bytes as there are."""
        offset = min(offset, self.size)
        self._file.seek(self._start + offset)
        return self._file.read(min(size, self.size - offset))

    def unpack(self, layout: str, offset: int, what: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout), what))

    def rows(self, layout: str, offset: int, count: int, what: str) -> list[tuple[Any, ...]]:
        return list(struct.iter_unpack(layout, self.read(offset, count * struct.calcsize(layout), what)))

    def search(self, pattern: re.Pattern[bytes], start: int, end: int) -> int | None:
        """Return the offset of the first match. The steps grow, since most matches are near."""
        step = 256
        while start < end:
            if match := pattern.search(self.peek(start, min(step + _OVERLAP, end - start))):
                return start + match.start()
            start, step = start + step, min(4 * step, limits.MIB)
        return None


class Strings:
    """A string table. Its names may overlap, so a small table can hold a vast amount of text."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._read = self._kept = 0

    def raw(self, offset: int) -> bytes:
        end = self._data.find(b"\0", offset) if offset < len(self._data) else -1
        if end < 0:
            raise InvalidArchive("is corrupt: a name lies outside its string table")
        self._read = limits.at_most(self._read + end - offset, limits.NAMES, "bytes of names")
        return self._data[offset:end]

    def many(self, offsets: Sequence[int]) -> Iterator[bytes]:
        """Like `raw` for each, at a third of the cost: a large C++ library has half a million."""
        data = self._data
        for first in range(0, len(offsets), _BATCH):
            starts = offsets[first : first + _BATCH]
            ends = list(map(data.find, repeat(0), starts))
            if -1 in ends:
                raise InvalidArchive("is corrupt: a name lies outside its string table")
            self._read = limits.at_most(self._read + sum(ends) - sum(starts), limits.NAMES, "bytes of names")
            yield from [data[start:end] for start, end in zip(starts, ends, strict=True)]

    def find(self, name: bytes) -> set[int]:
        """Return the offsets at which a name stands, alone or as the end of another."""
        return {match.start() for match in islice(re.finditer(re.escape(name + b"\0"), self._data), _BATCH)}

    def text(self, offset: int) -> str:
        name = self.raw(offset)
        self._kept = limits.at_most(self._kept + len(name), limits.KEPT_NAMES, "bytes of imported names")
        return name.decode(errors="replace")
