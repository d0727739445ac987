"""Wheels, conda packages, installed files and source trees.

Each kind lists its `members`, and can `open` one as a file that seeks, which the caller closes. Any method may raise
InvalidArchive, and for a package on a host FileNotServed or Unknown. All are thread-safe.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from monitor.binaries.limits import GIB, MIB
from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages.conda import CondaPackage
from monitor.binaries.packages.content import LocalContent, Meter, RemoteContent
from monitor.binaries.packages.installed import InstalledPackage, SourceTree, installed_package
from monitor.binaries.packages.wheel import Wheel
from monitor.binaries.recent import Recent
from monitor.binaries.store import Locks
from monitor.fetch.client import Http
from monitor.progress import Progress, no_progress

log = logging.getLogger(__name__)

Archive = Wheel | CondaPackage  # a package as it is published

# Archives stay open while their temporary files fit in this. Each counts for a little more, and so does each entry of a
# wheel's directory, which bounds the memory that they take.
HELD, HELD_EACH, HELD_ENTRY = 4 * GIB, 32 * MIB, 24 << 10


class Packages:
    """Opens packages, and keeps those in recent use open, so that all readers share one visit to each."""

    def __init__(self, http: Http, progress: Progress = no_progress, how_to_skip: str = "") -> None:
        """`how_to_skip` is said before the first large download."""
        self.http, self._progress, self._how_to_skip = http, progress, how_to_skip
        self._open: Recent[str, Archive] = Recent(HELD)
        self._opening = Locks()

    @contextmanager
    def package(self, file: PackageFile) -> Iterator[Archive | InstalledPackage | SourceTree]:
        if not file.is_editable:
            with self.archive(file) as archive:
                yield archive
        else:
            yield (installed_package if file.is_installed else SourceTree)(Path(file.location))

    @contextmanager
    def archive(self, file: PackageFile) -> Iterator[Archive]:
        """Raises InvalidArchive, FileNotServed or Unknown; and StorageError if the cache's disk fails in the block."""
        with self.http.cache.disk_errors():
            with self._opening.held(file.key):
                archive = self._open.get(file.key) or self._opened(file)
                self._open.put(file.key, archive, _weight(archive))
            try:
                yield archive
            finally:
                self._open.put(file.key, archive, _weight(archive))

    def meter(self, file: PackageFile) -> Meter:
        def announce(size: int) -> None:
            how_to_skip, self._how_to_skip = self._how_to_skip, ""
            log.warning("downloading %s MB of %s%s", f"{size / 1e6:,.0f}", file.file, how_to_skip)

        show = partial(self._progress, f"Reading {file.file}")
        return Meter(show, None if isinstance(file.location, Path) else announce)

    def _opened(self, file: PackageFile) -> Archive:
        content = (
            LocalContent.at(file.location, self.meter(file))
            if isinstance(file.location, Path)
            else RemoteContent(self.http, file.location, file.size, file.validator, self.meter(file))
        )
        if file.is_wheel:
            return Wheel(canonicalize_name(file.file.partition("-")[0]), content, self.http.cache)
        return CondaPackage(file.file, content, self.http.cache)


def _weight(archive: Archive) -> int:
    return HELD_EACH + archive.disk_use + (HELD_ENTRY * len(archive.zip.entries) if isinstance(archive, Wheel) else 0)
