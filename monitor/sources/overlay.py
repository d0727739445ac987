"""Local files laid over a watch's own source, as if they had just been uploaded."""

import hashlib
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from checks.model.build import Build, Origin
from checks.model.cell import Cell, fits_variant, variant_in_name
from checks.model.wheel_name import parse_wheel_name, variant_label, why_refused
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.packages.content import LocalContent
from monitor.errors import UsageError

log = logging.getLogger(__name__)

SUFFIXES = {"pip": (".whl",), "conda": (".conda", ".tar.bz2")}
NOUNS = {"pip": "wheel", "conda": "conda package"}
MOST_FILES = 2000
GIVEN = Origin("the given files", "file:///given/", own=True)  # no index or channel can have this label

_FINISHED = re.compile(r"[\d.!]+(post\d+)?(\+.*)?")


class LocalFile(NamedTuple):
    name: str  # of the package, normalised
    path: Path  # absolute
    size: int
    sha256: str
    uploaded_at: datetime  # as it is taken to be
    index_json: Mapping[str, Any] | None = None  # a conda package's own record


class GivenFiles(NamedTuple):
    files: tuple[LocalFile, ...]
    labelled: tuple[str, ...]  # the names of variant wheels (PEP 825), which installers pass over


@dataclass(frozen=True)
class Overlay:
    """How a source differs from what is published. By default it does not."""

    files: tuple[LocalFile, ...] = ()
    prefers_releases: bool = False  # a project's dated builds are hidden if it has finished releases beside them
    packages: Mapping[Cell, Sequence[str]] = field(default_factory=dict)  # the only tracked ones that a cell installs

    def names(self, variant: str) -> list[str]:
        """Name the given packages that can be for a variant. They count as tracked."""
        return [file.name for file in self.files if fits_variant(variant_in_name(file.name), variant)]

    def apply(self, variant: str, builds: Sequence[Build]) -> Sequence[Build]:
        """Filter one project's files. The given ones replace those published for their night or version, or later."""
        if self.prefers_releases and any(_FINISHED.fullmatch(build.version) and not build.dated for build in builds):
            return [build for build in builds if not build.dated]
        given = next(filter(is_given, builds), None) if self.files else None
        if given is None:
            return builds
        return [
            build
            for build in builds
            if (fits_variant(build.variant, variant) if is_given(build) else not _is_replaced(build, given))
        ]


def _is_replaced(build: Build, given: Build) -> bool:
    if not build.origin.own:
        return build.file == given.file  # a mirror's copy
    if build.dated and given.dated and build.night and given.night:
        return build.night >= given.night
    return not given.dated and (build.dated or bool(build.release >= given.release))


def is_given(build: Build) -> bool:
    return build.origin is GIVEN


def local_path(build: Build) -> Path | None:
    """Return where a given file lies. A `file:` link on an index is never one."""
    return Path(url2pathname(urlsplit(build.url).path)) if is_given(build) else None


def local_files(paths: Sequence[Path], kind: str, now: datetime) -> GivenFiles:
    """Find the packages of a watch's kind, in folders at any depth. Raises UsageError if there is none."""
    try:
        found = list(dict.fromkeys(package.absolute() for path in paths for package in _packages(path, kind)))
        if not found:
            raise UsageError(f"there is no {NOUNS[kind]} in {', '.join(map(str, paths))}")
        if len(found) > MOST_FILES:
            raise UsageError(f"there are {len(found):,} packages, more than the limit of {MOST_FILES:,}")
        labelled = tuple(dict.fromkeys(path.name for path in found if variant_label(path.name)))
        files = [_describe(path, kind, now) for path in found if path.name not in labelled]
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None
    by_name: dict[tuple[object, str], LocalFile] = {}
    for file in files:
        twin = by_name.setdefault((file.index_json and file.index_json["subdir"], file.path.name), file)
        if twin.sha256 != file.sha256:
            raise UsageError(f"{twin.path} and {file.path} differ, and only one of them can be uploaded")
    return GivenFiles(tuple(by_name.values()), labelled)


def _packages(path: Path, kind: str) -> Iterator[Path]:
    if not path.exists():
        raise UsageError(f"there is no file or folder {path}")
    if path.is_dir():
        yield from sorted(file for file in path.rglob("*") if file.name.endswith(SUFFIXES[kind]) and file.is_file())
    elif path.name.endswith(SUFFIXES[kind]) and path.is_file():
        yield path
    else:
        log.info("%s is not a %s, so it is not judged", path, NOUNS[kind])


def _describe(path: Path, kind: str, now: datetime) -> LocalFile:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if kind == "conda":
        record = _index_json(path)
        return LocalFile(record["name"].lower(), path, path.stat().st_size, digest, now, record)
    if wheel := parse_wheel_name(path.name):
        return LocalFile(wheel.name, path, path.stat().st_size, digest, now)
    raise UsageError(f"{path.name} {why_refused(path.name)}")


def _index_json(path: Path) -> dict[str, Any]:
    from monitor.binaries.packages.conda import CondaPackage  # a scan needs none

    try:
        record = CondaPackage(path.name, LocalContent.at(path)).index_json()
        if lacking := [key for key in ("name", "version", "build") if not isinstance(record.get(key), str)]:
            raise InvalidArchive(f"has no {lacking[0]} in its info/index.json")
    except InvalidArchive as error:
        raise UsageError(f"{path} is not a readable conda package: it {error}") from None
    return {"build_number": 0, **record, "subdir": record.get("subdir") or path.parent.name}
