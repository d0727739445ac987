"""Which file of an install a module's name leads to, in the order in which Python looks."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal, NamedTuple

from checks.imports.roots import MODULE_FILE
from checks.model.binary import required_name
from checks.model.cell import parse_platform
from checks.model.groups import grouped
from checks.model.imports import ImportQuery
from checks.model.members import MemberList

_IMPORTABLE = (".py", ".so", ".pyd", ".pyc")
_ARCHIVES = (".zip", ".egg", ".whl")
_NOT_IMPORTED = frozenset({"__main__", "conftest", "test", "tests"})
_METADATA = re.compile(r"(.+?)(?:-(\d[^-]*).*)?\.(?:dist|egg)-info$")
_LIBRARY = re.compile(r"\.(?:so[.\d]*|pyd|dll|dylib)$")
_EXTENSION = re.compile(r"(.*?\w)(\.[\w-]+)?\.(so|pyd)")


class ModuleFile(NamedTuple):
    package: str
    path: str  # from site-packages


class UnreadableMember(Exception):
    """The message ends a sentence that starts with the member."""


class FoundModule(NamedTuple):
    kind: Literal["python", "extension", "bytecode", "namespace", "other-python"]
    source: ModuleFile | None
    folder: str | None  # where its submodules are


class ModuleFinder:
    def __init__(self, query: ImportQuery, lists: Mapping[str, MemberList], versions: Mapping[str, str]) -> None:
        self._lists, self.versions = lists, versions
        self._owners: dict[str, str] = {}  # by path
        self._extensions: dict[str, list[str]] = {}  # by the path less its suffix
        self.platform, self._python = parse_platform(query.platform), query.python
        self.search_path = [""]
        # Where two packages write one path, the project's file counts, and else a tracked package's.
        for name in sorted(lists, key=lambda name: (name == query.project, name in query.tracked)):
            self._owners.update(dict.fromkeys(lists[name].in_site() if lists[name].site else lists[name].files, name))
        for path in self._owners:
            if path.endswith((".so", ".pyd")) and (match := _EXTENSION.fullmatch(path)):
                self._extensions.setdefault(match[1], []).append(path)
        for paths in self._extensions.values():  # Python tries its own tag first, then abi3, then none
            paths.sort(key=lambda path: (".cp" not in path, ".abi3" not in path, path))

    def path_files(self) -> list[ModuleFile]:
        """Return the `.pth` files, which Python reads as it starts."""
        return [self._source(path) for path in sorted(p for p in self._owners if p.endswith(".pth") and "/" not in p)]

    def find(self, name: str, folders: Iterable[str]) -> FoundModule | None:
        """Look for the last part of a module's name in `folders`, each of which is empty or ends in a slash."""
        stems = [folder + name for folder in folders]
        for stem in stems:
            for base, folder in ((f"{stem}/__init__", f"{stem}/"), (stem, None)):
                for path in self._extensions.get(base, ()):
                    if self._accepts(path.removeprefix(base)):
                        return FoundModule("extension", self._source(path), folder)
                if f"{base}.py" in self._owners:
                    return FoundModule("python", self._source(f"{base}.py"), folder)
                if f"{base}.pyc" in self._owners:
                    return FoundModule("bytecode", self._source(f"{base}.pyc"), folder)
        for stem in stems:
            if stem in self.folders:
                return FoundModule("namespace", None, f"{stem}/")
        foreign = [path for stem in stems for path in self._extensions.get(stem, ())]
        return FoundModule("other-python", self._source(foreign[0]), None) if foreign else None

    def modules_like(self, pattern: str) -> list[str]:
        """List the modules that a glob over dotted names matches, but for tests and scripts."""
        start = re.split(r"[*?[]", pattern)[0].replace(".", "/")
        paths = (path for path in self._owners if path.startswith(start))
        names = {match[1].replace("/", ".") for match in map(MODULE_FILE.fullmatch, paths) if match}
        importable = (name for name in names if _NOT_IMPORTED.isdisjoint(name.split(".")))
        return sorted(name for name in importable if fnmatchcase(name, pattern))

    def stub_of(self, stem: str) -> ModuleFile | None:
        stubs = (path for path in (f"{stem}.pyi", f"{stem}/__init__.pyi") if path in self._owners)
        return next(map(self._source, stubs), None)

    def has_files_in(self, package: str, folder: str) -> bool:
        return any(path.startswith(folder) for path in self._lists[package].in_site())

    def libraries_of(self, package: str) -> list[ModuleFile]:
        return [ModuleFile(package, path) for path in self._lists[package].in_site() if _LIBRARY.search(path)]

    def has_subpackages(self, folder: str) -> bool:
        return any(inner.startswith(folder) and self.is_package(inner) for inner in self.folders)

    def other_places(self, module: str) -> list[str]:
        """Return the folders that would provide a module, were they on the search path."""
        ending = "/" + module.replace(".", "/")
        stems = self._stems.get(module.rpartition(".")[2], ())
        return sorted(stem.removesuffix(ending) for stem in stems if stem.endswith(ending))

    def is_package(self, folder: str) -> bool:
        return f"{folder}/__init__.py" in self._owners

    def _source(self, path: str) -> ModuleFile:
        return ModuleFile(self._owners[path], path)

    @cached_property
    def with_archives(self) -> set[str]:
        """The top-level folders that hold archives which Python can import from."""
        return {path.partition("/")[0] for path in self._owners if path.endswith(_ARCHIVES)}

    @cached_property
    def distributions(self) -> dict[str, str]:
        """The version that each distribution's metadata folder is named for, which may be empty."""
        matches = filter(None, map(_METADATA.match, {path.partition("/")[0] for path in self._owners}))
        return {required_name(match[1]): match[2] or "" for match in matches}

    @cached_property
    def folders(self) -> set[str]:
        folders: set[str] = set()
        for folder in {path.rpartition("/")[0] for path in self._owners}:
            while folder and folder not in folders:
                folders.add(folder)
                folder = folder.rpartition("/")[0]
        return folders

    @cached_property
    def _stems(self) -> dict[str, list[str]]:
        """Modules and folders by their last name."""
        paths = (*(path for path in self._owners if path.endswith(_IMPORTABLE)), *self.folders)
        parts = (path.rpartition("/") for path in paths)
        return grouped((name := file.partition(".")[0], folder + slash + name) for folder, slash, file in parts)

    def _accepts(self, suffix: str) -> bool:
        """Tell whether the cell's Python loads an extension whose name ends so, as `EXTENSION_SUFFIXES` would."""
        tag = self._python.replace(".", "")
        if self.platform.system == "windows":
            processor = self.platform.processor.replace("x86_64", "amd64")
            return suffix in (".pyd", f".cp{tag}-win_{processor}.pyd", f".cp{tag}-win32.pyd")
        system = "darwin" if self.platform.system == "macos" else f"{self.platform.processor}-linux-(gnu|musl)"
        return bool(re.fullmatch(rf"(\.cpython-{tag}[dm]*(-{system})?|\.abi3t?(-{system})?)?\.so", suffix))
