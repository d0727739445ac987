"""One pass over a tar archive, within limits. Nothing is written under a name that the archive gives."""

import io
import tarfile
from collections.abc import Iterator
from functools import partial
from typing import IO

from monitor.binaries import limits
from monitor.binaries.limits import InvalidArchive, PastLimit

_BUFFER = 64 << 10

Stream = io.BufferedIOBase | IO[bytes]


def tar_members(stream: Stream, limit: int) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Yield each member, with the content of a regular file. `limit` is on all that `stream` unpacks to."""
    from conda_package_streaming.package_streaming import tar_generator  # most scans of wheels need none

    bounded = _Bounded(stream, limit)
    for count, (tar, member) in enumerate(tar_generator(bounded, partial(tarfile.open, bufsize=_BUFFER)), 1):
        limits.at_most(count, limits.MEMBERS, "members")
        limits.at_most(len(member.name) + len(member.linkname), 8192, "characters in a member's name")
        if member.size < 0 or member.issparse():
            raise InvalidArchive(f"has a member that is sparse or of negative size: {member.name[:200]}")
        bounded.allow(member.size)
        yield member, tar.extractfile(member) if member.isfile() else None
        member.pax_headers = {}  # tarfile keeps every member
    bounded.allow(0)
    while bounded.read(_BUFFER):  # the checksum comes last
        bounded.allow(0)


class _Bounded(io.RawIOBase):
    """Stops a bomb, and headers so long that tarfile, which reads them into memory, would exhaust it."""

    def __init__(self, stream: Stream, limit: int) -> None:
        self._stream, self._limit = stream, limit
        self._position, self._allowed = 0, limits.TAR_HEADER

    def allow(self, size: int) -> None:
        if self._position + size > self._limit:
            raise PastLimit(f"would unpack to more than the limit of {self._limit:,} bytes for a file of its size")
        self._allowed = self._position + size + limits.TAR_HEADER

    def read(self, size: int | None = -1) -> bytes:
        data = self._stream.read(-1 if size is None else size)
        self._position += len(data)
        if self._position > self._allowed:
            raise PastLimit(f"has a tar header longer than the limit of {limits.TAR_HEADER:,} bytes")
        return data
