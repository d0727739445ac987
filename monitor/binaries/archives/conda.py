"""Conda packages, in both formats. Their files are one compressed stream, so one library costs the whole package."""

import bz2
import io
import json
import posixpath
import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from conda_package_streaming.package_streaming import tar_generator

from checks.cuda.libraries import kernel_file_targets
from checks.model.binary import Binary, Fault, Library
from monitor.binaries import limits
from monitor.binaries.archives.paths import require_inside
from monitor.binaries.archives.source import PIECE, Advance, ByteSource, corruption_as_damage, open_zip
from monitor.binaries.archives.unpacking import UnpackGuard, unpacked
from monitor.binaries.formats.library import named_like_library, read_library
from monitor.binaries.limits import InvalidArchive
from monitor.compat import zstd

_INDEX, _PATHS = "info/index.json", "info/paths.json"
_HEADERS = limits.MIB  # between one member and the next
_BUFFER = 64 << 10

TarMember = tuple[tarfile.TarFile, tarfile.TarInfo]


class CondaInfo(NamedTuple):
    index_json: dict[str, Any] | None
    paths: list[dict[str, Any]]  # the rows of paths.json, less those of folders


def conda_info(source: ByteSource) -> CondaInfo | None:
    """Read the small `info` part of a `.conda` file; None if it lists no files. Raises InvalidArchive."""
    with corruption_as_damage():
        if open_zip(source).getinfo(_component(source, "info")).compress_size > limits.METADATA:
            return None
        info = {
            member.name: _json(tar, member)
            for tar, member in tar_members(source, "info", lambda size: None)
            if member.name in (_INDEX, _PATHS) and member.isfile()
        }
    rows = info.get(_PATHS, {}).get("paths")
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        return None
    return CondaInfo(info.get(_INDEX), [row for row in rows if row.get("path_type") != "directory"])


def conda_listing(source: ByteSource) -> Binary | None:
    """List the libraries of a `.conda` file from its `info` part; None if that lists no files."""
    info = conda_info(source)
    if not info or not info.paths:
        return None
    paths = tuple(dict.fromkeys(filter(named_like_library, (str(row.get("_path")) for row in info.paths))))
    return Binary("", "", "", paths=paths, unread=frozenset(paths), kind="conda", **_declared(info.index_json))


def read_conda(source: ByteSource, name: str, scratch: Path, advance: Advance) -> Binary:
    """Read all libraries of a package on disk. Raises InvalidArchive.

    A first pass holds the archive to the limits, and a `.conda` file is then unpacked. bzip2 is too slow for two
    passes, so the libraries of a `.tar.bz2` file are read during the first.
    """
    found: dict[str, Library | Fault | str | None] = {}  # a link is its target
    kernels: set[str] = set()
    index, guard, to_unpack = None, UnpackGuard(), set()
    with corruption_as_damage():
        for part in ("info", "pkg") if name.endswith(".conda") else (None,):
            for tar, member in tar_members(source, part, advance):
                guard.check(member)
                path = posixpath.normpath(member.name)
                kernels.update(kernel_file_targets([path]))
                if path == _INDEX and member.isfile():
                    index = _json(tar, member)
                elif named_like_library(path) and not path.startswith("info/") and not member.isdir():
                    limits.at_most(member.size, limits.LIBRARY, "bytes in one library")
                    if not member.isfile():
                        found[path] = _link_target(member)
                    elif part == "pkg":
                        found[path] = None
                        to_unpack.add(path)
                    else:
                        found[path] = _library(tar, member, scratch)
                    limits.at_most(len(found), limits.LIBRARIES, "libraries")
        if to_unpack:
            with unpacked(Path(source.file.name), _component(source, "pkg"), scratch) as folder:
                found |= {path: _unpacked_library(folder, path) for path in to_unpack}
    return Binary(
        "",
        "",
        "",
        paths=tuple(found),
        links={path: target for path, target in found.items() if isinstance(target, str)},
        libraries=tuple(facts for facts in found.values() if isinstance(facts, Library)),
        faults=tuple(facts for facts in found.values() if isinstance(facts, Fault)),
        kernel_files=tuple(sorted(kernels)),
        kind="conda",
        **_declared(index),
    )


def _component(source: ByteSource, part: str) -> str:
    names = [name for name in open_zip(source).namelist() if name.startswith(f"{part}-")]
    if len(names) != 1 or not re.fullmatch(r"[^/\\\0]{1,240}\.tar\.zst", names[0]):
        raise InvalidArchive(f"has {len(names)} {part}-*.tar.zst members instead of one")
    return names[0]


def tar_members(source: ByteSource, part: str | None, advance: Advance) -> Iterator[TarMember]:
    """Yield the members of one part of a `.conda` file, or with None of a `.tar.bz2` file.

    The stream is opened here and not by `stream_conda_component`, since only then can it be metered.
    """
    source.file.seek(0)
    packed = open_zip(source).open(_component(source, part)) if part else source.file
    with zstd.open(packed) if part else bz2.open(packed) as stream:
        meter = _Meter(stream, limits.most_unpacked(source.size, limits.UNPACKED))
        done = 0
        for count, (tar, member) in enumerate(tar_generator(meter, partial(tarfile.open, bufsize=_BUFFER)), 1):
            limits.at_most(count, limits.MEMBERS, "members")
            limits.at_most(len(member.name) + len(member.linkname), 8192, "characters in a member's name")
            require_inside(member.name)
            if member.size < 0 or member.issparse():
                raise InvalidArchive(f"has a member that is sparse or of negative size: {member.name[:200]}")
            meter.allow(member.size)
            yield tar, member
            member.pax_headers = {}  # tarfile keeps every member
            advance(packed.tell() - done)
            done = packed.tell()
        meter.allow(0)
        while meter.read(_BUFFER):  # the checksum comes last
            meter.allow(0)


class _Meter(io.RawIOBase):
    """Stops a bomb, and headers so long that tarfile, which reads them into memory, would exhaust it."""

    def __init__(self, stream: io.BufferedIOBase, limit: int) -> None:
        self._stream, self._limit = stream, limit
        self._position, self._allowed = 0, _HEADERS

    def allow(self, size: int) -> None:
        if self._position + size > self._limit:
            raise InvalidArchive(f"would unpack to more than the limit of {self._limit:,} bytes for a file of its size")
        self._allowed = self._position + size + _HEADERS

    def read(self, size: int | None = -1) -> bytes:
        data = self._stream.read(size)
        self._position += len(data)
        if self._position > self._allowed:
            raise InvalidArchive(f"has a tar header longer than the limit of {_HEADERS:,} bytes")
        return data


def member_content(tar: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    content = tar.extractfile(member)
    assert content, "only regular files are opened"
    return content


def _library(tar: tarfile.TarFile, member: tarfile.TarInfo, scratch: Path) -> Library | Fault | None:
    with tempfile.TemporaryFile(dir=scratch) as file:
        shutil.copyfileobj(member_content(tar, member), file, PIECE)
        return read_library(file, posixpath.normpath(member.name))


def _unpacked_library(folder: Path, path: str) -> Library | Fault | None:
    if not (folder / path).resolve().is_relative_to(folder.resolve()) or not (folder / path).is_file():
        return Fault("is overwritten by a later member", path)
    with (folder / path).open("rb") as file:
        return read_library(file, path)


def _link_target(member: tarfile.TarInfo) -> str | None:
    """Return the path that a link leads to; None if that file is not read, and so cannot be judged."""
    folder = posixpath.dirname(member.name) if member.issym() else ""
    target = posixpath.normpath(posixpath.join(folder, member.linkname))
    return target if named_like_library(target) and not target.startswith("/") else None


def _json(tar: tarfile.TarFile, member: tarfile.TarInfo) -> dict[str, Any]:
    limits.at_most(member.size, limits.DIRECTORY, f"bytes in {member.name}")
    value = json.load(member_content(tar, member))
    if not isinstance(value, dict):
        raise InvalidArchive(f"has a {member.name} that is not a JSON object")
    return value


def _declared(index: dict[str, Any] | None) -> dict[str, Any]:
    if index is None:
        raise InvalidArchive(f"has no {_INDEX}")
    lists = {"requires": index.get("depends") or [], "constrains": index.get("constrains") or []}
    if not all(isinstance(specs, list) for specs in lists.values()):
        raise InvalidArchive(f"has a {_INDEX} whose dependencies are not lists")
    return {
        "stated": (str(index.get("name", "")), str(index.get("version", ""))),
        "tags": (str(index.get("subdir", "")),),
        **{key: tuple(map(str, specs)) for key, specs in lists.items()},
    }
