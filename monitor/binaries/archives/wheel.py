"""Wheels: their directory and metadata, and single libraries out of them."""

import bz2
import io
import re
import struct
import tempfile
import zipfile
from email.parser import HeaderParser
from pathlib import Path
from typing import IO

from isal import igzip_lib, isal_zlib

from checks.cuda.libraries import kernel_file_targets
from checks.model.binary import Binary, Fault, Library
from monitor.binaries import limits
from monitor.binaries.archives.paths import installed_path, require_inside
from monitor.binaries.archives.source import PIECE, Advance, ByteSource, corruption_as_damage, open_zip
from monitor.binaries.formats.library import named_like_library, read_library
from monitor.binaries.limits import InvalidArchive
from monitor.fetch.ranges import BLOCK

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED = 1


class Wheel:
    """Raises InvalidArchive if the archive as a whole cannot be used."""

    def __init__(self, source: ByteSource, scratch: Path) -> None:
        self._source, self._scratch = source, scratch
        with corruption_as_damage():
            self._members = open_zip(source).infolist()
        for member in self._members:
            require_inside(member.filename)
        self._libraries = {
            installed_path(member.filename): member for member in self._members if named_like_library(member.filename)
        }
        limits.at_most(len(self._libraries), limits.LIBRARIES, "libraries")
        packed = sum(member.compress_size for member in self._members)
        if packed > source.size:
            raise InvalidArchive("is corrupt: its members overlap, or are larger than the file")
        # Each library is held to the ratio too, but many small ones could add up.
        _require_no_bomb(sum(member.file_size for member in self._members), packed, limits.UNPACKED)

    def listing(self) -> Binary:
        """Everything but the libraries' contents."""
        metadata = HeaderParser().parsestr(self._metadata("METADATA"))
        tags = HeaderParser().parsestr(self._metadata("WHEEL")).get_all("Tag", [])
        return Binary(
            "",
            "",
            "",
            paths=tuple(self._libraries),
            unread=frozenset(self._libraries),
            kernel_files=kernel_file_targets(member.filename for member in self._members),
            stated=(str(metadata.get("Name", "")).strip(), str(metadata.get("Version", "")).strip()),
            tags=tuple(str(tag).strip() for tag in tags),
            requires=tuple(str(text).strip() for text in metadata.get_all("Requires-Dist", [])),
        )

    def packed_size(self, path: str) -> int:
        return self._libraries[path].compress_size if path in self._libraries else 0

    def library(self, path: str, advance: Advance) -> Library | Fault | None:
        """Deflate cannot seek, and a library's tables lie at both its ends, so it passes through a temporary file."""
        if path not in self._libraries:
            return Fault("is no longer in the archive, which changed while it was read", path)
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            try:
                self._extract(self._libraries[path], file, limits.LIBRARY, advance)
            except InvalidArchive as error:
                return Fault(str(error), path)
            return read_library(file, path)

    def _metadata(self, name: str) -> str:
        found = [member for member in self._members if re.fullmatch(rf"[^/]+\.dist-info/{name}", member.filename)]
        if not found:
            raise InvalidArchive(f"has no .dist-info/{name}")
        with io.BytesIO() as file:
            try:
                self._extract(found[0], file, limits.METADATA, lambda size: None)
            except InvalidArchive as error:
                raise InvalidArchive(f"has a {name} file that {error}") from None
            return file.getvalue().decode(errors="replace")

    def _extract(self, member: zipfile.ZipInfo, file: IO[bytes], limit: int, advance: Advance) -> None:
        """Not by zipfile, which inflates at half the speed, and would ask a host for each piece on its own."""
        _require_no_bomb(member.file_size, member.compress_size, limit)
        start = self._data_offset(member)
        decompressor = _decompressor(member)
        checksum = 0

        def keep(data: bytes) -> None:
            nonlocal checksum
            if file.tell() + len(data) > member.file_size:
                raise InvalidArchive("unpacks to more than the archive's directory says")
            checksum = isal_zlib.crc32(data, checksum)
            file.write(data)

        def take(packed: bytes) -> None:
            advance(len(packed))
            if decompressor is None:
                return keep(packed)
            with corruption_as_damage():
                while not decompressor.eof:
                    keep(data := decompressor.decompress(packed, PIECE))
                    packed = b""
                    if not data:
                        break
            return None

        if start + member.compress_size <= self._source.size:
            if member.compress_size < BLOCK // 2:  # it came with its header
                take(self._source.read(start, member.compress_size))
            else:
                self._source.stream(start, start + member.compress_size, take)
        if file.tell() != member.file_size or checksum != member.CRC:
            raise InvalidArchive("is cut or corrupt: it does not match its checksum")

    def _data_offset(self, member: zipfile.ZipInfo) -> int:
        if 0 <= member.header_offset <= self._source.size - _LOCAL_HEADER.size:
            magic, name, extra = _LOCAL_HEADER.unpack(self._source.read(member.header_offset, _LOCAL_HEADER.size))
            if magic == b"PK\3\4":
                return int(member.header_offset + _LOCAL_HEADER.size + name + extra)
        raise InvalidArchive("is not where the archive's directory says")


def _decompressor(member: zipfile.ZipInfo) -> igzip_lib.IgzipDecompressor | bz2.BZ2Decompressor | None:
    if member.flag_bits & _ENCRYPTED:
        raise InvalidArchive("is encrypted")
    match member.compress_type:
        case zipfile.ZIP_STORED:
            return None
        case zipfile.ZIP_DEFLATED:
            return igzip_lib.IgzipDecompressor()
        case zipfile.ZIP_BZIP2:
            return bz2.BZ2Decompressor()
    raise InvalidArchive(f"is compressed by method {member.compress_type}; only deflate and bzip2 are read")


def _require_no_bomb(unpacked: int, packed: int, limit: int) -> None:
    if unpacked > (most := limits.most_unpacked(packed, limit)):
        raise InvalidArchive(f"would unpack from {packed:,} to {unpacked:,} bytes, more than the limit of {most:,}")
