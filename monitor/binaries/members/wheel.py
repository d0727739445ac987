"""A wheel's members: the list from its zip directory, and neighbouring members by one range."""

import struct
from collections.abc import Callable, Collection, Mapping

from checks.model.members import Member, MemberList
from monitor.binaries import limits
from monitor.binaries.archives.paths import installed_path, require_inside
from monitor.binaries.archives.source import ByteSource, corruption_as_damage, open_zip
from monitor.binaries.members.directory import LARGEST_TEXT, PYTHON_SUFFIXES, Batch, Directory, PackedMember

LONGEST_GAP = 32 << 10  # between two members; fetching more than this costs more than a further request
LONGEST_RUN = 512 << 10

_LOCAL_HEADER = struct.Struct("<4s22xHH")

Spans = Mapping[str, list[int]]
Stream = Callable[[int, int, Callable[[bytes], object]], None]


def read_directory(source: ByteSource, also: Collection[str] = ()) -> Directory:
    """List a wheel, with the places of its Python files and of those in `also`. Raises InvalidArchive."""
    with corruption_as_damage():
        archive = open_zip(source)
    entries = sorted(archive.infolist(), key=lambda entry: entry.header_offset)
    ends = [entry.header_offset for entry in entries[1:]] + [archive.start_dir] * bool(entries)
    files, spans = {}, {}
    for entry, end in zip(entries, ends, strict=True):
        path = entry.filename
        if ".." in path or ":" in path or path.startswith(("/", "\\")):
            require_inside(path)
        if path.endswith("/"):
            continue
        if ".data/" in path or "./" in path or "//" in path:
            path = installed_path(path)
        files[path] = Member(entry.file_size, f"{entry.CRC:08x}")
        if (path.endswith(PYTHON_SUFFIXES) or path in also) and entry.file_size <= LARGEST_TEXT:
            start = max(0, entry.header_offset)
            spans[path] = [start, min(end, start + LARGEST_TEXT + limits.MIB, source.size), entry.compress_type]
    return Directory(MemberList(files), spans)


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
