"""Which file the dynamic loader would take for each needed name, as ld.so(8) and dyld(1) describe it."""

import posixpath
from collections import deque
from collections.abc import Collection, Iterable, Sequence

from checks.linking.files import FileIndex, Found, LibraryFile, is_stand_in, stem
from checks.linking.gpu_targets import holds_own_gpu_code
from checks.linking.system import FORMATS, System, is_musl, python_of_extension
from checks.model.binary import Binary
from checks.model.cell import PLATFORMS, parse_platform

Folders = tuple[str, ...]


class Loader:
    """Loads on paper the libraries at the paths in `imported`, in that order, and then every library of the subjects.

    Of the packages in `kernels_of`, the libraries that hold GPU code are loaded too. Python packages preload each
    other's libraries, so a name that no search path reaches is still found if any package has a file of that name or
    soname.
    """

    def __init__(
        self,
        subjects: Sequence[Binary],
        others: Sequence[Binary],
        system: System,
        imported: Sequence[str] = (),
        kernels_of: Collection[Binary] = (),
    ) -> None:
        self.subjects, self.binaries, self.system = subjects, [*subjects, *others], system
        self.files = FileIndex(self.binaries, system)
        self.imported = list(dict.fromkeys(filter(None, map(self.files.at, imported))))
        self.roots = [
            entry
            for entry in self.files.entries
            if entry.library
            and (entry.binary in subjects or (entry.binary in kernels_of and holds_own_gpu_code(entry)))
            and (not system.python or python_of_extension(entry.name) in (None, system.python))
            and not is_stand_in(entry.path)
        ]
        # For each library that would be loaded, what it gets for each name; None if no file has it.
        self.loaded: dict[LibraryFile, dict[str, Found | None]] = {}
        # A package often loads one library first, only for what its RPATH brings in.
        self._by_rpath = {
            name: found._replace(way="preloaded")
            for root in reversed(self.roots if system.search.library_path else ())
            if root.library
            for name in root.library.needs
            if (found := self.files.search(self._folders(Found(root, "path", root.path), ()), name, root, "RPATH"))
        }

        in_process: dict[str, Found] = {}
        for entry in self.imported:
            self._load(entry, in_process)
        # Libraries that nothing else needs go first, since each hands its search path down to what it loads.
        needed = {stem(name) for root in self.roots if root.library for name in root.library.needs}
        for root in sorted(self.roots, key=lambda root: stem(root.name) in needed):
            if root not in self.loaded:
                self._load(root, dict(in_process))  # on a copy, since no process need load any two of them
        # Those that are judged: read, for this platform, and not the host's.
        self.libraries = {e: e.library for e in self.loaded if e.library and e.binary.kind != "system"}

    def closure(self, *entries: LibraryFile, surely: bool = False) -> list[LibraryFile]:
        """List libraries and all that they load, nearest first. `surely` leaves out what is found by name alone."""
        order, seen = list(entries), set(entries)
        for entry in order:
            for found in self.loaded.get(entry, {}).values():
                if found and found.entry not in seen and not (surely and found.way == "preloaded"):
                    seen.add(found.entry)
                    order.append(found.entry)
        return order

    def absent(self, entry: LibraryFile) -> list[str]:
        """List the needs of a library that neither the install nor the host is known to meet."""
        return [name for name, found in self.loaded[entry].items() if not found and not self.system.provides(name)]

    def lacks(self, root: LibraryFile) -> set[str]:
        """Return what is absent for a library, or for any that it loads."""
        return {name for entry in self.closure(root) for name in self.absent(entry)}

    @property
    def unread(self) -> list[LibraryFile]:
        """The files that must be read before the picture is complete. A file's soname may be a name that is absent."""
        absent = {stem(name) for entry in self.loaded for name in self.absent(entry)}
        maybe = [entry for entry in self.files.entries if entry.binary.kind != "system" and stem(entry.name) in absent]
        return [entry for entry in dict.fromkeys([*self.loaded, *maybe]) if entry.path in entry.binary.unread]

    def _load(self, start: LibraryFile, in_process: dict[str, Found]) -> None:
        """Load a library and its needs, breadth first. `in_process` has what is loaded, by each of its names."""
        queue = deque([(Found(start, "loaded", start.path), self.system.search.interpreter)])
        seen = {start}
        self._register(queue[0][0], in_process)
        while queue:
            dependent, inherited = queue.popleft()
            entry, library = dependent.entry, dependent.entry.library
            needs = self.loaded.setdefault(entry, {})
            if not library:
                continue
            folders = self._folders(dependent, inherited)
            for name in (*library.needs, *library.weak_needs):
                if name not in needs:
                    found = self._find(name, dependent, folders, in_process.get(self.system.fold(name)))
                    if found or name in library.needs:
                        needs[name] = found
                if found := needs.get(name):
                    self._register(found, in_process, name)
                    if found.entry not in seen:
                        seen.add(found.entry)
                        queue.append((found, folders))

    def _register(self, found: Found, in_process: dict[str, Found], needed_as: str | None = None) -> None:
        """A name that starts from its library's folder means another file for each library, so it is left out."""
        library = found.entry.library
        for name in (needed_as, library and library.soname):
            if name and not name.startswith(("@loader_path", "$")):
                in_process.setdefault(self.system.fold(name), found)

    def _folders(self, user: Found, inherited: Folders) -> Folders:
        """Return the folders that serve a library and all that it loads, given those of the library that loads it.

        A RUNPATH serves only its own library, and turns its RPATH off; musl treats the two alike. A DLL has no search
        path, and the folder of the one that was opened serves all.
        """
        library = user.entry.library
        assert library
        if library.format == "pe":
            return inherited or (posixpath.dirname(user.entry.path),)
        own = library.runpath or library.rpath if self.system.musl or not library.runpath else ()
        return tuple(dict.fromkeys((*self._filled_in(own, user), *inherited)))

    def _filled_in(self, folders: Iterable[str], user: Found) -> Folders:
        """Put a library's own folder in its search path, less the entries that depend on the working folder."""
        mark, path = ("@loader_path", user.entry.path) if self.system.kind == "macos" else ("$ORIGIN", user.opened_as)
        plain, origin = (folder.replace("${ORIGIN}", "$ORIGIN") for folder in folders), posixpath.dirname(path) or "."
        return tuple(folder.replace(mark, origin) for folder in plain if folder.startswith((mark, "/")))

    def _find(self, name: str, user: Found, folders: Folders, earlier: Found | None) -> Found | None:
        if self.system.is_built_in(name):
            return None
        search = {"macos": self._as_dyld, "windows": self._as_windows}.get(self.system.kind, self._as_ld_so)
        return earlier if earlier and earlier.way != "preloaded" else search(name, user, folders) or earlier

    def _as_ld_so(self, name: str, user: Found, rpath: Folders) -> Found | None:
        files, system, entry = self.files, self.system, user.entry
        assert entry.library
        if "/" in name:
            folder, leaf = posixpath.split(name)
            return files.search(self._filled_in([folder], user), leaf, entry, "path") or files.anywhere(name, entry)
        runpath = () if system.musl else self._filled_in(entry.library.runpath, user)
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

    def _as_dyld(self, name: str, user: Found, rpath: Folders) -> Found | None:
        """A need is a path. Only one that is searched for can be met by a file of that name in another folder."""
        files, entry = self.files, user.entry
        folder, leaf = posixpath.split(name)
        if name.startswith("@rpath/"):
            found = files.search(rpath, name.removeprefix("@rpath/"), entry, "RPATH")
        else:
            found = files.search(self._filled_in([folder], user), leaf, entry, "path")
        if found or self.system.promises(name):
            return found
        is_fixed = name.startswith(("/", "@loader_path"))
        return files.anywhere(name, entry) or (None if is_fixed else files.anywhere(leaf, entry))

    def _as_windows(self, name: str, user: Found, folders: Folders) -> Found | None:
        """Python also searches the folders that packages add with `add_dll_directory`."""
        if self.system.promises(name):
            return None
        for entry in self.files.named(name):
            if not entry.foreign and posixpath.dirname(entry.path) in folders:
                return Found(entry, "path", entry.path)
        return self.files.anywhere(name, user.entry)


def unread_files(
    subjects: Sequence[Binary], others: Sequence[Binary], imported: Sequence[str]
) -> list[tuple[Binary, str]]:
    """List the files to read next, each by package and path, for every platform that the libraries so far are for."""
    binaries = [*subjects, *others]
    kinds = {(part.format, part.machine) for binary in binaries for whole in binary.libraries for part in whole.slices}
    unread = [(binary, path) for binary in others for path in sorted(binary.unread.intersection(imported))]
    for platform in map(parse_platform, PLATFORMS):
        if (FORMATS[platform.system], platform.machine) in kinds:
            loader = Loader(subjects, others, System(platform, musl=is_musl(binaries)), imported)
            unread += ((entry.binary, entry.path) for entry in loader.unread)
    return list(dict.fromkeys(unread))
