"""Refusing a package whose paths, links or entry points lead out of its environment, before anything is unpacked."""

import bz2
import json
import posixpath
import re
import shlex
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from monitor.binaries import limits
from monitor.binaries.limits import InvalidArchive, PastLimit
from monitor.binaries.packages.tar import tar_members
from monitor.compat import zstd

MAX_INFO_BYTES = 64 << 20  # of a file that describes a package
BLOCK = 4096  # bytes that even an empty file is taken to need
MAX_NESTING = 8  # of links that lie below other links
MAX_DEPTH = 100  # shutil cannot remove a much deeper tree
MAX_HOPS = 200  # through links, for one path
# Packages link to drivers here, as ocl-icd-system does. Nothing may be written or copied through such a link.
_SYSTEM_TARGET = re.compile(r"/(usr/(local/cuda[^/]*|lib|lib64|bin|share)|lib|lib64|etc/OpenCL|opt/rocm[^/]*)(/.*)?")
_LEADS_OUT = re.compile(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)|\0|\.data/\w+/([/\\]|[A-Za-z]:)")
_ENTRY_POINTS = re.compile(r"[^/]+\.dist-info/entry_points\.txt")
_DATA_FOR_SITE = re.compile(r"^[^/]+\.data/(purelib|platlib)/")
_PROGRAM = re.compile(r"^[^/]+\.data/(?:scripts|data/bin)/(.*)")
_INTERPRETER = re.compile(r"python(3(\.\d+)?)?t?", re.IGNORECASE)
_INFO_FILES = ("info/index.json", "info/paths.json", "info/link.json", "info/files", "info/has_prefix")
_DAMAGE = InvalidArchive, zipfile.BadZipFile, tarfile.TarError, zstd.ZstdError, zlib.error, EOFError, ValueError


class Unreadable(Exception):
    """Bytes that are no archive."""


class Unsafe(Exception):
    """The message is a clause about the package."""


class Manifest(NamedTuple):
    """What installing a package writes."""

    unpacked_size: int
    files: list[str]  # a wheel's below site-packages, a conda package's as it lists them
    links: dict[str, str]  # with their targets
    record: dict[str, Any]  # a conda package's index.json


def read_manifest(archive: Path, limit: int) -> Manifest:
    """Check a wheel or conda package on its own. Raises Unreadable, Unsafe, or PastLimit, as for `limit` bytes."""
    try:
        return _wheel(archive) if archive.suffix == ".whl" else _conda_package(archive, limit)
    except PastLimit:
        raise
    except RuntimeError as error:  # zipfile's, for a method or a password that it lacks
        raise PastLimit(f"cannot be read here: {error}") from None
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the disk's; bzip2's have no number
            raise
        raise Unreadable from None


def first_escape(packages: Sequence[Manifest]) -> tuple[int, str] | None:
    """Return the place of a conda package that leads out through the links of the others, and how."""
    python = next((package.record for package in packages if package.record["name"] == "python"), {})
    minor = ".".join(python.get("version", "").split(".")[:2])
    site = python.get("python_site_packages_path") or f"lib/python{minor}/site-packages"

    def placed(package: Manifest, path: str) -> str:
        top, _, rest = path.partition("/")
        moved = {"site-packages": site, "python-scripts": "bin"} if package.record.get("noarch") == "python" else {}
        return f"{moved[top]}/{rest}" if top in moved else path

    links = [{placed(package, path): target for path, target in package.links.items()} for package in packages]
    tree = _LinkTree([link for own in links for link in own.items()])
    for number, package in enumerate(packages):
        record = "conda-meta/{name}-{version}-{build}.json".format_map(package.record)
        if escape := tree.escape([record, *(placed(package, path) for path in package.files)], links[number]):
            return number, escape
    return None


def _wheel(archive: Path) -> Manifest:
    """Installers write a wheel's links as plain files, so the only links are the environment's own, to its Python."""
    with zipfile.ZipFile(archive) as wheel:
        members, programs = wheel.infolist(), []
        limits.at_most(len(members), limits.MEMBERS, "members")
        for member in members:
            name = _inside(member.orig_filename, "it holds")
            programs += _PROGRAM.findall(name)
            if _ENTRY_POINTS.fullmatch(name):
                with wheel.open(member) as file:
                    programs += _check_scripts(_scripts(_text(name, file)))
    if program := next(filter(_INTERPRETER.fullmatch, programs), None):
        raise Unsafe(f"its program {program} would take the place of the environment's Python")
    size = sum(_on_disk(member.file_size) for member in members)
    return Manifest(size, [_DATA_FOR_SITE.sub("", member.filename) for member in members], {}, {})


def _scripts(entry_points: str) -> Iterator[str]:
    section = ""
    for line in map(str.strip, entry_points.splitlines()):
        if line.startswith("["):
            section = line.strip("[] ")
        elif section in ("console_scripts", "gui_scripts") and not line.startswith(("#", ";")):
            yield line


def _check_scripts(entry_points: Iterable[str]) -> list[str]:
    return [_inside(line.partition("=")[0].strip(), "it has the entry point") for line in entry_points]


def _conda_package(archive: Path, limit: int) -> Manifest:
    size, regular, folders, links, info = 0, set[str](), set[str](), dict[str, str](), dict[str, str]()
    for member, content in _members(archive, limit):
        name = _inside(member.name, "it holds")
        if name in links or (member.issym() and (name in regular or name in folders)):
            raise Unsafe(f"it holds {name} twice, once as a link")
        if name in _INFO_FILES and not member.isfile():
            raise Unsafe(f"its {name} is not a plain file")
        if member.issym():
            links[name] = member.linkname
        elif member.isdir():
            folders.add(name)
        elif member.isfile() or (member.islnk() and _inside(member.linkname, "it holds a hard link to") in regular):
            regular.add(name)
        else:
            raise Unsafe(f"its {name} is neither a file, a folder, nor a link to one of its own files")
        size += _on_disk(member.size)
        if content and name in _INFO_FILES:
            text = _text(name, content)
            if info.setdefault(name, text) != text:
                raise Unsafe(f"it holds {name} twice")
    for folder in map(PurePosixPath, {posixpath.dirname(name) for name in (*regular, *folders, *links)}):
        if through := next((parent for parent in map(str, (folder, *folder.parents)) if parent in links), None):
            raise Unsafe(f"it holds files below its link {through}")
    try:
        index, files = _described(info, regular, links)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise Unsafe(f"its info folder is malformed ({type(error).__name__}: {error})") from None
    if escape := _LinkTree(links.items()).escape(files, links):
        raise Unsafe(escape)
    return Manifest(size, [path for path in files if path not in links], _outside_info(links), index)


def _members(archive: Path, limit: int) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    if archive.suffix != ".conda":
        with bz2.open(archive) as stream:
            yield from tar_members(stream, limit)
        return
    with zipfile.ZipFile(archive) as outer:
        parts = [part for part in outer.infolist() if ".tar" in part.filename]
        if sorted(part.filename.partition("-")[0] for part in parts) != ["info", "pkg"]:
            raise Unsafe("it does not hold one info archive and one pkg archive")
        for part in parts:
            with outer.open(part) as packed, zstd.open(packed) as stream:
                yield from tar_members(stream, limit)


def _described(info: Mapping[str, str], regular: set[str], links: Mapping[str, str]) -> tuple[Any, list[str]]:
    """Check a conda package's info folder. Return its record, and the paths that linking writes or copies from."""
    index = json.loads(info["info/index.json"])
    for key in ("name", "version", "build"):  # they name its folder in the cache, and its record in conda-meta
        if not re.fullmatch(r"[^/\\\0]+", index[key]):
            raise Unsafe(f"its {key} is {index[key]!r}")
    _inside(index.get("python_site_packages_path") or "", "it puts site-packages at")
    if "info/paths.json" in info:
        kinds = {entry["_path"]: entry["path_type"] for entry in json.loads(info["info/paths.json"])["paths"]}
    else:
        listed = filter(None, map(str.strip, info.get("info/files", "").splitlines()))
        kinds = {path: "softlink" if path in links else "" for path in listed}
        for line in filter(str.strip, info.get("info/has_prefix", "").splitlines()):
            kinds[shlex.split(line, posix=False)[-1].strip("\"'")] = ""
    files = []
    for path, kind in kinds.items():
        path = _inside(path, "it lists")
        if kind in ("hardlink", "softlink") and path not in regular and path not in links:
            raise Unsafe(f"it lists {path}, which it does not hold")
        if not (kind == "softlink" and path in links):
            files.append(path)
    noarch = json.loads(info.get("info/link.json", "{}")).get("noarch")
    scripts = _check_scripts(noarch.get("entry_points") or () if isinstance(noarch, dict) else ())
    return index, [*files, *(f"bin/{name}" for name in scripts)]


def _outside_info(links: Mapping[str, str]) -> dict[str, str]:
    """Leave out the links of a package's recipe and tests, which are never installed."""
    return {path: target for path, target in links.items() if not path.startswith("info/")}


def _on_disk(size: int) -> int:
    return (size // BLOCK + 1) * BLOCK


def _inside(path: str, verb: str) -> str:
    if _LEADS_OUT.search(path):
        raise Unsafe(f"{verb} {path}, which leads out of the environment")
    limits.at_most(path.count("/"), MAX_DEPTH, "folders in one path")
    return posixpath.normpath(path)


def _text(name: str, file: IO[bytes]) -> str:
    if len(content := file.read(MAX_INFO_BYTES + 1)) > MAX_INFO_BYTES:
        raise PastLimit(f"has a {name} larger than the limit of {MAX_INFO_BYTES >> 20} MiB")
    return content.decode(errors="replace")


class _LinkTree:
    """Follows links as a file system would, whatever their order, and whether or not it tells letter case."""

    def __init__(self, links: Collection[tuple[str, str]]) -> None:
        self._targets: defaultdict[str, set[str]] = defaultdict(set)
        for _ in range(MAX_NESTING):
            known = sum(map(len, self._targets.values()))
            for path, target in links:  # a link below another really lies where that one leads
                folder, name = posixpath.split(path.lower())
                for real in (folder, *(self._follow(folder) or ())):
                    self._targets[posixpath.join(real, name)].add(target.replace("\\", "/").lower())
            if known == sum(map(len, self._targets.values())):
                break
        else:
            raise PastLimit(f"has links within links, more than the limit of {MAX_NESTING} deep")
        self._names = {posixpath.basename(path) for path in self._targets}

    def escape(self, files: Iterable[str], links: Mapping[str, str]) -> str | None:
        """Say which of a package's files or links leads out."""
        for path, target in _outside_info(links).items():
            to_system = _SYSTEM_TARGET.fullmatch(posixpath.normpath(target))
            if self._follow(posixpath.dirname(path) if to_system else path) is None:
                return f"its link {path} to {target} leads out of the environment"
        for path in files:
            if not self._names.isdisjoint(path.lower().split("/")) and self._follow(path) is None:
                return f"its {path} would be reached through a link that leads out of the environment"
        return None

    def _follow(self, path: str) -> set[str] | None:
        """Return where a path may end up; None if that may be outside."""
        ends, seen, walks = set(), set(), [("", path.lower())]
        while walks:
            if (walk := walks.pop()) in seen:
                continue
            seen.add(walk)
            here, rest = walk
            if len(seen) > MAX_HOPS or re.match("/|[a-z]:", rest):
                return None
            while rest:
                name, _, rest = rest.partition("/")
                step = posixpath.normpath(posixpath.join(here, name))
                if step == "..":
                    return None
                if name not in ("", ".", "..") and step in self._targets:
                    walks += ((here, f"{target}/{rest}") for target in self._targets[step])
                    break
                here = "" if step == "." else step
            else:
                ends.add(here)
        return ends
