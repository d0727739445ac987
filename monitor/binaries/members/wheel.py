"""A wheel's members: the list from its zip directory, and neighbouring members by one range."""

import os
import struct
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from operator import itemgetter

from checks.model.members import Member, MemberList
from monitor.binaries import limits
from monitor.binaries.archives.paths import installed_path, require_inside
from monitor.binaries.archives.source import ByteSource
from monitor.binaries.archives.zip_directory import read_zip_directory
from monitor.binaries.members.directory import (
    LARGEST_TEXT,
    PYTHON_SUFFIXES,
    SHARED_MEMBERS,
    Batch,
    Directory,
    PackedMember,
)

LONGEST_GAP = 32 << 10  # between two members; fetching more than this costs more than a further request
LONGEST_RUN = 512 << 10

_LOCAL_HEADER = struct.Struct("<4s22xHH")

Spans = Mapping[str, list[int]]
Stream = Callable[[int, int, Callable[[bytes], object]], None]


def read_directory(source: ByteSource, also: Collection[str] = ()) -> Directory:
    """List a wheel, with the places of its Python files and of those in `also`. Raises InvalidArchive."""
    entries, directory_start = read_zip_directory(source)
    entries.sort(key=itemgetter(0))
    ends = [entry[0] for entry in entries[1:]] + [directory_start] * bool(entries)
    files, spans = {}, {}
    for (start, name, size, crc, compression), end in zip(entries, ends, strict=True):
        if path := _member_path(name):
            files[path] = _member(size, crc)
            if (path.endswith(PYTHON_SUFFIXES) or path in also) and size <= LARGEST_TEXT:
                start = max(0, start)
                spans[path] = [start, min(end, start + LARGEST_TEXT + limits.MIB, source.size), compression]
    return Directory(MemberList(files), spans)


@lru_cache(maxsize=SHARED_MEMBERS)
def _member_path(name: str) -> str | None:
    """Return where an entry is installed; None for a folder. Raises InvalidArchive."""
    path = name.partition("\0")[0].replace(os.sep, "/")  # as zipfile, and so pip, reads it
    if ".." in path or ":" in path or path.startswith(("/", "\\")):
        require_inside(path)
    if path.endswith("/"):
        return None
    return installed_path(path) if ".data/" in path or "./" in path or "//" in path else path


@lru_cache(maxsize=SHARED_MEMBERS)
def _member(size: int, crc: int) -> Member:
    return Member(size, f"{crc:08x}")


def run_around(spans: Spans, path: str) -> Spans:
    """Return the members that one request fetches with `path`. Runs do not overlap, so nothing is fetched twice."""
    run: dict[str, list[int]] = {}
    first = last = 0
    for name, span in spans.items():
        start, end, _ = span
        if not run or start - last > LONGEST_GAP or end - first > LONGEST_RUN:
            if path in run:
                break
            run, first = {}, start
        run[name], last = span, end
    return run


def read_run(stream: Stream, run: Spans) -> Batch:
    """Fetch members that lie close together. One that is not where the directory says is left out."""
    first, data = min(span[0] for span in run.values()), bytearray()
    stream(first, max(span[1] for span in run.values()), data.extend)
    batch = {}
    for path, (start, end, compression) in run.items():
        record = bytes(data[start - first : end - first])
        if len(record) >= _LOCAL_HEADER.size:
            magic, name, extra = _LOCAL_HEADER.unpack_from(record)
            if magic == b"PK\3\4":
                batch[path] = PackedMember(compression, record[_LOCAL_HEADER.size + name + extra :])
    return batch


def read_all(source: ByteSource, spans: Spans) -> Batch:
    """Read every member of `spans` from a file on disk. Raises InvalidArchive."""
    limits.at_most(sum(end - start for start, end, _ in spans.values()), limits.PYTHON, "bytes of Python")
    return {path: packed for name in spans for path, packed in read_run(source.stream, {name: spans[name]}).items()}
