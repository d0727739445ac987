"""Packages that lie unpacked on disk: those of a virtual or conda environment, and a project's own tree."""

import base64
import csv
import json
import logging
import os
import re
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO
from weakref import WeakValueDictionary

from packaging.utils import canonicalize_name

from checks.model.binary import Binary
from checks.model.members import Member, MemberList, site_of
from monitor.binaries import limits
from monitor.binaries.formats.library import named_like_library
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.packages.conda import declared_in
from monitor.binaries.packages.content import sha256_of
from monitor.binaries.packages.wheel import declared_by
from monitor.errors import UsageError, explained

log = logging.getLogger(__name__)

_SITE_PACKAGES = ("lib*/python*/*-packages", "Lib/site-packages")
_NOT_SOURCE = ("__pycache__", "node_modules")
_OUTPUT = ("build", "dist")  # at the top of a tree


@dataclass(eq=False, repr=False)
class InstalledPackage:
    """Its members are those still on disk."""

    record: Path  # its .dist-info folder, or its file in conda-meta
    root: Path
    about: Binary  # what it declares, without any paths
    recorded: Mapping[str, str]  # each path from `root`, with its recorded SHA-256 in hex, or ""
    url: str = ""  # where a conda package came from

    @cached_property
    def libraries(self) -> dict[Path, str]:
        """Those of `recorded` that are named like libraries, by their full paths."""
        return {_place(self.root / name): digest for name, digest in self.recorded.items() if named_like_library(name)}

    def members(self) -> MemberList:
        paths = ((_full_path(self.root, name), digest) for name, digest in self.recorded.items())
        sizes = ((path, _size(path), digest) for path, digest in paths if "/__pycache__/" not in path)
        files = {path: Member(size, digest) for path, size, digest in sizes if size is not None}
        site = site_of(self.recorded) if self.about.kind == "conda" else ""
        return MemberList(files, f"{self.root.as_posix()}/{site}")

    def open(self, path: str) -> IO[bytes]:
        return open_on_disk(Path(path))


class SourceTree:
    """A folder on the path. It leaves out what is hidden, built or installed, and follows no link out of it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    def members(self) -> MemberList:
        files = {}
        for folder, folders, names in os.walk(self._folder):
            here = Path(folder)
            folders[:] = sorted(name for name in folders if self._is_source(here / name))
            for path in (here / name for name in sorted(names) if name.isprintable() and not name.startswith(".")):
                if path.is_file() and not (path.is_symlink() and self._folder not in path.resolve().parents):
                    files[path.relative_to(self._folder).as_posix()] = Member(path.stat().st_size, "")
            limits.at_most(len(files), limits.MEMBERS, "files")
        return MemberList(files)

    def open(self, path: str) -> IO[bytes]:
        return open_on_disk(self._folder / path)

    def _is_source(self, folder: Path) -> bool:
        is_output = folder.parent == self._folder and folder.name in _OUTPUT and not (folder / "__init__.py").exists()
        is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
        return folder.name.isidentifier() and not (folder.name in _NOT_SOURCE or is_output or is_environment)


_in_use: WeakValueDictionary[Path, InstalledPackage] = WeakValueDictionary()


def installed_package(record: Path) -> InstalledPackage:
    """Parse a record, once for as long as anyone holds its package. Raises InvalidArchive."""
    read = _conda_record if record.suffix == ".json" else _wheel_record
    try:
        return _in_use.get(record) or _in_use.setdefault(record, read(record))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, csv.Error) as error:
        raise InvalidArchive(f"has a list of files that cannot be read ({error})") from None


def open_on_disk(path: Path) -> IO[bytes]:
    """Raises InvalidArchive, also for a pipe or device, which would block its reader."""
    with explained(OSError, InvalidArchive, "cannot be read"):
        if not path.is_file():
            raise InvalidArchive("is not a regular file")
        return path.open("rb")


def record_text(path: Path) -> str:
    if not path.is_file():
        return ""
    limits.at_most(path.stat().st_size, 4 * limits.DIRECTORY, "bytes")
    return path.read_text(encoding="utf-8", errors="replace")


def site_folders(root: Path) -> list[Path]:
    """List an environment's site-packages. The folder of a `pip install --target` is its own."""
    sites = sorted({site.resolve() for pattern in _SITE_PACKAGES for site in root.glob(pattern)})
    return sites or ([root] if any(root.glob("*.dist-info")) else [])


def installed_packages(root: Path) -> list[InstalledPackage]:
    """Raises UsageError for a folder that is no environment."""
    sites = site_folders(root)
    if not sites and not (root / "conda-meta").is_dir():
        raise UsageError(
            f"{root} is not an environment: it has no site-packages, conda-meta or *.dist-info. "
            "To judge the packages in a folder, name the files"
        )
    packages = list(_readable(root.glob("conda-meta/*.json"), logging.WARNING))
    of_conda = {(one.root / name).parent for one in packages for name in one.recorded if ".dist-info/" in name}
    for site in sites:
        packages += _readable((info for info in site.glob("*.dist-info") if info not in of_conda), logging.WARNING)
    return packages


def owner_of(path: Path, claimants: Sequence[InstalledPackage]) -> InstalledPackage:
    """Of the packages that list a library, the one whose bytes it holds; else the one installed last."""
    if len(claimants) > 1 and path.is_file():
        digest = sha256_of(path)
        claimants = [package for package in claimants if package.libraries[path] == digest] or claimants
    return max(claimants, key=lambda package: package.record.stat().st_mtime) if claimants[1:] else claimants[0]


def site_in_use(lists: Collection[MemberList], record: Path) -> str:
    """Return the site-packages folder that most of an environment's files are in."""
    sizes: Counter[str] = Counter()
    for members in lists:
        sizes[members.site] += len(members.in_site())
    return next((site for site, size in sizes.most_common() if site and size), f"{record.parent.resolve().as_posix()}/")


def unlisted_members(site: str) -> MemberList:
    """List the files of site-packages that no record names. Python imports them all the same."""
    of_conda = (record for root in Path(site).parents[:3] for record in root.glob("conda-meta/*.json"))
    packages = _readable([*Path(site).glob("*.dist-info"), *of_conda], logging.DEBUG)
    listed = {_full_path(package.root, name) for package in packages for name in package.recorded}
    found = set()
    for folder, folders, names in os.walk(site):
        folders[:] = [name for name in folders if name.isidentifier() and name != "__pycache__"]
        # os.walk does not enter a link, since it may lead in a circle. This stands for a package of unknown content.
        links = [f"{name}/__init__.pyc" for name in folders if Path(folder, name).is_symlink()]
        found |= {f"{folder.rstrip('/')}/{name}".replace(os.sep, "/") for name in (*links, *names)}
    return MemberList({path: Member(_size(path) or 0, "") for path in sorted(found - listed)}, site)


def sees_system_packages(site: str) -> bool:
    """Tell whether Python, started in this environment, searches other folders of packages too."""
    for root in Path(site).parents[:3]:
        if settings := record_text(root / "pyvenv.cfg"):
            return bool(re.search(r"(?im)^include-system-site-packages\s*=\s*true", settings))
        if (root / "conda-meta").is_dir():
            return False
    return "dist-packages" in site or "/.local/" in site


def _readable(records: Iterable[Path], log_level: int) -> Iterator[InstalledPackage]:
    for record in sorted(records):
        try:
            yield installed_package(record)
        except InvalidArchive as error:
            log.log(log_level, "%s %s, so its package is left out", record, error)


def _conda_record(record: Path) -> InstalledPackage:
    data = json.loads(record_text(record))
    about = replace(declared_in(data), file=record.stem, package=str(data["name"]), version=str(data["version"]))
    rows = (data.get("paths_data") or {}).get("paths", ())
    digests = {row["_path"]: row.get("sha256_in_prefix") or row.get("sha256") or "" for row in rows}
    files = {str(name): digests.get(name, "") for name in data.get("files") or digests}
    return InstalledPackage(record, record.parent.parent.resolve(), about, files, str(data.get("url") or ""))


def _wheel_record(info: Path) -> InstalledPackage:
    declared = declared_by(record_text(info / "METADATA"), record_text(info / "WHEEL"))
    stated, folder = declared.stated or ("", ""), info.stem.partition("-")
    name, version = canonicalize_name(stated[0] or folder[0]), stated[1] or folder[2]
    about = Binary(info.name, name, version, tags=declared.tags, requires=declared.requires)
    rows = filter(None, csv.reader(record_text(info / "RECORD").splitlines()))
    return InstalledPackage(info, info.parent.resolve(), about, {row[0]: _sha256(*row[1:2]) for row in rows})


def _sha256(recorded: str = "") -> str:
    match = re.fullmatch(r"sha256=([\w-]{43})=?", recorded)
    return base64.urlsafe_b64decode(match[1] + "=").hex() if match else ""


def _place(path: Path) -> Path:
    """With its folder resolved, so that `lib64` and `lib` are one, but itself left a link if it is one."""
    return Path(os.path.realpath(path.parent), path.name)


def _full_path(root: Path, name: str) -> str:
    return os.path.normpath(f"{root}/{name}").replace(os.sep, "/")


def _size(path: str) -> int | None:
    """None if no regular file is there."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
