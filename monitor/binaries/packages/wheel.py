"""A wheel, of which only the directory and the members that are opened are read, and why installers refuse one."""

import posixpath
import re
import sys
from bisect import bisect_right
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack
from email.parser import HeaderParser
from functools import cached_property
from itertools import islice
from typing import IO

from packaging.utils import canonicalize_name

from checks.model.binary import Binary
from checks.model.members import Member, MemberList, Refusal
from monitor.binaries import limits
from monitor.binaries.formats.library import with_libraries
from monitor.binaries.limits import InvalidArchive, PastLimit
from monitor.binaries.packages.content import PIECE, Content, temporary_file
from monitor.binaries.packages.zip import Zip, ZipEntry
from monitor.fetch.cache import Cache
from monitor.text import conceal

LONGEST_GAP = 32 << 10  # between two modules; fetching more than this costs more than a further request
LONGEST_RUN = 512 << 10
MOST_REFUSALS = 10
LONGEST_NAME = 255  # bytes of one part of a path, on any file system

_SCHEMES = ("data", "headers", "platlib", "purelib", "scripts")
_SCRIPT_GROUPS = ("[console_scripts]", "[gui_scripts]")
_PYTHON = (".py", ".pth")
_HEADER_ROOM = 128  # for a member's own header, beside its name


class Wheel:
    """`name` is the project that its file's name gives, normalised."""

    def __init__(self, name: str, content: Content, cache: Cache | None = None) -> None:
        self._name, self._content, self._cache = name, content, cache
        self.zip = Zip(content)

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
            self.zip.extract(entry, file.write, limits.LIBRARY)
            file.seek(0)
            on_failure.pop_all()
        return file

    def listing(self) -> Binary:
        declared = declared_by(*(self.info(name).decode(errors="replace") for name in ("METADATA", "WHEEL")))
        listing = with_libraries(declared, self._by_path)
        entries = [self._by_path[path] for path in listing.paths]
        packed, unpacked = sum(entry.packed_size for entry in entries), sum(entry.size for entry in entries)
        if packed > self._content.size:
            raise InvalidArchive("is corrupt: its members overlap, or are larger than the file")
        limits.at_most(unpacked, limits.most_unpacked(packed, limits.UNPACKED), "bytes of libraries")
        return listing

    def link(self, path: str) -> None:
        """Installers write a link as a file that holds its target's name."""

    def fetching(self, paths: Collection[str]) -> AbstractContextManager[object]:
        """Announce that these members are about to be opened, so that their progress is shown as one."""
        entries = filter(None, map(self._by_path.get, paths))
        return self._content.meter.expecting(sum(entry.packed_size for entry in entries))

    def info(self, name: str) -> bytes:
        if name not in self.info_files:
            raise InvalidArchive(f"has no .dist-info/{name}")
        try:
            return self.zip.read(self.info_files[name])
        except InvalidArchive as error:
            raise type(error)(f"has a {name} file that {error}") from None

    @cached_property
    def info_files(self) -> dict[str, ZipEntry]:
        parts = [(*entry.name.partition("/"), entry) for entry in self.zip.entries if ".dist-info" in entry.name]
        folders = sorted({folder for folder, *_ in parts if folder.endswith(".dist-info")})
        if len(folders) != 1:
            found = f": {', '.join(folders[:3])[:200]}" if folders else ""
            raise InvalidArchive(f"has {len(folders)} .dist-info folders instead of one{found}")
        if not canonicalize_name(folders[0]).startswith(self._name):
            raise InvalidArchive(f"has the .dist-info folder of another project: {folders[0][:200]}")
        return {name: entry for folder, _, name, entry in parts if folder == folders[0]}

    @cached_property
    def _by_path(self) -> dict[str, ZipEntry]:
        return {sys.intern(path): entry for entry in self.zip.entries if (path := installed_path(entry.name))}

    @cached_property
    def _runs(self) -> list[tuple[int, int]]:
        """Where each run of neighbouring modules starts and ends. One request fetches a whole run."""
        runs: list[tuple[int, int]] = []
        for entry in sorted(entry for entry in self.zip.entries if entry.name.endswith(_PYTHON) and entry.offset >= 0):
            start, end = entry.offset, entry.offset + _HEADER_ROOM + len(entry.name) + entry.packed_size
            if runs and start - runs[-1][1] <= LONGEST_GAP and end - runs[-1][0] <= LONGEST_RUN:
                start = runs.pop()[0]
            if end - start <= LONGEST_RUN:
                runs.append((start, end))
        return runs


def declared_by(metadata_file: str, wheel_file: str) -> Binary:
    metadata, wheel = HeaderParser().parsestr(metadata_file.partition("\n\n")[0]), HeaderParser().parsestr(wheel_file)
    return Binary(
        stated=(str(metadata.get("Name", "")).strip(), str(metadata.get("Version", "")).strip()),
        requires_python=str(metadata.get("Requires-Python", ""))[:1000],
        tags=tuple(str(tag).strip() for tag in wheel.get_all("Tag", [])),
        requires=tuple(conceal(str(text).strip()) for text in metadata.get_all("Requires-Dist", [])),
    )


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


def refusals(wheel: Wheel) -> tuple[Refusal, ...]:
    """Find what stops an installer after it has chosen a wheel. A test holds each rule against pip and uv."""
    found: list[Refusal] = []
    for rule in (_of_info, _of_paths, _of_entry_points, _of_contents):
        try:
            found += islice(rule(wheel), MOST_REFUSALS)
        except InvalidArchive as error:
            found.append(as_refusal(error))
    return tuple(dict.fromkeys(found))


def as_refusal(error: InvalidArchive) -> Refusal:
    return Refusal(str(error), past_limit=isinstance(error, PastLimit))


def _of_info(wheel: Wheel) -> Iterator[Refusal]:
    files = {name: wheel.info(name) for name in ("METADATA", "WHEEL")}
    for name, content in files.items():
        try:
            content.decode()
        except UnicodeDecodeError:
            yield Refusal(f"has a {name} file that is not UTF-8", uv_overlooks=name == "METADATA")
    version = str(HeaderParser().parsestr(files["WHEEL"].decode(errors="replace")).get("Wheel-Version", "")).strip()
    if not re.fullmatch(r"0*[01](\.\d+)*", version):
        said = f"Wheel-Version: {version[:40]}" if version else "no Wheel-Version"
        yield Refusal(f"has {said} in its WHEEL file, where installers need 1.x")
    if "RECORD" not in wheel.info_files:
        yield Refusal("has no .dist-info/RECORD", uv_overlooks=True)


def _of_paths(wheel: Wheel) -> Iterator[Refusal]:
    files = [entry.name for entry in wheel.zip.entries if not entry.name.endswith("/")]
    folders = {name.rpartition("/")[0] for name in files}
    for folder in list(folders):
        while (folder := folder.rpartition("/")[0]) not in folders and len(folder) < 4096:
            folders.add(folder)
    for name in files:
        top, _, below = name.partition("/")
        if (".." in name or ":" in name or name.startswith(("/", "\\"))) and leads_outside(name):
            yield Refusal(f"has a member that would be written outside the install: {name[:200]}", uv_overlooks=True)
        elif top.endswith(".data") and not posixpath.normpath(below).startswith(tuple(f"{s}/" for s in _SCHEMES)):
            # uv takes only NAME-VERSION.data for the folder of PEP 427.
            problem = f"has {name[:200]}, but a .data folder may hold only the folders {', '.join(_SCHEMES)}"
            yield Refusal(problem, uv_overlooks="-" not in top)
        elif name in folders:
            yield Refusal(f"has both a file and a folder {name[:200]!r}")
        elif len(name) > LONGEST_NAME // 4 and max(map(len, name.encode().split(b"/"))) > LONGEST_NAME:
            yield Refusal(f"has a member whose name is too long for a file system: {name[:200]}")


def _of_contents(wheel: Wheel) -> Iterator[Refusal]:
    """Only in a small wheel are all checksums tested."""
    content, entries = wheel.zip.content, wheel.zip.entries
    if is_small := content.size <= PIECE and sum(entry.size for entry in entries) <= limits.TEXT:
        content.read(0, content.size)  # it holds on to them
    for entry in entries:
        if (is_small or entry.unsupported) and not entry.name.endswith("/"):
            try:
                wheel.zip.read(entry)
            except InvalidArchive as error:
                yield Refusal(f"has a member, {entry.name[:200]}, that {error}")


def _of_entry_points(wheel: Wheel) -> Iterator[Refusal]:
    text = wheel.info("entry_points.txt").decode(errors="replace") if "entry_points.txt" in wheel.info_files else ""
    group = None
    for line in map(str.strip, text.splitlines()):
        name, equals, target = map(str.strip, line.partition("="))
        if line.startswith("[") and line.endswith("]"):
            group = line
        elif not group or not line or line.startswith("#"):
            continue
        elif not equals:
            yield Refusal(f"has a line in entry_points.txt that is not NAME = TARGET: {line[:200]}")
        elif group in _SCRIPT_GROUPS and leads_outside(name):
            yield Refusal(f"has a script that would be written outside the install: {line[:200]}")
        elif group in _SCRIPT_GROUPS and re.match(r"\w", target) and not re.match(r"[\w.]+:\w", target):
            yield Refusal(f"has a script that is not NAME = MODULE:FUNCTION: {line[:200]}", uv_overlooks=":" in target)
