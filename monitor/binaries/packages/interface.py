"""What every kind of package offers its readers.

Any method may raise InvalidArchive, and for a package on a host FileNotServed or Unknown. All are thread-safe.
"""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import IO, Protocol

from checks.cuda.libraries import kernel_file_targets
from checks.model.binary import Binary
from checks.model.members import MemberList
from monitor.binaries import limits
from monitor.binaries.formats.library import named_like_library


class Package(Protocol):
    def members(self) -> MemberList: ...

    def open(self, path: str) -> IO[bytes]:
        """Open one of the members, as a file that can seek. The caller closes it."""


class Archive(Package, Protocol):
    """A package as it is published."""

    @property
    def disk_use(self) -> int:
        """The bytes of temporary files that it holds."""

    def listing(self) -> Binary:
        """Return what it declares, and the paths of its libraries, all unread."""

    def link(self, path: str) -> str | None:
        """Return where a member leads, if it is a link."""

    def fetching(self, paths: Collection[str]) -> AbstractContextManager[object]:
        """Announce that these members are about to be opened, so that their progress is shown as one."""


def libraries_among(members: Collection[str]) -> Binary:
    """Begin the listing of an archive with these members."""
    paths = tuple(filter(named_like_library, members))
    limits.at_most(len(paths), limits.LIBRARIES, "libraries")
    return Binary("", "", "", paths=paths, unread=frozenset(paths), kernel_files=kernel_file_targets(members))
