"""Zip archives, as APPNOTE 4.3 lays them out.

zipfile lists them at a quarter of the speed and inflates at half, unpacks bzip2 and LZMA without bound, and would ask
a host for each piece on its own.
"""

import bz2
import lzma
import struct
import tarfile
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA, ZIP_STORED

from isal import igzip_lib, isal_zlib

from monitor.binaries import limits
from monitor.binaries.limits import InvalidArchive, PastLimit
from monitor.binaries.packages.content import BLOCK, PIECE, Content
from monitor.compat import zstd
from monitor.fetch.ranges import Write

_END = struct.Struct("<4s8xIIH")
_END_64 = struct.Struct("<4s36xQQ4s16x")  # with the locator that follows it
_ENTRY = struct.Struct("<4s4xHH4xIIIHHH8xI")
_EXTRA = struct.Struct("<HH")
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_IN_EXTRA = 0xFFFFFFFF  # the value is in the entry's zip64 field
_ENCRYPTED, _UTF_8 = 1, 0x800
_ZSTANDARD = 93
_LZMA_HEAD = 9  # 4 bytes of zip's own, then 5 of properties

_DECOMPRESSORS: dict[int, Callable[[], Any]] = {
    ZIP_STORED: lambda: None,
    ZIP_DEFLATED: igzip_lib.IgzipDecompressor,
    ZIP_BZIP2: bz2.BZ2Decompressor,
    ZIP_LZMA: lambda: lzma.LZMADecompressor(lzma.FORMAT_ALONE, memlimit=128 * limits.MIB),
    _ZSTANDARD: zstd.ZstdDecompressor,
}

# What struct, tarfile, json and the decompressors raise on bad input.
_CORRUPTION: tuple[Any, ...] = (
    tarfile.TarError, zlib.error, lzma.LZMAError, igzip_lib.IsalError, zstd.ZstdError, struct.error,
    EOFError, ValueError, LookupError, OverflowError, RuntimeError, OSError,
)  # fmt: skip

_large_directory = threading.Lock()  # held while one is fetched and parsed


@contextmanager
def corruption_as_damage() -> Iterator[None]:
    """An OSError with a number is the disk's fault, not the archive's, and passes."""
    try:
        yield
    except _CORRUPTION as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise InvalidArchive(f"is cut or corrupt ({str(error)[:200] or type(error).__name__})") from None


class ZipEntry(NamedTuple):
    offset: int  # of its header
    name: str
    size: int
    packed_size: int
    crc: int
    method: int
    flags: int

    @property
    def unsupported(self) -> str | None:
        """Why installers cannot unpack it."""
        if self.flags & _ENCRYPTED:
            return "is encrypted"
        is_known = self.method in _DECOMPRESSORS
        return None if is_known else f"is compressed by method {self.method}, which installers do not read"


class Zip:
    """Its methods raise InvalidArchive, and whatever its content does."""

    def __init__(self, content: Content) -> None:
        self.content = content
        with corruption_as_damage():
            end, size, stated_start = _end_record(content)
            if (start := end - size) < 0:
                raise ValueError("its directory starts before the file")
            with _large_directory if size > limits.DIRECTORY // 4 else nullcontext():
                data = content.read(start, limits.at_most(size, limits.DIRECTORY, "bytes in its directory"))
                if size > _ENTRY.size * limits.MEMBERS:
                    limits.at_most(data.count(b"PK\1\2"), limits.MEMBERS, "members")
                self.entries = _entries(data, prefix=start - stated_start)

    def read(self, entry: ZipEntry) -> bytes:
        """Return a member that is small enough to be text."""
        data = bytearray()
        self.extract(entry, data.extend, limits.TEXT)
        return bytes(data)

    def extract(self, entry: ZipEntry, write: Write, limit: int) -> None:
        if entry.unsupported:
            raise InvalidArchive(entry.unsupported)
        if entry.size > (most := limits.most_unpacked(entry.packed_size, limit)):
            sizes = f"from {entry.packed_size:,} to {entry.size:,} bytes"
            raise PastLimit(f"would unpack {sizes}, more than the limit of {most:,}")
        start, decompressor = self._data_offset(entry), _DECOMPRESSORS[entry.method]()
        end = start + entry.packed_size
        size = checksum = 0

        def keep(data: bytes) -> None:
            nonlocal size, checksum
            size, checksum = size + len(data), isal_zlib.crc32(data, checksum)
            if size > entry.size:
                raise InvalidArchive("unpacks to more than the archive's directory says")
            write(data)

        def unpack(packed: bytes) -> None:
            with corruption_as_damage():
                while not decompressor.eof and (data := decompressor.decompress(packed, PIECE)):
                    keep(data)
                    packed = b""

        if entry.method == ZIP_LZMA:  # the .lzma format has the same properties, and then a size, which may be unknown
            unpack(self.content.read(start, _LZMA_HEAD)[4:] + b"\xff" * 8)
            start += _LZMA_HEAD
        if start <= end <= self.content.size:
            self.content.stream(start, end, unpack if decompressor else keep)
        if (size, checksum) != (entry.size, entry.crc):
            raise InvalidArchive("is cut or corrupt: it does not match its checksum")

    def _data_offset(self, entry: ZipEntry) -> int:
        if 0 <= entry.offset <= self.content.size - _LOCAL_HEADER.size:
            magic, name, extra = _LOCAL_HEADER.unpack(self.content.read(entry.offset, _LOCAL_HEADER.size))
            if magic == b"PK\3\4":
                return int(entry.offset + _LOCAL_HEADER.size + name + extra)
        raise InvalidArchive("is not where the archive's directory says")


def _end_record(content: Content) -> tuple[int, int, int]:
    """Return where the directory ends, its size, and where the archive says that it starts."""
    for length in (BLOCK, _END_64.size + _END.size + 0xFFFF):  # the second allows for the longest comment
        tail_start = max(0, content.size - length)
        tail = content.read(tail_start, length)
        at = tail.rfind(b"PK\5\6", 0, max(0, len(tail) - _END.size + 4))
        if at >= _END_64.size:
            magic, size, start, locator = _END_64.unpack_from(tail, at - _END_64.size)
            if (magic, locator) == (b"PK\6\6", b"PK\6\7"):
                return tail_start + at - _END_64.size, size, start
        if at >= (_END_64.size if tail_start else 0):
            _, size, start, _ = _END.unpack_from(tail, at)
            return tail_start + at, size, start
    raise ValueError("it is not a zip archive")


def _entries(data: bytes, prefix: int) -> list[ZipEntry]:
    """`prefix` is the length of whatever stands before the archive in its file."""
    entries, position = [], 0
    while position < len(data):
        fields = _ENTRY.unpack_from(data, position)
        magic, flags, method, crc, packed, size, name_size, extra_size, comment_size, offset = fields
        if magic != b"PK\1\2":
            raise ValueError("an entry of its directory has the wrong signature")
        name_end = position + _ENTRY.size + name_size
        name = data[position + _ENTRY.size : name_end].partition(b"\0")[0]  # as zipfile, and so pip, reads it
        if _IN_EXTRA in (size, packed, offset):
            size, packed, offset = _widened([size, packed, offset], data[name_end : name_end + extra_size])
        text = name.decode("utf-8" if flags & _UTF_8 or name.isascii() else "cp437")
        entries.append(ZipEntry._make((offset + prefix, text, size, packed, crc, method, flags)))
        position = name_end + extra_size + comment_size
    return entries


def _widened(values: list[int], extra: bytes) -> list[int]:
    position = 0
    while position + _EXTRA.size <= len(extra):
        kind, size = _EXTRA.unpack_from(extra, position)
        position += _EXTRA.size
        if kind == 1:
            wide = list(struct.unpack_from(f"<{values.count(_IN_EXTRA)}Q", extra, position))
            return [wide.pop(0) if value == _IN_EXTRA else value for value in values]
        position += size
    return values
