"""What every kind of package offers its readers.

Any method may raise InvalidArchive, and for a package on a host FileNotServed or Unknown. All are thread-safe.
"""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import IO, Protocol

from checks.model.binary import Binary
from checks.model.members import MemberList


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
