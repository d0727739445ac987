"""Reads from a library at offsets that the library itself gives, and so cannot be trusted."""

import io
import re
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import IO, Any

from monitor.binaries import limits
from monitor.binaries.limits import InvalidArchive

LONGEST_PATH = 4096

_OVERLAP = 64  # longer than anything that is searched for
_WINDOW = limits.MIB // 2  # read at once; after each read, a thread waits its turn for the interpreter's lock
_LONGEST_NAME, _MOST_JUMPS, _BATCH = limits.MIB, 20_000, 64


class Image:
    """The bytes of a library.

    It is not a memory map, whose pages would count as this process's memory and whose loss would kill it.
    """

    def __init__(self, file: IO[bytes], start: int = 0, size: int | None = None) -> None:
        self._file, self._start = file, start
        self.size = file.seek(0, io.SEEK_END) if size is None else size
        self._segments: list[tuple[int, int, int]] = []
        self._held = -1, b""  # the window of the last name, after its number
        self._jumps = self._named = self._kept = 0  # names may overlap, so a small table can hold a vast amount of text

    def part(self, offset: int, size: int, what: str) -> "Image":
        """Return a stretch of the image, whose offsets count from its own start."""
        self.require(offset, size, what)
        return Image(self._file, self._start + offset, size)

    def add_segment(self, address: int, offset: int, size: int) -> None:
        self.require(offset if size else 0, size, "code or data")
        self._segments.append((address, offset, size))

    def offset_of(self, address: int) -> int:
        for start, offset, size in self._segments:
            if 0 <= address - start < size:
                return offset + address - start
        raise InvalidArchive(f"is corrupt: nothing in the file has the address {address:#x}")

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

    def places(self, text: bytes) -> Iterator[int]:
        """Yield the offsets of a text from the last to the first, since a library's data follow its code."""
        for start in reversed(range(0, self.size, _WINDOW)):
            piece, at = self.peek(start, _WINDOW + len(text) - 1), _WINDOW
            while (at := piece.rfind(text, 0, at + len(text) - 1)) >= 0:
                yield start + at

    def names(self, offsets: Iterable[int]) -> Iterator[bytes]:
        """Yield the name at each offset, window by window: a large C++ library has 100 MB of them, in no order."""
        by_window: dict[int, array[int]] = defaultdict(lambda: array("I"))
        for offset in offsets:
            by_window[offset // _WINDOW].append(offset % _WINDOW)
        for number, starts in by_window.items():
            window = self._window(number, max(starts))
            for first in range(0, len(starts), _BATCH):
                names = [window[start : window.find(0, start)] for start in starts[first : first + _BATCH]]
                self._named = limits.at_most(self._named + sum(map(len, names)), limits.NAMES, "bytes of names")
                yield from names

    def text(self, offset: int, longest: int = limits.KEPT_NAMES) -> str:
        """Read a name that is kept; many in ascending order. `longest` is for one that each import may repeat."""
        number, start = divmod(offset, _WINDOW)
        window = self._window(number, start)
        name = window[start : window.find(0, start)]
        limits.at_most(len(name), longest, "characters in a name")
        self._kept = limits.at_most(self._kept + len(name), limits.KEPT_NAMES, "bytes of imported names")
        return name.decode(errors="replace")

    def _window(self, number: int, last: int) -> bytes:
        """Return the bytes of a window, and enough of the next to hold the end of a name that starts at `last`."""
        if number != self._held[0] or self._held[1].find(0, last) < 0:
            self._jumps = limits.at_most(self._jumps + 1, _MOST_JUMPS, "jumps between its names")
            if (end := self.search(re.compile(rb"\0"), (start := number * _WINDOW) + last, self.size)) is None:
                raise InvalidArchive("is corrupt: a name has no end, or lies outside its table")
            limits.at_most(end - start - last, _LONGEST_NAME, "bytes in a name")
            self._held = number, self.peek(start, max(_WINDOW, end + 1 - start))
        return self._held[1]
