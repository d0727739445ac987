"""An installed package's members: those of its record that are on disk."""

import csv
import json
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from checks.model.members import Member, MemberList
from monitor.binaries import limits
from monitor.binaries.archives.installed import record_text, recorded_sha256
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.members.conda import site_of
from monitor.binaries.members.directory import LARGEST_TEXT


def read_members(record: Path) -> MemberList:
    """List a package from its .dist-info folder or its record in conda-meta. Raises InvalidArchive."""
    try:
        if record.suffix != ".json":
            site = record.parent.resolve()
            rows = filter(None, csv.reader(record_text(record / "RECORD").splitlines()))
            return MemberList(_on_disk(site, {row[0]: recorded_sha256(*row[1:2]) for row in rows}), _folder(site))
        root, data = record.parent.parent.resolve(), json.loads(record_text(record))
        hashes = {row["_path"]: row.get("sha256") or "" for row in (data.get("paths_data") or {}).get("paths", ())}
        files = _on_disk(root, {str(name): hashes.get(name, "") for name in data.get("files") or hashes})
        inside = {path.removeprefix(_folder(root)): member for path, member in files.items()}
        return MemberList(files, _folder(root) + site_of(inside))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, csv.Error) as error:
        raise InvalidArchive(f"has a list of files that cannot be read ({error})") from None


def read_member(path: Path) -> bytes:
    """Raises InvalidArchive, also for a pipe or device, which would block its reader."""
    try:
        if not path.is_file():
            raise InvalidArchive("is not a regular file")
        limits.at_most(path.stat().st_size, LARGEST_TEXT, "bytes")
        return path.read_bytes()
    except OSError as error:
        raise InvalidArchive(f"cannot be read: {error.strerror}") from None


def site_in_use(lists: Collection[MemberList], record: Path) -> str:
    """Return the site-packages folder that most of an environment's files are in."""
    sizes: Counter[str] = Counter()
    for members in lists:
        sizes[members.site] += len(members.in_site())
    return next((site for site, size in sizes.most_common() if site and size), _folder(record.parent.resolve()))


def unlisted_members(site: str, lists: Collection[MemberList]) -> MemberList:
    """List the files of site-packages that no record names. Python imports them all the same."""
    listed = {path for members in lists for path in members.files}
    found = {}
    for folder, folders, names in os.walk(site):
        folders[:] = [name for name in folders if name.isidentifier() and name != "__pycache__"]
        for name in folders:  # os.walk does not enter a link, since it may lead in a circle
            if os.path.islink(link := os.path.join(folder, name)):  # noqa: PTH114, PTH118
                found[f"{link}/__init__.pyc"] = ""  # stands for a package whose content is not known
        found |= {f"{folder.rstrip('/')}/{name}": "" for name in names}
    unlisted = {path.replace(os.sep, "/"): "" for path in found}.keys() - listed
    sizes = {path: os.path.getsize(path) if os.path.isfile(path) else 0 for path in sorted(unlisted)}  # noqa: PTH113, PTH202
    return MemberList({path: Member(size, "") for path, size in sizes.items()}, site)


def sees_system_packages(site: str) -> bool:
    """Tell whether Python, started in this environment, searches other folders of packages too."""
    for root in Path(site).parents[:3]:
        if settings := record_text(root / "pyvenv.cfg"):
            return bool(re.search(r"(?im)^include-system-site-packages\s*=\s*true", settings))
        if (root / "conda-meta").is_dir():
            return False
    return "dist-packages" in site or "/.local/" in site


def _folder(path: Path) -> str:
    return f"{path.as_posix()}/"


def _on_disk(root: Path, checksums: Mapping[str, str]) -> dict[str, Member]:
    files = {}
    for name, checksum in checksums.items():
        path = os.path.normpath(f"{root}/{name}").replace(os.sep, "/")
        if "/__pycache__/" not in path and os.path.isfile(path):  # noqa: PTH113
            files[path] = Member(os.path.getsize(path), checksum)  # noqa: PTH202
    return files
