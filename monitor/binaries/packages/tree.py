"""The Python in a folder of a project's checkout, as it would be found with that folder on the path."""

import os
from pathlib import Path
from typing import IO

from checks.model.members import Member, MemberList
from monitor.binaries import limits
from monitor.binaries.packages.installed import open_on_disk

_NOT_SOURCE = ("__pycache__", "node_modules")
_OUTPUT = ("build", "dist")  # at the top


class SourceTree:
    """A Package. It leaves out what is hidden, built or installed, and follows no link out of the folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    def members(self) -> MemberList:
        files = {}
        for folder, folders, names in os.walk(self._folder):
            here = Path(folder)
            folders[:] = sorted(name for name in folders if self._is_source(here / name))
            for path in (here / name for name in sorted(names) if not name.startswith(".")):
                if path.is_file() and not (path.is_symlink() and self._folder not in path.resolve().parents):
                    files[path.relative_to(self._folder).as_posix()] = Member(path.stat().st_size, "")
            limits.at_most(len(files), limits.MEMBERS, "files")
        return MemberList(files)

    def open(self, path: str) -> IO[bytes]:
        return open_on_disk(self._folder / path)

    def _is_source(self, folder: Path) -> bool:
        is_output = folder.parent == self._folder and folder.name in _OUTPUT and not (folder / "__init__.py").exists()
        is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
        return folder.name.isidentifier() and not (folder.name in _NOT_SOURCE or is_output or is_environment)
