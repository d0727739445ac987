"""A conda package, in either format.

A `.conda` file lists its members in a small part of its own. The members are one compressed stream, so the first that
is opened unpacks them all, in one pass, into a single temporary file.
"""

import bz2
import hashlib
import json
import posixpath
import re
import tarfile
import threading
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any, cast

from checks.model.binary import Binary, followed
from checks.model.members import Member, MemberList, site_of
from monitor.binaries import limits
from monitor.binaries.formats.library import named_like_library, with_libraries
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.packages.content import PIECE, Content, LocalContent, Stretch, temporary_file
from monitor.binaries.packages.tar import tar_members
from monitor.binaries.packages.wheel import leads_outside
from monitor.binaries.packages.zip import Zip, corruption_as_damage
from monitor.compat import zstd
from monitor.fetch.cache import Cache

_INDEX, _PATHS = "info/index.json", "info/paths.json"


class _Unpacked:
    """The members of a tar archive. It takes over `kept`, and puts in it those that may be opened."""

    def __init__(self, members: Iterable[tuple[tarfile.TarInfo, IO[bytes] | None]], kept: IO[bytes]) -> None:
        weakref.finalize(self, kept.close)
        self.files: dict[str, Member] = {}
        self.links: dict[str, str] = {}
        self._starts: dict[str, int] = {}
        for member, content in members:
            path = posixpath.normpath(_inside(member.name))
            if content:
                digest, self._starts[path], keep = hashlib.sha256(), kept.tell(), member.size <= _largest_kept(path)
                while piece := content.read(PIECE):
                    digest.update(piece)
                    if keep:
                        kept.write(piece)
                self.files[path] = Member(member.size, digest.hexdigest())
            elif not member.isdir():
                self.links[path] = _link_target(member, self.files)
        outward = tuple(f"{path}/" for path, target in self.links.items() if leads_outside(target))
        for path in (path for path in self.files if path.startswith(outward)):
            raise InvalidArchive(f"has a member under a link that leads outside the install: {path[:200]}")
        self.content = LocalContent(kept)

    def open(self, path: str) -> IO[bytes]:
        if (path := followed(self.links, path)) not in self.files:
            raise InvalidArchive("is not in the archive")
        limits.at_most(self.files[path].size, _largest_kept(path), "bytes")
        return cast(IO[bytes], Stretch(self.content, self._starts[path], self.files[path].size))


class CondaPackage:
    def __init__(self, file: str, content: Content, cache: Cache | None = None) -> None:
        self._content, self._cache = content, cache
        self._zip = Zip(content) if file.endswith(".conda") else None
        self._parts: dict[str, _Unpacked | InvalidArchive] = {}
        self._unpacking = threading.Lock()

    @property
    def disk_use(self) -> int:
        parts = (part for part in list(self._parts.values()) if isinstance(part, _Unpacked))
        return self._content.disk_use + sum(part.content.size for part in parts)

    def members(self) -> MemberList:
        rows = self._json(_PATHS).get("paths") if self._zip and _PATHS in self._part("info").files else None
        if rows and isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
            with corruption_as_damage():
                files = dict(_listed_member(row) for row in rows if row.get("path_type") != "directory")
        else:
            part = self._part("pkg")
            paths = (path for path in (*part.files, *part.links) if not path.startswith("info/"))
            files = {path: part.files.get(followed(part.links, path), Member(0, "")) for path in paths}
        return MemberList(files, site_of(files))

    def open(self, path: str) -> IO[bytes]:
        return self._part("pkg").open(path)

    def index_json(self) -> dict[str, Any]:
        """Return the record that a channel would list for it."""
        if _INDEX not in self._part("info").files:
            raise InvalidArchive(f"has no {_INDEX}")
        return self._json(_INDEX)

    def listing(self) -> Binary:
        return with_libraries(declared_in(self.index_json()), self.members().files)

    def link(self, path: str) -> str | None:
        return self._part("pkg").links.get(path)

    def fetching(self, paths: Collection[str]) -> AbstractContextManager[object]:
        return nullcontext(self._part("pkg"))

    def _json(self, path: str) -> dict[str, Any]:
        with corruption_as_damage(), self._part("info").open(path) as file:
            value = json.loads(file.read())
        if not isinstance(value, dict):
            raise InvalidArchive(f"has a {path} that is not a JSON object")
        return value

    def _part(self, name: str) -> _Unpacked:
        """Unpack `info` or `pkg`, once. In a `.tar.bz2` file they are the same."""
        name = name if self._zip else "pkg"
        with self._unpacking:
            if name not in self._parts:
                try:
                    with corruption_as_damage():
                        kept = temporary_file(self._cache, limits.UNPACKED)
                        self._parts[name] = _Unpacked(self._tar_members(name), kept)
                except InvalidArchive as error:
                    self._parts[name] = error
        if isinstance(part := self._parts[name], InvalidArchive):
            raise part
        return part

    def _tar_members(self, name: str) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
        with temporary_file(self._cache, self._content.size) as packed:
            if self._zip:
                found = [entry for entry in self._zip.entries if re.fullmatch(rf"{name}-.+\.tar\.zst", entry.name)]
                if len(found) != 1:
                    raise InvalidArchive(f"has {len(found)} {name}-*.tar.zst members instead of one")
                self._zip.extract(found[0], packed.write, limits.UNPACKED)
            else:
                self._content.stream(0, self._content.size, packed.write)
            packed.seek(0)
            with zstd.open(packed) if self._zip else bz2.open(packed) as stream:
                yield from tar_members(stream, limits.most_unpacked(self._content.size, limits.UNPACKED))


def declared_in(index: Mapping[str, Any]) -> Binary:
    """Read a package's own record, or the one in an environment's conda-meta."""
    requires, constrains = (index.get(key) or [] for key in ("depends", "constrains"))
    if not (isinstance(requires, list) and isinstance(constrains, list)):
        raise InvalidArchive("has a record whose dependencies are not lists")
    return Binary(
        kind="conda",
        stated=(str(index.get("name", "")), str(index.get("version", ""))),
        tags=(str(index.get("subdir", "")),),
        requires=tuple(map(str, requires)),
        constrains=tuple(map(str, constrains)),
    )


def _listed_member(row: Mapping[str, Any]) -> tuple[str, Member]:
    return _inside(str(row.get("_path"))), Member(int(str(row.get("size_in_bytes") or 0)), str(row.get("sha256") or ""))


def _largest_kept(path: str) -> int:
    return limits.LIBRARY if named_like_library(path) else limits.DIRECTORY if path == _PATHS else limits.TEXT


def _link_target(member: tarfile.TarInfo, files: Mapping[str, Member]) -> str:
    if member.issym():
        return posixpath.normpath(posixpath.join(posixpath.dirname(member.name), member.linkname))
    if not member.islnk():
        raise InvalidArchive(f"has a member that is a device or a pipe: {member.name[:200]}")
    if (target := posixpath.normpath(member.linkname)) not in files:
        raise InvalidArchive(f"has a hard link to no file of its own: {member.name[:200]}")
    return target


def _inside(path: str) -> str:
    if leads_outside(path):
        raise InvalidArchive(f"has a member that would be written outside the install: {path[:200]}")
    return path
