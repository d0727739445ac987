"""A zip's directory, as APPNOTE 4.3 lays it out. zipfile takes four times as long: 75 ms for 20,000 members."""

import struct
from typing import NamedTuple

from monitor.binaries import limits
from monitor.binaries.archives.source import ByteSource, corruption_as_damage

USUAL_TAIL = 8 << 10  # holds the end record, unless the archive has a long comment

_END = struct.Struct("<4s8xIIH")
_END_64 = struct.Struct("<4s36xQQ4s16x")  # with the locator that follows it
_ENTRY = struct.Struct("<4s4xHH4xIIIHHH8xI")
_EXTRA = struct.Struct("<HH")
_IN_EXTRA = 0xFFFFFFFF  # the value is in the entry's zip64 field
_UTF_8 = 0x800

ZipEntry = tuple[int, str, int, int, int]  # where its header starts, name, size, CRC-32, compression method


class ZipDirectory(NamedTuple):
    entries: list[ZipEntry]
    start: int


def read_zip_directory(source: ByteSource) -> ZipDirectory:
    """Raises InvalidArchive."""
    with corruption_as_damage():
        end, size, stated_start = _end_record(source)
        if (start := end - size) < 0:
            raise ValueError("its directory starts before the file")
        data = source.read(start, limits.at_most(size, limits.DIRECTORY, "bytes in its directory"))
        if size > _ENTRY.size * limits.MEMBERS:
            limits.at_most(data.count(b"PK\1\2"), limits.MEMBERS, "members")
        return ZipDirectory(_entries(data, prefix=start - stated_start), start)


def _end_record(source: ByteSource) -> tuple[int, int, int]:
    """Return where the directory ends, its size, and where the archive says that it starts."""
    for length in (USUAL_TAIL, _END_64.size + _END.size + 0xFFFF):
        tail_start = max(0, source.size - length)
        tail = source.read(tail_start, length)
        at = tail.rfind(b"PK\5\6", 0, max(0, len(tail) - _END.size + 4))
        if at >= _END_64.size or (at >= 0 and not tail_start):
            if at >= _END_64.size:
                magic, size, start, locator = _END_64.unpack_from(tail, at - _END_64.size)
                if (magic, locator) == (b"PK\6\6", b"PK\6\7"):
                    return tail_start + at - _END_64.size, size, start
            _, size, start, _ = _END.unpack_from(tail, at)
            return tail_start + at, size, start
    raise ValueError("File is not a zip file")


def _entries(data: bytes, prefix: int) -> list[ZipEntry]:
    """`prefix` is the length of whatever stands before the archive in its file."""
    entries, position = [], 0
    while position < len(data):
        magic, flags, method, crc, packed, size, name_size, extra_size, comment_size, offset = _ENTRY.unpack_from(
            data, position
        )
        if magic != b"PK\1\2":
            raise ValueError("an entry of its directory has the wrong signature")
        name_end = position + _ENTRY.size + name_size
        name = data[position + _ENTRY.size : name_end]
        if size == _IN_EXTRA or offset == _IN_EXTRA:
            size, _, offset = _widened([size, packed, offset], data[name_end : name_end + extra_size])
        text = name.decode("utf-8" if flags & _UTF_8 or name.isascii() else "cp437")
        entries.append((offset + prefix, text, size, crc, method))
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
