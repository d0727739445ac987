"""The packages of a virtual or conda environment, and the library files that each of them put there."""

import base64
import csv
import hashlib
import json
import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from email.parser import HeaderParser
from pathlib import Path

from packaging.utils import canonicalize_name

from checks.model.binary import Binary
from monitor.binaries import limits
from monitor.binaries.formats.library import named_like_library
from monitor.binaries.limits import InvalidArchive
from monitor.errors import UsageError

log = logging.getLogger(__name__)

_SITE_PACKAGES = ("lib*/python*/*-packages", "Lib/site-packages")


@dataclass(eq=False)
class Package:
    about: Binary  # without paths
    installed_at: float = 0.0
    files: dict[Path, str] = field(default_factory=dict)  # library -> its recorded SHA-256 in hex, or ""
    names: list[str] = field(default_factory=list)  # of all its files


def site_folders(root: Path) -> list[Path]:
    """List an environment's site-packages. The folder of a `pip install --target` is its own."""
    sites = sorted({site.resolve() for pattern in _SITE_PACKAGES for site in root.glob(pattern)})
    return sites or ([root] if any(root.glob("*.dist-info")) else [])


def installed_packages(root: Path) -> list[Package]:
    """Raises UsageError for a folder that is no environment."""
    sites = site_folders(root)
    if not sites and not (root / "conda-meta").is_dir():
        raise UsageError(
            f"{root} is not an environment: it has no site-packages, conda-meta or *.dist-info. "
            "To judge the packages in a folder, name the files"
        )
    packages = list(_readable_packages(root.glob("conda-meta/*.json"), root))
    of_conda = {(root / name).parent for package in packages for name in package.names if ".dist-info/" in name}
    for site in sites:
        packages += _readable_packages((info for info in site.glob("*.dist-info") if info not in of_conda), site)
    for site in sites:
        _adopt_strays(site, packages)
    return packages


def owner_of(path: Path, claimants: Sequence[Package]) -> Package:
    """Of the packages that list a file, the one whose bytes it holds; else the one installed last."""
    if len(claimants) > 1 and path.is_file():
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        claimants = [package for package in claimants if package.files[path] == digest] or claimants
    return max(claimants, key=lambda package: package.installed_at)


def _readable_packages(records: Iterator[Path], root: Path) -> Iterator[Package]:
    for record in sorted(records):
        try:
            yield _conda_package(record, root) if record.suffix == ".json" else _distribution(record, root)
        except (OSError, ValueError, LookupError, TypeError, AttributeError, csv.Error, InvalidArchive) as error:
            log.warning("%s cannot be read, so its package is left out: %s", record, error)


def record_text(path: Path) -> str:
    if not path.is_file():
        return ""
    limits.at_most(path.stat().st_size, 4 * limits.DIRECTORY, "bytes")
    return path.read_text(encoding="utf-8", errors="replace")


def _conda_package(record: Path, root: Path) -> Package:
    data = json.loads(record_text(record))
    about = Binary(
        record.stem,
        str(data["name"]),
        str(data["version"]),
        kind="conda",
        tags=(str(data.get("subdir", "")),),
        requires=tuple(map(str, data.get("depends") or ())),
        constrains=tuple(map(str, data.get("constrains") or ())),
    )
    rows = (data.get("paths_data") or {}).get("paths", ())
    digests = {row["_path"]: row.get("sha256_in_prefix") or row.get("sha256") or "" for row in rows}
    names = [str(name) for name in data.get("files") or digests]
    files = {_place(root / name): digests.get(name, "") for name in filter(named_like_library, names)}
    return Package(about, record.stat().st_mtime, files, names)


def _distribution(info: Path, site: Path) -> Package:
    metadata = HeaderParser().parsestr(record_text(info / "METADATA"))
    name, _, version = info.stem.partition("-")
    about = Binary(
        info.name,
        canonicalize_name(str(metadata.get("Name", name))),
        str(metadata.get("Version", version)),
        tags=tuple(map(str, HeaderParser().parsestr(record_text(info / "WHEEL")).get_all("Tag", []))),
        requires=tuple(map(str, metadata.get_all("Requires-Dist", []))),
    )
    rows = [row for row in csv.reader(record_text(info / "RECORD").splitlines()) if row]
    files = {_place(site / row[0]): recorded_sha256(*row[1:2]) for row in rows if named_like_library(row[0])}
    return Package(about, info.stat().st_mtime, files, [row[0] for row in rows])


def recorded_sha256(recorded: str = "") -> str:
    match = re.fullmatch(r"sha256=([\w-]{43})=?", recorded)
    return base64.urlsafe_b64decode(match[1] + "=").hex() if match else ""


def _place(path: Path) -> Path:
    """With its folder resolved, so that `lib64` and `lib` are one, but itself left a link if it is one."""
    return Path(os.path.realpath(path.parent), path.name)


def _adopt_strays(site: Path, packages: list[Package]) -> None:
    """Libraries that no record lists are loaded all the same. Each goes to the package that its folders spell."""
    listed = {path for package in packages for path in package.files}
    for folder, _, names in os.walk(site):
        for path in (Path(folder, name) for name in sorted(names) if named_like_library(name)):
            if path not in listed:
                words = set(re.split(r"[-_./\\]+", str(path.parent.relative_to(site)).lower()))
                likeness = [(_likeness(package.about.package, words), package) for package in packages]
                score, owner = max(likeness, key=lambda scored: scored[0], default=(0, None))
                if not score or not owner:
                    top = path.relative_to(site).parts[0]
                    packages.append(owner := Package(Binary(top, canonicalize_name(top.partition(".")[0]), "")))
                owner.files[path] = ""


def _likeness(package: str, words: set[str]) -> int:
    parts = {part for part in package.split("-") if not re.fullmatch(r"cu(da)?\d+x?", part)}
    return len(parts) if parts <= words else 0
