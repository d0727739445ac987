"""Unpacks a `.conda` file with conda-package-handling, which trusts the archive that it is given."""

import posixpath
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from checks.model.evidence import Unknown
from monitor.binaries.archives.paths import require_inside
from monitor.binaries.limits import InvalidArchive


class UnpackGuard:
    """Refuses members with which unpacking could reach outside its folder. Show it every member first."""

    def __init__(self) -> None:
        self._files: set[str] = set()
        self._links: set[str] = set()  # in lower case, since a file system may ignore case

    def check(self, member: tarfile.TarInfo) -> None:
        path = posixpath.normpath(member.name)
        if member.isfile():
            self._files.add(path)
        elif member.issym():
            self._links.add(path.casefold())
        elif member.islnk():
            require_inside(member.linkname)
            target = PurePosixPath(member.linkname)
            through_link = any(str(part).casefold() in self._links for part in (target, *target.parents))
            if through_link or str(target) not in self._files:
                raise InvalidArchive(f"has a hard link to no file of its own: {path[:200]}")
        elif not member.isdir():
            raise InvalidArchive(f"has a member that is a device or a pipe: {path[:200]}")


@contextmanager
def unpacked(archive: Path, component: str, scratch: Path) -> Iterator[Path]:
    """Unpack the files of a package into a temporary folder. `component` is the name of its `pkg` member.

    The archive must have been read to its end, so a failure here is not damage. It raises Unknown.
    """
    from conda_package_handling import api
    from conda_package_streaming.exceptions import SafetyError

    name = component.removeprefix("pkg-").removesuffix(".tar.zst") + ".conda"
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        link, files = Path(folder, name), Path(folder, "files")
        link.symlink_to(archive.resolve())  # the library derives the member's name from the file's
        try:
            api.extract(str(link), str(files), components="pkg")
        except api.InvalidArchiveError as error:
            if isinstance(error.__cause__, SafetyError):
                raise InvalidArchive("has a member that a link would lead outside the install") from None
            raise Unknown(name, f"could not be unpacked on this machine: {error.__cause__}") from None
        yield files
