"""Where dyld looks for a needed library (dyld(1), "Dynamic Library Loading")."""

import posixpath
from collections.abc import Iterable, Sequence

from checks.linking.files import FileIndex, Found, LibraryFile
from checks.linking.system import System


class MacosSearch:
    def __init__(self, files: FileIndex, system: System, roots: Sequence[LibraryFile]) -> None:
        self._files, self._system = files, system

    def hands_down(self, dependent: Found, inherited: tuple[str, ...]) -> tuple[str, ...]:
        assert dependent.entry.library
        return tuple(dict.fromkeys((*_expand(dependent.entry.library.rpath, dependent.entry.path), *inherited)))

    def find(self, name: str, dependent: Found, rpath: tuple[str, ...]) -> Found | None:
        """A need is a path. Only one that is searched for can be met by a file of that name in another folder."""
        files, entry = self._files, dependent.entry
        folder, leaf = posixpath.split(name)
        if name.startswith("@rpath/"):
            found = files.search(rpath, name.removeprefix("@rpath/"), entry, "RPATH")
        else:
            found = files.search(_expand([folder], entry.path), leaf, entry, "path")
        if found or self._system.promises(name):
            return found
        is_fixed = name.startswith(("/", "@loader_path"))
        return files.anywhere(name, entry) or (None if is_fixed else files.anywhere(leaf, entry))


def _expand(folders: Iterable[str], path: str) -> tuple[str, ...]:
    origin = posixpath.dirname(path) or "."
    known = (folder for folder in folders if folder.startswith(("@loader_path", "/")))
    return tuple(folder.replace("@loader_path", origin) for folder in known)
