"""The files that a package installs."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

_SITE = re.compile(r"(?:lib/python[\d.]+t?/|[Ll]ib/|)site-packages/")


class Member(NamedTuple):
    """Two members of one kind of package are equal if they have the same content."""

    size: int
    checksum: str  # a wheel's CRC-32, else the SHA-256 that the package records; empty if it records none


@dataclass(frozen=True, eq=False)
class MemberList:
    """A package's files, under the paths that `Binary.paths` uses too.

    Those are relative to site-packages for a wheel, relative to the environment for a conda package, and absolute for
    an installed package.
    """

    files: Mapping[str, Member] = field(default_factory=dict)
    site: str = ""  # what the paths in site-packages start with
    problem: str | None = None  # why the list could not be read: the end of a sentence that starts with the file

    def in_site(self) -> Mapping[str, Member]:
        """Return the files in site-packages, by their paths from there."""
        if not self.site:  # the few paths of a wheel that lie outside start with `../`
            if "\n../" not in "\n".join(["", *self.files]):
                return self.files
            return {path: member for path, member in self.files.items() if path[:3] != "../"}
        start = len(self.site)
        return {path[start:]: member for path, member in self.files.items() if path.startswith(self.site)}


class FileChanges(NamedTuple):
    package: str
    added: tuple[str, ...]
    removed: tuple[str, ...]
    changed: tuple[str, ...]


def compare_members(package: str, old: MemberList, new: MemberList) -> FileChanges:
    before, after = _contents(old, new), _contents(new, old)
    return FileChanges(
        package,
        tuple(sorted(after.keys() - before.keys())),
        tuple(sorted(before.keys() - after.keys())),
        tuple(sorted(path for path in before.keys() & after.keys() if before[path] != after[path])),
    )


def _contents(members: MemberList, other: MemberList) -> dict[str, Member]:
    """Leave out what `other` has too, and the metadata folder, whose name changes with every version."""
    alike = other.files if members.site == other.site else {}
    return {
        path.removeprefix(members.site): member
        for path, member in members.files.items()
        if alike.get(path) != member and ".dist-info/" not in path and ".egg-info/" not in path
    }


class Refusal(NamedTuple):
    """Why pip would not install a wheel that it has chosen."""

    problem: str  # the end of a sentence that starts with the file
    uv_overlooks: bool = False
    past_limit: bool = False  # the wheel may be sound, but is too much to read


def site_of(paths: Iterable[str]) -> str:
    """Return where a conda package's paths put site-packages. A noarch package names it alone, at the top."""
    return next((match[0] for path in paths if (match := _SITE.match(path))), "site-packages/")
