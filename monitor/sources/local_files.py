"""Finding and describing the package files that `gate` is given."""

import logging
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from checks.model.wheel_name import parse_wheel_name, variant_label, why_refused
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.packages.conda import CondaPackage
from monitor.binaries.packages.content import LocalContent, sha256_of
from monitor.errors import UsageError
from monitor.sources.overlay import LocalFile

log = logging.getLogger(__name__)

SUFFIXES = {"pip": (".whl",), "conda": (".conda", ".tar.bz2")}
NOUNS = {"pip": "wheel", "conda": "conda package"}
MOST_FILES = 2000


def local_files(paths: Sequence[Path], kind: str, now: datetime) -> tuple[list[LocalFile], tuple[str, ...]]:
    """Find the packages of a watch's kind, in folders at any depth. Raises UsageError if there is none.

    Also name the variant wheels (PEP 825), which installers pass over.
    """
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
    return list(by_name.values()), labelled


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
    if kind == "conda":
        record = _index_json(path)
        return LocalFile(record["name"].lower(), path, path.stat().st_size, sha256_of(path), now, record)
    if wheel := parse_wheel_name(path.name):
        return LocalFile(wheel.name, path, path.stat().st_size, sha256_of(path), now)
    raise UsageError(f"{path.name} {why_refused(path.name)}")


def _index_json(path: Path) -> dict[str, Any]:
    try:
        record = CondaPackage(path.name, LocalContent.at(path)).index_json()
        if lacking := [key for key in ("name", "version", "build") if not isinstance(record.get(key), str)]:
            raise InvalidArchive(f"has no {lacking[0]} in its info/index.json")
    except InvalidArchive as error:
        raise UsageError(f"{path} is not a readable conda package: it {error}") from None
    return {"build_number": 0, **record, "subdir": record.get("subdir") or path.parent.name}
