"""The files that a package installs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from checks.model.build import Build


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


class MemberSource(Protocol):
    """Either method may raise Unknown, or BadFile for a file that is gone."""

    def members(self, build: Build) -> MemberList: ...

    def texts(self, build: Build, paths: Collection[str]) -> Mapping[str, str]:
        """Return the text of members. One that is absent, damaged or too large is left out."""
