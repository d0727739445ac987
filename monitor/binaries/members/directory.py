"""What is kept of an archive's directory, and members in the form in which they are held in memory."""

import bz2
import json
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from isal import igzip_lib, isal_zlib

from checks.model.members import Member, MemberList
from monitor.binaries import limits
from monitor.binaries.archives.source import corruption_as_damage
from monitor.binaries.limits import InvalidArchive

LARGEST_TEXT = 16 * limits.MIB
PYTHON_SUFFIXES = (".py", ".pth")
SHARED_MEMBERS = 60_000  # a project's wheels have nearly all their members in common, so each is made once

_shared_member = lru_cache(maxsize=SHARED_MEMBERS)(Member)


@dataclass(frozen=True)
class Directory:
    members: MemberList
    spans: Mapping[str, list[int]] = field(default_factory=dict)  # of a wheel's Python: start, end, compression

    def encode(self) -> bytes:
        files = self.members.files
        columns = [list(files), [member.size for member in files.values()], [m.checksum for m in files.values()]]
        return isal_zlib.compress(json.dumps([self.members.site, *columns, self.spans]).encode())

    @classmethod
    def decode(cls, data: bytes) -> "Directory":
        site, paths, sizes, checksums, spans = json.loads(isal_zlib.decompress(data))
        files = dict(zip(map(sys.intern, paths), map(_shared_member, sizes, checksums), strict=True))
        return cls(MemberList(files, site), spans)


class PackedMember(NamedTuple):
    compression: int  # as zip numbers the methods
    data: bytes

    @classmethod
    def of(cls, content: bytes) -> "PackedMember":
        return cls(zipfile.ZIP_DEFLATED, igzip_lib.compress(content))

    def unpack(self) -> bytes:
        """Return the content, cut off at the limit for text. Raises InvalidArchive."""
        with corruption_as_damage():
            match self.compression:
                case zipfile.ZIP_STORED:
                    return self.data
                case zipfile.ZIP_DEFLATED:
                    return igzip_lib.IgzipDecompressor().decompress(self.data, LARGEST_TEXT)
                case zipfile.ZIP_BZIP2:
                    return bz2.BZ2Decompressor().decompress(self.data, LARGEST_TEXT)
        raise InvalidArchive(f"is compressed by method {self.compression}; only deflate and bzip2 are read")


Batch = Mapping[str, PackedMember]  # members that were fetched together, by path
