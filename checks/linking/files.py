"""The library files of an install, by path and by name."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import Struct

from checks.linking.system import System
from checks.model.binary import Binary, Library, followed
from checks.model.wording import shared_start

_ENDING = re.compile(r"(-[0-9a-f]{8,})*(\.(cpython-[\w-]+|cp\d+t?-\w+|abi3))?(\.(so|dll|pyd)\b.*|(\.\d+)*\.dylib)$")

# All but "preloaded" are sure. That one stands for a file of the right name which no search reaches.
FoundVia = Literal["RPATH", "LD_LIBRARY_PATH", "RUNPATH", "system", "path", "loaded", "preloaded"]
_WAYS = {
    "RPATH": "found by RPATH, which comes before LD_LIBRARY_PATH",
    "LD_LIBRARY_PATH": "found through LD_LIBRARY_PATH",
    "RUNPATH": "found by RUNPATH",
    "system": "found among the system's libraries",
    "path": "found by its path",
    "loaded": "loaded already by then",
    "preloaded": "found only if it is loaded beforehand",
}


class LibraryFile(Struct, frozen=True, eq=False):
    """One file of one package. `library` is None if it is unread, damaged, no library, or for another platform."""

    binary: Binary
    path: str
    library: Library | None
    foreign: Library | None = None  # what it is, if it is for another system or processor

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


class Found(NamedTuple):
    entry: LibraryFile
    way: FoundVia
    opened_as: str = ""  # the path before links are followed, from which $ORIGIN is taken

    @property
    def origin(self) -> str:
        """Which package put it there, and how the loader comes to it."""
        binary = self.entry.binary
        owner = "no package of this environment" if binary.kind == "system" or not binary.version else str(binary)
        return f"installed by {owner}, {_WAYS[self.way]}"


class FileIndex:
    def __init__(self, binaries: Sequence[Binary], system: System) -> None:
        self._system = system
        self._at: dict[str, list[LibraryFile]] = defaultdict(list)
        self._paths_by_name: dict[str, list[str]] = defaultdict(list)
        self._links = {path: target for binary in binaries for path, target in binary.links.items()}
        self.tried: set[str] = set()  # the paths at which a library was looked for in vain
        self.entries = [entry for binary in binaries for entry in self._add(binary)]

    def at(self, path: str, dependent: LibraryFile | None = None) -> LibraryFile | None:
        """Return the file at a path, whatever platform it is for."""
        entry = _best(self._at.get(followed(self._links, path), ()), dependent)
        if not entry:
            self.tried.add(path)
        return entry

    def search(self, folders: Iterable[str], name: str, dependent: LibraryFile, way: FoundVia) -> Found | None:
        """Look in each folder. Like a real loader, pass over a file for another processor."""
        for folder in folders:
            path = posixpath.normpath(posixpath.join(folder, name))
            if (entry := self.at(path, dependent)) and not entry.foreign:
                return Found(entry, way, path)
        return None

    def named(self, name: str) -> list[LibraryFile]:
        """List the files of any package that have this name, soname or install name."""
        paths = self._paths_by_name.get(self._system.fold(name), ())
        return list(dict.fromkeys(entry for path in paths for entry in self._at.get(followed(self._links, path), ())))

    def anywhere(self, name: str, dependent: LibraryFile) -> Found | None:
        """Find a file by name alone, as one that Python code may have loaded beforehand."""
        entry = _best([entry for entry in self.named(name) if not entry.foreign], dependent)
        return Found(entry, "preloaded", entry.path) if entry else None

    def _add(self, binary: Binary) -> Iterator[LibraryFile]:
        libraries = {library.path: library for library in binary.libraries}
        for path in binary.paths:
            whole = libraries.get(path)
            native = next(filter(self._system.runs, whole.slices), None) if whole else None
            if binary.kind != "system" and not is_stand_in(path):
                for name in filter(None, {posixpath.basename(path), native.soname if native else None}):
                    self._paths_by_name[self._system.fold(name)].append(path)
            if path not in binary.links:
                entry = LibraryFile(binary, path, native, None if native else whole)
                self._at[path].append(entry)
                yield entry


def _best(entries: Sequence[LibraryFile], dependent: LibraryFile | None) -> LibraryFile | None:
    """Prefer the file of the package itself, else of a package that it asks for, else one that is not bundled."""
    if len(entries) < 2 or not dependent:
        return entries[0] if entries else None

    def distance(entry: LibraryFile) -> tuple[int, ...]:
        own, shared = dependent.binary, shared_start(entry.path, dependent.path)
        is_stranger = not own.declares(entry.binary.package)
        return bool(entry.foreign), entry.binary is not own, is_stranger, is_bundled(entry.path), -shared

    return min(entries, key=distance)


def is_bundled(path: str) -> bool:
    """Whether auditwheel, delvewheel or delocate copied the library in from elsewhere."""
    return ".libs/" in path or ".dylibs/" in path


def is_stand_in(path: str) -> bool:
    """Whether it is never loaded: toolkits ship empty libraries to link against, and compilers a whole system."""
    return bool(re.search(r"(^|/)(stubs|sysroot)/", path))


@lru_cache(maxsize=1 << 14)
def stem(name: str) -> str:
    """Return a library's name without folder, version and hash: `gomp` for `libgomp-a34b3233.so.1`."""
    name = posixpath.basename(name).lower().removeprefix("lib")
    return _ENDING.sub("", name[:300])
