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
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import IO, Any, NamedTuple, cast

from checks.model.binary import Binary
from checks.model.members import Member, MemberList, site_of
from monitor.binaries import limits
from monitor.binaries.formats.library import named_like_library
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.packages.content import PIECE, Content, LocalContent, Stretch, temporary_file
from monitor.binaries.packages.interface import libraries_among
from monitor.binaries.packages.tar import tar_members
from monitor.binaries.packages.wheel import leads_outside
from monitor.binaries.packages.zip import Zip, corruption_as_damage
from monitor.compat import zstd
from monitor.fetch.cache import Cache

_INDEX, _PATHS = "info/index.json", "info/paths.json"
_MOST_LINKS = 40  # in a row, as in Linux


class _Unpacked(NamedTuple):
    files: dict[str, Member]
    links: dict[str, str]
    starts: dict[str, int]  # of the members that are in `content`
    content: LocalContent

    def followed(self, path: str) -> str:
        for _ in range(_MOST_LINKS):
            path = self.links.get(path, path)
        return path

    def open(self, path: str) -> IO[bytes]:
        if (path := self.followed(path)) not in self.files:
            raise InvalidArchive("is not in the archive")
        limits.at_most(self.files[path].size, _largest_kept(path), "bytes")
        return cast(IO[bytes], Stretch(self.content, self.starts[path], self.files[path].size))


class CondaPackage:
    """An Archive."""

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
            files = {path: part.files.get(part.followed(path), Member(0, "")) for path in paths}
        return MemberList(files, site_of(files))

    def open(self, path: str) -> IO[bytes]:
        return self._part("pkg").open(path)

    def index_json(self) -> dict[str, Any]:
        """Return the record that a channel would list for it."""
        if _INDEX not in self._part("info").files:
            raise InvalidArchive(f"has no {_INDEX}")
        return self._json(_INDEX)

    def listing(self) -> Binary:
        index, files = self.index_json(), self.members().files
        requires, constrains = (index.get(key) or [] for key in ("depends", "constrains"))
        if not (isinstance(requires, list) and isinstance(constrains, list)):
            raise InvalidArchive(f"has a {_INDEX} whose dependencies are not lists")
        return replace(
            libraries_among(files),
            kind="conda",
            stated=(str(index.get("name", "")), str(index.get("version", ""))),
            tags=(str(index.get("subdir", "")),),
            requires=tuple(map(str, requires)),
            constrains=tuple(map(str, constrains)),
        )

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
                    self._parts[name] = self._unpack(name)
                except InvalidArchive as error:
                    self._parts[name] = error
        if isinstance(part := self._parts[name], InvalidArchive):
            raise part
        return part

    def _unpack(self, name: str) -> _Unpacked:
        files, links, starts = {}, {}, {}
        kept = temporary_file(self._cache, limits.UNPACKED)
        weakref.finalize(self, kept.close)
        with corruption_as_damage():
            for member, content in self._tar_members(name):
                path = posixpath.normpath(_inside(member.name))
                if content:
                    digest, keep = hashlib.sha256(), member.size <= _largest_kept(path)
                    if keep:
                        starts[path] = kept.tell()
                    while piece := content.read(PIECE):
                        digest.update(piece)
                        if keep:
                            kept.write(piece)
                    files[path] = Member(member.size, digest.hexdigest())
                elif not member.isdir():
                    links[path] = _link_target(member, files)
        outward = tuple(f"{path}/" for path, target in links.items() if leads_outside(target))
        for path in (path for path in files if path.startswith(outward)):
            raise InvalidArchive(f"has a member under a link that leads outside the install: {path[:200]}")
        return _Unpacked(files, links, starts, LocalContent(kept))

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
