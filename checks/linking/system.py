"""The system that an install is judged for, and what its host provides, so that no package has to."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache
from typing import NamedTuple

from checks.model.binary import Binary, Library
from checks.model.cell import Platform
from checks.model.tables import read_table

FORMATS = {"linux": "elf", "windows": "pe", "macos": "macho"}
_HOST = read_table("checks.linking", "host.toml")
OPENMP = tuple(_HOST["openmp"])

POLICIES = read_table("checks.linking", "manylinux.json")
MANYLINUX_LIBRARIES = frozenset(POLICIES["manylinux"].split())
_MANYLINUX = {*MANYLINUX_LIBRARIES, *_HOST["beside_manylinux"]}
_BY_POLICY = {"glibc": _MANYLINUX, "musl": POLICIES["musllinux"].split()}
_BUILT_IN = {kind: re.compile(pattern) for kind, pattern in _HOST["built_in"].items()}
_PYTHON = re.compile(
    r"libpython(\d)\.(\d+)(t?)[dm]*\.(?:so[\d.]*|dylib)$|(?:^|/)python(\d)(\d+)(t?)\.dll$"
    r"|Python(?:3|T)?\.framework/Versions/(\d)\.(\d+)/Python3?(T?)$",
    re.IGNORECASE,
)

_SYMBOLS_OF = {**_HOST["symbols"], **_HOST["drivers"]}
_EVERYWHERE = re.compile("|".join(_HOST["everywhere"]))


class Search(NamedTuple):
    """The folders that a real machine adds."""

    library_path: tuple[str, ...] = ()
    system: tuple[str, ...] = ()
    interpreter: tuple[str, ...] = ()  # its RPATH, which every library inherits


@dataclass(frozen=True)
class System:
    platform: Platform
    python: str | None = None  # "3.12" or "3.13t"; None if any may be meant
    musl: bool = False
    host_provides: tuple[str, ...] = OPENMP  # globs over libraries that users install themselves
    search: Search = Search()  # noqa: RUF009  (a tuple)

    @property
    def kind(self) -> str:
        return self.platform.system if self.platform.system != "linux" else "musl" if self.musl else "glibc"

    def runs(self, library: Library) -> bool:
        return (library.format, library.machine) == (FORMATS[self.platform.system], self.platform.machine)

    def fold(self, name: str) -> str:
        """Return a library's name as the loader compares it."""
        return name.lower() if self.platform.system == "windows" else name

    def is_built_in(self, name: str) -> bool:
        """Whether every Python process has this library, or none of a package can stand in for it."""
        if python := python_of(name):
            return self.python in (None, python)
        return name == "libpython3.so" or bool(_BUILT_IN[self.kind].fullmatch(name))

    def promises(self, name: str) -> bool:
        """Whether any host is taken to have this library, by a standard, with a GPU's driver, or by `host_provides`."""
        leaf = posixpath.basename(name)
        if self.is_built_in(name) or is_driver(leaf) or self.user_provides(leaf):
            return True
        pattern = _HOST["promised"].get(self.kind)
        return bool(re.fullmatch(pattern, name)) if pattern else name in _BY_POLICY[self.kind]

    def user_provides(self, name: str) -> bool:
        return any(fnmatch(self.fold(name), self.fold(glob)) for glob in self.host_provides)

    def provides(self, name: str) -> bool:
        """Whether a library that was not found counts as the host's. A real host was searched, and has no more.

        A driver counts even there, since a machine with no GPU may well hold packages that could use one.
        """
        return self.is_built_in(name) or is_driver(name) if self.search.system else self.promises(name)


class Damage(NamedTuple):
    """How a package's code on disk differs from its record. Paths are from site-packages, where they lie in it."""

    modules: tuple[str, ...]  # that its users import, by its record
    gone: tuple[str, ...]
    replaced: Mapping[str, str]  # path -> the package whose file is there now


@dataclass(frozen=True)
class Environment:
    """What is known of an installed environment beyond its packages: the machine, and the state of the files."""

    platform: str
    search: Search
    glibc: tuple[int, ...] | None
    host_runtimes: frozenset[str] = frozenset()  # the sonames of CUDA's runtime that `dlopen` would find outside it
    damage: Mapping[str, Damage] = field(default_factory=dict)  # by package


def is_musl(binaries: Iterable[Binary]) -> bool:
    """Whether some of the packages are only for musl."""
    tags = (" ".join(binary.tags) or binary.file for binary in binaries)
    return any("musllinux" in text and "manylinux" not in text for text in tags)


def is_glibc(name: str) -> bool:
    return bool(_BUILT_IN["glibc"].fullmatch(name))


def is_musl_itself(name: str) -> bool:
    return name.startswith(("libc.musl-", "ld-musl-")) or name == "libc.so"


def python_of(name: str) -> str | None:
    """Return the Python that a library is: `3.9` for `libpython3.9.so.1.0` and `python39.dll`."""
    match = _PYTHON.search(name)
    return "{}.{}{}".format(*(part for part in match.groups() if part is not None)).lower() if match else None


def python_of_extension(name: str) -> str | None:
    """Return the one Python that imports a file: `3.13t` for `_fast.cpython-313t-darwin.so`."""
    match = re.search(r"\.(?:cpython-|cp)(\d)(\d+)(t?)[dm]*-[\w-]+\.(?:so|pyd)$", name)
    return f"{match[1]}.{match[2]}{match[3]}" if match else None


@cache
def is_driver(name: str) -> bool:
    return _named(_HOST["drivers"], name) or name.lower() in _HOST["driver_dlls"]


def has_known_symbols(name: str) -> bool:
    """Whether `host_defines` knows what this library of a Linux host defines."""
    known = name in _MANYLINUX or _BUILT_IN["musl"].fullmatch(name) or name.startswith(("ld-", "libpython"))
    return bool(known) or _named(_SYMBOLS_OF, name)


def host_defines(symbol: str, needed: Iterable[str], *, musl: bool = False) -> bool:
    """Whether an import without a version can come from the host, given the host libraries that are loaded.

    The C and C++ libraries count everywhere, since libraries often use them without naming their source.
    """
    if symbol in _c_symbols(musl) or _EVERYWHERE.match(symbol):
        return True
    sources = [names for names, symbols in _SYMBOLS_OF.items() if re.match(symbols, symbol)]
    return bool(sources) and any(_named(sources, soname) for soname in needed)


@cache
def _c_symbols(musl: bool) -> frozenset[str]:
    table = read_table("checks.linking", "libc_symbols.json")
    return frozenset(table["glibc"].split()).union(table["only_musl"].split() if musl else ())


def _named(patterns: Iterable[str], soname: str) -> bool:
    return bool(re.fullmatch(rf"(?:{'|'.join(patterns)})\.so(\.\d+)*", soname))
