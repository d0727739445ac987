"""Which file the dynamic loader would take for each needed name."""

from collections import defaultdict, deque
from collections.abc import Collection, Sequence

from checks.linking.files import FileIndex, Found, LibraryFile, is_stand_in, stem
from checks.linking.gpu_targets import holds_own_gpu_code
from checks.linking.search import SEARCH_RULES
from checks.linking.system import FORMATS, System, is_musl
from checks.model.binary import Binary
from checks.model.cell import PLATFORMS, parse_platform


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
            and system.can_import(entry.name)
            and not is_stand_in(entry.path)
        ]
        # For each library that would be loaded, what it gets for each name; None if no file has it.
        self.loaded: dict[LibraryFile, dict[str, Found | None]] = {}
        self._rules = SEARCH_RULES[system.platform.system](self.files, system, self.roots)

        in_process: dict[str, Found] = {}
        for entry in self.imported:
            self._load(entry, in_process)
        # Libraries that nothing else needs go first, since each hands its search path down to what it loads.
        needed = {stem(name) for root in self.roots if root.library for name in root.library.needs}
        for root in sorted(self.roots, key=lambda root: stem(root.name) in needed):
            if root not in self.loaded:
                self._load(root, dict(in_process))  # on a copy, since no process need load any two of them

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

    @property
    def unread(self) -> list[LibraryFile]:
        """The files that must be read before the picture is complete. A file's soname may be a name that is absent."""
        by_stem: dict[str, list[LibraryFile]] = defaultdict(list)
        for entry in self.files.entries:
            if entry.is_unread and entry.binary.kind != "system":
                by_stem[stem(entry.name)].append(entry)
        maybe = [other for entry in self.loaded for name in self.absent(entry) for other in by_stem[stem(name)]]
        return list(dict.fromkeys([*(entry for entry in self.loaded if entry.is_unread), *maybe]))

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
            folders = self._rules.hands_down(dependent, inherited)
            for name in (*library.needs, *library.weak_needs):
                if name not in needs:
                    found = self._find(name, dependent, folders, in_process)
                    if found or name in library.needs:
                        needs[name] = found
                if found := needs.get(name):
                    self._register(found, in_process, name)
                    if found.entry not in seen:
                        seen.add(found.entry)
                        queue.append((found, folders))

    def _find(self, name: str, user: Found, folders: tuple[str, ...], in_process: dict[str, Found]) -> Found | None:
        if self.system.is_built_in(name):
            return None
        earlier = in_process.get(self.system.fold(name))
        return earlier if earlier and earlier.way != "preloaded" else self._rules.find(name, user, folders) or earlier

    def _register(self, found: Found, in_process: dict[str, Found], needed_as: str | None = None) -> None:
        """A name that starts from its library's folder means another file for each library, so it is left out."""
        library = found.entry.library
        for name in (needed_as, library and library.soname):
            if name and not name.startswith(("@loader_path", "$")):
                in_process.setdefault(self.system.fold(name), found)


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
