"""A wheel, of which only the directory and the members that are opened are read."""

import posixpath
import re
import sys
from bisect import bisect_right
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from email.parser import HeaderParser
from functools import cached_property
from typing import IO

from packaging.utils import canonicalize_name

from checks.model.binary import Binary
from checks.model.members import Member, MemberList
from monitor.binaries import limits
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.packages.content import PIECE, Content, temporary_file
from monitor.binaries.packages.interface import libraries_among
from monitor.binaries.packages.zip import Zip, ZipEntry
from monitor.fetch.cache import Cache
from monitor.text import conceal

LONGEST_GAP = 32 << 10  # between two modules; fetching more than this costs more than a further request
LONGEST_RUN = 512 << 10

_PYTHON = (".py", ".pth")
_HEADER_ROOM = 128  # for a member's own header, beside its name


class Wheel:
    """An Archive. `name` is the project that its file's name gives, normalised."""

    def __init__(self, name: str, content: Content, cache: Cache | None = None) -> None:
        self._name, self._content, self._cache = name, content, cache
        self._zip = Zip(content)
        self.entries = self._zip.entries

    @property
    def disk_use(self) -> int:
        return self._content.disk_use

    def members(self) -> MemberList:
        return MemberList({path: Member(entry.size, f"{entry.crc:08x}") for path, entry in self._by_path.items()})

    def open(self, path: str) -> IO[bytes]:
        """Deflate cannot seek, so a large member passes through a temporary file."""
        if not (entry := self._by_path.get(path)):
            raise InvalidArchive("is not in the archive")
        if path.endswith(_PYTHON) and (number := bisect_right(self._runs, (entry.offset + 1,))):
            start, end = self._runs[number - 1]
            if entry.offset < end:
                self._content.read(start, end - start)  # the content holds on to it
        with ExitStack() as on_failure:
            file = on_failure.enter_context(temporary_file(self._cache, entry.size))
            self._zip.extract(entry, file.write, limits.LIBRARY)
            file.seek(0)
            on_failure.pop_all()
        return file

    def listing(self) -> Binary:
        listing = libraries_among(self._by_path)
        entries = [self._by_path[path] for path in listing.paths]
        packed = sum(entry.packed_size for entry in entries)
        if packed > self._content.size:
            raise InvalidArchive("is corrupt: its members overlap, or are larger than the file")
        unpacked = sum(entry.size for entry in entries)
        limits.at_most(unpacked, limits.most_unpacked(packed, limits.UNPACKED), "bytes of libraries")
        metadata, wheel = (
            HeaderParser().parsestr(self.info(name).decode(errors="replace")) for name in ("METADATA", "WHEEL")
        )
        return replace(
            listing,
            stated=(str(metadata.get("Name", "")).strip(), str(metadata.get("Version", "")).strip()),
            requires_python=str(metadata.get("Requires-Python", ""))[:1000],
            tags=tuple(str(tag).strip() for tag in wheel.get_all("Tag", [])),
            requires=tuple(conceal(str(text).strip()) for text in metadata.get_all("Requires-Dist", [])),
        )

    def link(self, path: str) -> None:
        """Installers write a link as a file that holds its target's name."""

    def fetching(self, paths: Collection[str]) -> AbstractContextManager[object]:
        entries = filter(None, map(self._by_path.get, paths))
        return self._content.meter.expecting(sum(entry.packed_size for entry in entries))

    def unreadable_members(self) -> Iterator[tuple[str, InvalidArchive]]:
        """Find members that cannot be unpacked. Only in a small wheel are all checksums tested."""
        is_small = self._content.size <= PIECE and sum(entry.size for entry in self.entries) <= limits.TEXT
        if is_small:
            self._content.read(0, self._content.size)  # the content holds on to it
        for entry in self.entries:
            if (is_small or entry.unsupported) and not entry.name.endswith("/"):
                try:
                    self._zip.read(entry)
                except InvalidArchive as error:
                    yield entry.name, error

    def has_info(self, name: str) -> bool:
        return name in self._info

    def info(self, name: str) -> bytes:
        """Return a file of the .dist-info folder."""
        if name not in self._info:
            raise InvalidArchive(f"has no .dist-info/{name}")
        try:
            return self._zip.read(self._info[name])
        except InvalidArchive as error:
            raise type(error)(f"has a {name} file that {error}") from None

    @cached_property
    def _info(self) -> dict[str, ZipEntry]:
        parts = [(*entry.name.partition("/"), entry) for entry in self.entries if ".dist-info" in entry.name]
        folders = sorted({folder for folder, *_ in parts if folder.endswith(".dist-info")})
        if len(folders) != 1:
            found = f": {', '.join(folders[:3])[:200]}" if folders else ""
            raise InvalidArchive(f"has {len(folders)} .dist-info folders instead of one{found}")
        if not canonicalize_name(folders[0]).startswith(self._name):
            raise InvalidArchive(f"has the .dist-info folder of another project: {folders[0][:200]}")
        return {name: entry for folder, _, name, entry in parts if folder == folders[0]}

    @cached_property
    def _by_path(self) -> dict[str, ZipEntry]:
        return {sys.intern(path): entry for entry in self.entries if (path := installed_path(entry.name))}

    @cached_property
    def _runs(self) -> list[tuple[int, int]]:
        """Where each run of neighbouring modules starts and ends. One request fetches a whole run."""
        runs: list[tuple[int, int]] = []
        for entry in sorted(entry for entry in self.entries if entry.name.endswith(_PYTHON) and entry.offset >= 0):
            start, end = entry.offset, entry.offset + _HEADER_ROOM + len(entry.name) + entry.packed_size
            if runs and start - runs[-1][1] <= LONGEST_GAP and end - runs[-1][0] <= LONGEST_RUN:
                start = runs.pop()[0]
            if end - start <= LONGEST_RUN:
                runs.append((start, end))
        return runs


def installed_path(name: str) -> str | None:
    """Return a member's path from site-packages, which lies three folders below an environment's root (PEP 427).

    None for a folder, and for a member that would be written outside the install.
    """
    if not (".data/" in name or "./" in name or "//" in name or ":" in name or "\\" in name or name[:1] == "/"):
        return None if name.endswith("/") else name
    if name.endswith("/") or leads_outside(name):
        return None
    if match := re.fullmatch(r"[^/]+\.data/(purelib|platlib|data)/(.+)", name := posixpath.normpath(name)):
        return f"../../../{match[2]}" if match[1] == "data" else match[2]
    return name


def leads_outside(name: str) -> bool:
    return bool(re.match(r"/|[A-Za-z]:/|\.\.(/|$)", posixpath.normpath(name.replace("\\", "/"))))
