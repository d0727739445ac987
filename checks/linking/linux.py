"""Where the dynamic loader of Linux looks for a needed library (ld.so(8))."""

import posixpath
from collections.abc import Iterable, Sequence

from checks.linking.files import FileIndex, Found, LibraryFile
from checks.linking.system import System


class LinuxSearch:
    def __init__(self, files: FileIndex, system: System, roots: Sequence[LibraryFile]) -> None:
        self._files, self._system = files, system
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
        return tuple(dict.fromkeys((*expand(folders, dependent.opened_as), *inherited)))

    def find(self, name: str, dependent: Found, rpath: tuple[str, ...]) -> Found | None:
        files, system, entry = self._files, self._system, dependent.entry
        assert entry.library
        if "/" in name:
            folder, leaf = posixpath.split(name)
            found = files.search(expand([folder], dependent.opened_as), leaf, entry, "path")
            return found or files.anywhere(name, entry)
        runpath = () if system.musl else expand(entry.library.runpath, dependent.opened_as)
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


def expand(folders: Iterable[str], path: str) -> tuple[str, ...]:
    """Return the search path of the library at `path`, less the entries that depend on the working folder."""
    origin = posixpath.dirname(path) or "."
    return tuple(
        folder.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
        for folder in folders
        if folder.startswith(("$", "/"))
    )
