"""Which file the dynamic loader would take for each needed name."""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from checks.cuda.libraries import is_plug_in
from checks.linking.host import host_provides, is_libc
from checks.model.binary import Binary, Library
from checks.model.platform import parse_platform

MAX_LINKS = 40  # as in Linux

FoundVia = Literal["RPATH", "LD_LIBRARY_PATH", "RUNPATH", "system", "preloaded"]


@dataclass(frozen=True, eq=False)
class LibraryFile:
    """One file of one package. `library` is None if it is unread, damaged or no library."""

    binary: Binary
    path: str
    library: Library | None

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


class Found(NamedTuple):
    entry: LibraryFile
    way: FoundVia


class Search(NamedTuple):
    """The folders that a real machine adds."""

    library_path: tuple[str, ...] = ()
    system: tuple[str, ...] = ()
    interpreter: tuple[str, ...] = ()  # its RPATH, which every library inherits


class Loader:
    """Follows the needs of the subjects' libraries through an install.

    Python packages preload each other's libraries, so a name that no search path reaches is still found if any
    package has a file of that name or soname.
    """

    def __init__(self, subjects: Sequence[Binary], others: Sequence[Binary], search: Search | None = None) -> None:
        self.subjects, self.binaries = subjects, [*subjects, *others]
        self._search = search or Search()
        self._at: dict[str, list[LibraryFile]] = defaultdict(list)
        self._links = {path: target for binary in self.binaries for path, target in binary.links.items()}
        self._named: dict[str, list[str]] = defaultdict(list)
        self._unread_by_stem: dict[str, list[LibraryFile]] = defaultdict(list)
        self.entries = [entry for binary in self.binaries for entry in self._index(binary)]

        self.roots = [entry for binary in subjects for entry in _roots(e for e in self.entries if e.binary is binary)]
        self._by_rpath = {
            name: entry
            for root in reversed(self.roots)
            if root.library
            for name in root.library.needs
            if (entry := self._in(_rpath(root), name, root))
        }
        # For each library that would be loaded, what it gets for each name; None if that is not in the install.
        self.loaded: dict[LibraryFile, dict[str, Found | None]] = {}
        # Files that must be read before the picture is complete.
        self.unread: list[LibraryFile] = []
        self._load()

    def roots_on(self, platform: str) -> list[LibraryFile]:
        """Those of the platform's format. Where a package has them for several processors, the platform's only."""
        system, processor = parse_platform(platform).system, parse_platform(platform).machine
        wanted = {"linux": "elf", "windows": "pe"}.get(system)
        roots = [(root, root.library.machine) for root in self.roots if root.library and root.library.format == wanted]
        native = {root.binary for root, machine in roots if machine == processor}
        return [root for root, machine in roots if machine == processor or root.binary not in native]

    def loaded_on(self, platform: str) -> list[LibraryFile]:
        return self.closure(*self.roots_on(platform))

    def closure(self, *entries: LibraryFile) -> list[LibraryFile]:
        """Libraries and all that they load, nearest first."""
        order, seen = list(entries), set(entries)
        for each in order:
            for found in self.loaded.get(each, {}).values():
                if found and found.entry not in seen:
                    seen.add(found.entry)
                    order.append(found.entry)
        return order

    def _index(self, binary: Binary) -> Iterator[LibraryFile]:
        libraries = {library.path: library for library in binary.libraries}
        for path in binary.paths:
            library = libraries.get(path)
            if binary.kind != "system" and not is_stand_in(path):
                for name in {posixpath.basename(path), library and library.soname}:
                    if name:
                        self._named[_key(name)].append(path)
            if path not in binary.links:
                entry = LibraryFile(binary, path, library)
                self._at[path].append(entry)
                if path in binary.unread and binary.kind != "system":
                    self._unread_by_stem[stem(entry.name)].append(entry)
                yield entry

    def _load(self) -> None:
        # Libraries that nothing else needs go first, since each hands its RPATH down to what it loads.
        needed = {name for root in self.roots if root.library for name in root.library.needs}
        for root in sorted(self.roots, key=lambda root: root.name in needed):
            queue: deque[tuple[LibraryFile, tuple[str, ...]]] = deque([(root, self._search.interpreter)])
            while queue:
                entry, inherited = queue.popleft()
                if entry in self.loaded:
                    continue
                self.loaded[entry] = {}
                if entry.path in entry.binary.unread:
                    self.unread.append(entry)
                rpath = tuple(dict.fromkeys((*_rpath(entry), *inherited)))
                for name in entry.library.needs if entry.library else ():
                    found = self.loaded[entry][name] = self._find(name, entry, rpath)
                    if found:
                        queue.append((found.entry, rpath))
                    elif not host_provides(name):
                        self.unread += self._unread_by_stem.pop(stem(name), ())  # its soname may be this name

    def _find(self, name: str, dependent: LibraryFile, rpath: tuple[str, ...]) -> Found | None:
        assert dependent.library
        if is_libc(name):
            return None
        runpath = expand(dependent.library.runpath, dependent.path)
        if not dependent.library.runpath and (entry := self._in(rpath, name, dependent)):
            return Found(entry, "RPATH")
        own = self._in(runpath, name, dependent)
        if not own and not host_provides(name) and (entry := self._by_rpath.get(name)):
            return Found(entry, "preloaded")
        if entry := self._in(self._search.library_path, name, dependent):
            return Found(entry, "LD_LIBRARY_PATH")
        if own:
            return Found(own, "RUNPATH")
        if host_provides(name):
            return None
        anywhere = self._best(self._named.get(_key(posixpath.basename(name)), ()), dependent)
        # A library with no path to another package's file counts on that package being imported first.
        expects_preload = anywhere and not any(
            folder.startswith("$") for folder in (*dependent.library.rpath, *dependent.library.runpath)
        )
        if not (expects_preload and dependent.binary.kind != "system") and (
            entry := self._in(self._search.system, name, dependent)
        ):
            return Found(entry, "system")
        return Found(anywhere, "preloaded") if anywhere else None

    def _in(self, folders: Iterable[str], name: str, dependent: LibraryFile) -> LibraryFile | None:
        found = (self._best([posixpath.normpath(posixpath.join(folder, name))], dependent) for folder in folders)
        return next(filter(None, found), None)

    def _best(self, paths: Iterable[str], dependent: LibraryFile) -> LibraryFile | None:
        """Of several files, that of the package itself, else of a package that it asks for, else not a bundled one."""
        return min(
            (entry for path in paths for entry in self._at.get(self._follow(path), ())),
            key=lambda entry: (
                bool(entry.library and dependent.library and entry.library.machine != dependent.library.machine),
                entry.binary is not dependent.binary,
                not dependent.binary.declares(entry.binary.package),
                is_bundled(entry.path),
            ),
            default=None,
        )

    def _follow(self, path: str) -> str:
        for _ in range(MAX_LINKS):
            if path not in self._links:
                break
            path = self._links[path]
        return path


def is_bundled(path: str) -> bool:
    """Whether auditwheel or delvewheel copied the library in from elsewhere."""
    return ".libs/" in path


def is_stand_in(path: str) -> bool:
    """Toolkits ship empty libraries to link against, and compilers a whole system. Neither is ever loaded."""
    return bool(re.search(r"(^|/)(stubs|sysroot)/", path))


def stem(name: str) -> str:
    """`gomp` for `libgomp-a34b3233.so.1`."""
    return re.sub(r"^lib|(-[0-9a-f]{8})?\.(so|dll|pyd)\b.*", "", name.lower())


def _key(name: str) -> str:
    return name.lower() if name.lower().endswith((".dll", ".pyd")) else name


def _rpath(entry: LibraryFile) -> tuple[str, ...]:
    return expand(entry.library.rpath, entry.path) if entry.library and not entry.library.runpath else ()


def expand(folders: Iterable[str], path: str) -> tuple[str, ...]:
    """The search path of the library at `path`, less the entries that depend on the working folder."""
    origin = posixpath.dirname(path) or "."
    return tuple(
        folder.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
        for folder in folders
        if folder.startswith(("$", "/"))
    )


def _roots(entries: Iterable[LibraryFile]) -> list[LibraryFile]:
    """The libraries of a package that must load, which leaves out those that it only tries.

    Libraries that differ in a number and in their needs, as `codec4.so` and `codec5.so`, are alternatives.
    """
    libraries = [
        entry for entry in entries if entry.library and not (is_plug_in(entry.name) or is_stand_in(entry.path))
    ]
    needs: dict[str, set[frozenset[str]]] = defaultdict(set)
    for entry in libraries:
        assert entry.library
        needs[_family(entry.path)].add(frozenset(entry.library.needs))
    return [entry for entry in libraries if not _are_alternatives(needs[_family(entry.path)])]


def _family(path: str) -> str:
    folder, name = posixpath.split(path)
    first, _, rest = name.partition(".")
    return f"{folder}/{re.sub(r'[0-9]+$', '#', first)}.{rest}"


def _are_alternatives(needs: set[frozenset[str]]) -> bool:
    """Whether they need one library in different versions."""
    names = {name for each in needs for name in each}
    return len(needs) > 1 and len({re.sub(r"[\d.]+", "", name) for name in names}) < len(names)
