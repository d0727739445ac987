"""Where each system's loader looks for a needed library."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from checks.linking.files import FileIndex, Found, LibraryFile
from checks.linking.system import System


class SearchRules(ABC):
    def __init__(self, files: FileIndex, system: System, roots: Sequence[LibraryFile]) -> None:
        self._files, self._system = files, system

    @abstractmethod
    def hands_down(self, dependent: Found, inherited: tuple[str, ...], /) -> tuple[str, ...]:
        """Return the folders that serve a library and all that it loads, given those of the library that loads it."""

    @abstractmethod
    def find(self, name: str, dependent: Found, folders: tuple[str, ...], /) -> Found | None:
        """Search for a name that is not loaded yet. `folders` are those that `hands_down` gave."""


class LinuxSearch(SearchRules):
    """As ld.so(8) describes it."""

    def __init__(self, files: FileIndex, system: System, roots: Sequence[LibraryFile]) -> None:
        super().__init__(files, system, roots)
        # A package often loads one library first, only for what its RPATH brings in.
        self._by_rpath = {
            name: found._replace(way="preloaded")
            for root in reversed(roots if system.search.library_path else ())
            if root.library
            for name in root.library.needs
            if (found := files.search(self.hands_down(Found(root, "path", root.path), ()), name, root, "RPATH"))
        }

    def hands_down(self, dependent: Found, inherited: tuple[str, ...]) -> tuple[str, ...]:
        """A RUNPATH serves only its own library, and turns its RPATH off. musl treats the two alike."""
        library = dependent.entry.library
        assert library
        folders = library.runpath or library.rpath if self._system.musl or not library.runpath else ()
        return tuple(dict.fromkeys((*_from_origin(folders, dependent.opened_as), *inherited)))

    def find(self, name: str, dependent: Found, rpath: tuple[str, ...]) -> Found | None:
        files, system, entry = self._files, self._system, dependent.entry
        assert entry.library
        if "/" in name:
            folder, leaf = posixpath.split(name)
            found = files.search(_from_origin([folder], dependent.opened_as), leaf, entry, "path")
            return found or files.anywhere(name, entry)
        runpath = () if system.musl else _from_origin(entry.library.runpath, dependent.opened_as)
        if (system.musl or not entry.library.runpath) and (found := files.search(rpath, name, entry, "RPATH")):
            return found
        own = files.search(runpath, name, entry, "RUNPATH")
        promised = system.promises(name)
        if not own and not promised and name in self._by_rpath:
            return self._by_rpath[name]
        if found := files.search(system.search.library_path, name, entry, "LD_LIBRARY_PATH") or own:
            return found
        on_host = files.search(system.search.system, name, entry, "system")
        if entry.binary.kind == "system" or (promised and (on_host or system.provides(name))):
            return on_host
        anywhere = files.anywhere(name, entry)
        # A library with no path to another package's file counts on that package being imported first.
        has_path = any(folder.startswith("$") for folder in (*entry.library.rpath, *entry.library.runpath))
        return on_host or anywhere if has_path else anywhere or on_host


class MacosSearch(SearchRules):
    """As dyld(1) describes it, under "Dynamic Library Loading"."""

    def hands_down(self, dependent: Found, inherited: tuple[str, ...]) -> tuple[str, ...]:
        assert dependent.entry.library
        return tuple(
            dict.fromkeys((*_from_loader_path(dependent.entry.library.rpath, dependent.entry.path), *inherited))
        )

    def find(self, name: str, dependent: Found, rpath: tuple[str, ...]) -> Found | None:
        """A need is a path. Only one that is searched for can be met by a file of that name in another folder."""
        files, entry = self._files, dependent.entry
        folder, leaf = posixpath.split(name)
        if name.startswith("@rpath/"):
            found = files.search(rpath, name.removeprefix("@rpath/"), entry, "RPATH")
        else:
            found = files.search(_from_loader_path([folder], entry.path), leaf, entry, "path")
        if found or self._system.promises(name):
            return found
        is_fixed = name.startswith(("/", "@loader_path"))
        return files.anywhere(name, entry) or (None if is_fixed else files.anywhere(leaf, entry))


class WindowsSearch(SearchRules):
    """A DLL has no search path. Python searches its folder, and those that packages add with `add_dll_directory`."""

    def hands_down(self, dependent: Found, inherited: tuple[str, ...]) -> tuple[str, ...]:
        """The folder of the DLL that was opened is searched for all that it loads."""
        return inherited or (posixpath.dirname(dependent.entry.path),)

    def find(self, name: str, dependent: Found, folders: tuple[str, ...]) -> Found | None:
        if self._system.promises(name):
            return None
        for entry in self._files.named(name):
            if not entry.foreign and posixpath.dirname(entry.path) in folders:
                return Found(entry, "path", entry.path)
        return self._files.anywhere(name, dependent.entry)


def _from_origin(folders: Iterable[str], path: str) -> tuple[str, ...]:
    """Return the search path of the library at `path`, less the entries that depend on the working folder."""
    origin = posixpath.dirname(path) or "."
    known = (folder for folder in folders if folder.startswith(("$", "/")))
    return tuple(folder.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for folder in known)


def _from_loader_path(folders: Iterable[str], path: str) -> tuple[str, ...]:
    origin = posixpath.dirname(path) or "."
    known = (folder for folder in folders if folder.startswith(("@loader_path", "/")))
    return tuple(folder.replace("@loader_path", origin) for folder in known)


SEARCH_RULES: dict[str, type[SearchRules]] = {"linux": LinuxSearch, "macos": MacosSearch, "windows": WindowsSearch}
