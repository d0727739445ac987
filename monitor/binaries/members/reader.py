"""Member lists and members' content: from the store or from memory where they are there, else from the file."""

import io
import tokenize
import zlib
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from checks.model.members import Member, MemberList
from monitor.binaries import limits
from monitor.binaries.archives.source import ByteSource, LocalSource, RemoteSource, download
from monitor.binaries.archives.zip_directory import USUAL_TAIL
from monitor.binaries.limits import MIB, InvalidArchive
from monitor.binaries.members import wheel
from monitor.binaries.members.directory import LARGEST_TEXT, Batch, Directory, PackedMember
from monitor.binaries.package_file import PackageFile
from monitor.binaries.recent import Recent
from monitor.binaries.store import FactStore, Locks
from monitor.fetch.client import Http
from monitor.fetch.ranges import BLOCK, NoRanges, stream_range

FORMAT = 1  # part of every key; raise it when lists are read differently

LISTS_AT_ONCE = 6
HELD_MEMBERS = 800_000  # in all the lists that are kept in memory
HELD_BYTES = 128 * MIB  # of packed members


class MemberReader:
    """Safe to use from many threads. Any method may raise Unknown, FileNotServed or StorageError."""

    def __init__(self, http: Http, store: FactStore) -> None:
        self._http, self._store = http, store
        self._files = Locks()
        self._directories: Recent[str, Directory] = Recent(HELD_MEMBERS)
        self._packed: Recent[str, PackedMember] = Recent(HELD_BYTES)  # by content, so one wheel's serve its siblings

    def members(self, file: PackageFile) -> MemberList:
        """List a file. Damage is no exception, but the list's `problem`, and is not stored."""
        return self._directory(file).members

    def members_of_all(self, files: Collection[PackageFile]) -> list[MemberList]:
        pool = ThreadPoolExecutor(LISTS_AT_ONCE, thread_name_prefix="members")
        try:
            return list(pool.map(self.members, files))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def texts(self, file: PackageFile, paths: Collection[str]) -> dict[str, str]:
        """Return the text of a few members, and store it. One that is absent, damaged or too large is left out."""
        texts = {}
        for path in filter(self.members(file).files.__contains__, paths):
            key = self.content_key(file, path)
            stored = self._store.get(f"text/{FORMAT} {key}") if key else None
            with suppress(InvalidArchive):
                content = self.content(file, path) if stored is None else stored
                if key and stored is None:
                    self._store.put(f"text/{FORMAT} {key}", content)
                texts[path] = decode_source(content)
        return texts

    def content_key(self, file: PackageFile, path: str) -> str | None:
        """Name a member's content alike in all files of its project. None if it is installed, since it may be edited.

        The project is part of the key because a CRC is easy to forge.
        """
        return None if file.is_installed else _content_key(file, self.members(file), path)

    def content(self, file: PackageFile, path: str) -> bytes:
        """Return a listed member. Its neighbours are fetched with it and held for a while. Raises InvalidArchive."""
        if file.is_installed:
            from monitor.binaries.members import installed

            return installed.read_member(Path(path))
        directory = self._directory(file)
        member, key = directory.members.files[path], _content_key(file, directory.members, path)
        limits.at_most(member.size, LARGEST_TEXT, "bytes")
        if (content := self._held(file, key, member)) is not None:
            return content
        with self._files.held(file.key):
            if (content := self._held(file, key, member)) is not None:  # another thread may have fetched it meanwhile
                return content
            packed = self._hold(file, directory, self._fetch(file, directory, path)).get(path)
        if packed is None:
            raise InvalidArchive("is not where the archive's directory says")
        return _unpacked(file, packed, member)

    def _held(self, file: PackageFile, key: str, member: Member) -> bytes | None:
        """A damaged copy counts as none, since it may have come from another file."""
        with suppress(InvalidArchive):
            return _unpacked(file, packed, member) if (packed := self._packed.get(key)) else None
        return None

    def _directory(self, file: PackageFile) -> Directory:
        if directory := self._directories.get(file.key):
            return directory
        with self._files.held(file.key):
            directory = self._directories.get(file.key) or self._load_directory(file)
            self._directories.put(file.key, directory, len(directory.members.files))
            return directory

    def _load_directory(self, file: PackageFile) -> Directory:
        key = f"members/{FORMAT} {file.key}"
        try:
            if file.is_installed:
                from monitor.binaries.members import installed

                return Directory(installed.read_members(Path(file.location)))
            if stored := self._store.get(key):
                return Directory.decode(stored)
            directory = self._read_directory(file)
        except InvalidArchive as error:
            self._http.served.pop(str(file.location), None)  # the file may have been replaced since
            return Directory(MemberList(problem=str(error)))
        self._store.put(key, directory.encode())
        return directory

    def _read_directory(self, file: PackageFile) -> Directory:
        if not file.file.endswith(".tar.bz2"):
            with suppress(NoRanges), self._open(file, whole=False) as source:
                if file.is_wheel:
                    return wheel.read_directory(source)
                from monitor.binaries.members import conda

                if directory := conda.read_directory(source):
                    return directory
        directory, batch = self._read_whole(file, ())
        self._hold(file, directory, batch)
        return directory

    def _fetch(self, file: PackageFile, directory: Directory, path: str) -> Batch:
        if file.is_wheel:
            with suppress(NoRanges):
                if isinstance(file.location, str) and path in directory.spans:
                    stream = partial(stream_range, self._http, file.location)
                    return wheel.read_run(stream, wheel.run_around(directory.spans, path))
                with self._open(file, whole=False) as source:
                    spans = directory.spans if path in directory.spans else wheel.read_directory(source, [path]).spans
                    return wheel.read_run(source.stream, wheel.run_around(spans, path)) if path in spans else {}
        return self._read_whole(file, [path])[1]

    def _read_whole(self, file: PackageFile, also: Collection[str]) -> tuple[Directory, Batch]:
        with self._open(file, whole=True) as source:
            if not file.is_wheel:
                from monitor.binaries.members import conda

                return conda.read_whole(source, file.file, also)
            directory = wheel.read_directory(source, also)
            return directory, wheel.read_all(source, directory.spans)

    def _hold(self, file: PackageFile, directory: Directory, batch: Batch) -> Batch:
        for path, packed in batch.items():
            if path in directory.members.files:
                self._packed.put(_content_key(file, directory.members, path), packed, len(packed.data))
        return batch

    @contextmanager
    def _open(self, file: PackageFile, *, whole: bool) -> Iterator[ByteSource]:
        if isinstance(file.location, Path):
            with file.location.open("rb") as stream:
                yield LocalSource(stream)
        elif whole:
            with self._http.cache.scratch() as scratch:
                download(self._http, file.location, scratch / "package", lambda done, total: None)
                with (scratch / "package").open("rb") as stream:
                    yield LocalSource(stream)
        else:
            block = USUAL_TAIL if file.is_wheel else BLOCK
            yield RemoteSource(self._http, file.location, block, self._http.served.get(file.location))


def _unpacked(file: PackageFile, packed: PackedMember, member: Member) -> bytes:
    if not file.is_wheel:
        return packed.unpack()
    content = packed.unpack()[: member.size]
    if f"{zlib.crc32(content):08x}" != member.checksum:
        raise InvalidArchive("is cut or corrupt: it does not match its checksum")
    return content


def _content_key(file: PackageFile, members: MemberList, path: str) -> str:
    size, checksum = members.files[path]
    return member_key(file.name, path.removeprefix(members.site), size, checksum or file.key)


def member_key(project: str, path: str, size: int, checksum: str) -> str:
    return f"{project} {path!a} {size} {checksum}"


def decode_source(content: bytes) -> str:
    """Decode as Python would, by the byte order mark or a coding line, with one kind of line end."""
    try:
        text = content.decode(tokenize.detect_encoding(io.BytesIO(content).readline)[0], "replace")
    except (SyntaxError, LookupError, UnicodeError):
        text = content.decode(errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
