"""An installed package's members: those of its record that are on disk."""

import csv
import json
import os
from collections.abc import Mapping
from pathlib import Path

from checks.model.members import Member, MemberList
from monitor.binaries.archives.installed import record_text, recorded_sha256
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.members.conda import site_of


def is_installed(location: str | Path) -> bool:
    """Tell whether a location is a .dist-info folder or a record in conda-meta, rather than an archive."""
    return isinstance(location, Path) and location.suffix in (".dist-info", ".egg-info", ".json")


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


def _folder(path: Path) -> str:
    return f"{path.as_posix()}/"


def _on_disk(root: Path, checksums: Mapping[str, str]) -> dict[str, Member]:
    files = {}
    for name, checksum in checksums.items():
        path = os.path.normpath(f"{root}/{name}").replace(os.sep, "/")
        if "/__pycache__/" not in path and os.path.isfile(path):  # noqa: PTH113
            files[path] = Member(os.path.getsize(path), checksum)  # noqa: PTH202
    return files
