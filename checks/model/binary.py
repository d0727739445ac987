"""Facts read from the shared libraries of one package."""

import re
import sys
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Literal, NamedTuple

_DIGEST = 8  # bytes; with a million names, one look-up in 10**13 finds a name that is not there
_BEYOND = (1 << 64) - 1  # ends a table of digests, so that a search always stops inside it
_EXTENSION = re.compile(r"\.(cpython-[\w-]+|abi3t?)\.so$|\.pyd$", re.IGNORECASE)
_PYTHON_API = re.compile(r"_?Py[A-Z_]")

BinaryFormat = Literal["elf", "pe", "macho"]


class Import(NamedTuple):
    """A symbol without which a library does not load. Weak imports are not kept."""

    name: str
    version: str | None = None
    library: str | None = None  # the needed name that must define it; in ELF, only versioned imports have one


@dataclass(frozen=True, slots=True)
class Exports:
    """The symbols that a library defines, as sorted digests: C++ names would take twenty times the room."""

    digests: bytes = b""

    @classmethod
    def of(cls, symbols: Iterable[tuple[bytes, bytes | None]]) -> "Exports":
        """Collect symbols, each given by its name and version."""
        digests: list[bytes] = []
        for raw, version in symbols:
            name = raw if raw.isascii() else raw.decode(errors="replace").encode()  # as an import's name is kept
            digests += (_digest(name + b"@" + version), _digest(name + b"@")) if version else (_digest(name),)
        return cls(b"".join(sorted(digests)))

    def defines(self, name: str, version: str | None = None) -> bool:
        return not undefined_among([Import(name, version)], [self])


def undefined_among(imports: Sequence[Import], libraries: Iterable[Exports]) -> list[Import]:
    """List the imports that none of the libraries defines. Versions must agree only if both sides have one."""
    pending = [(symbol, *_keys(symbol)) for symbol in imports]
    for exports in libraries:
        if not pending:
            break
        table = _table(exports)
        table.append(_BEYOND)
        pending = [
            (symbol, plain, versioned)
            for symbol, plain, versioned in pending
            if table[bisect_left(table, plain)] != plain and table[bisect_left(table, versioned)] != versioned
        ]
    return [symbol for symbol, _, _ in pending]


def definers(imports: Iterable[Import], libraries: Sequence[Exports]) -> dict[Import, list[int]]:
    """For each import, list the positions of the libraries that define it. Each library is passed over once."""
    found: dict[Import, list[int]] = {symbol: [] for symbol in imports}
    by_key: dict[int, list[Import]] = defaultdict(list)
    for symbol in found:
        for key in _keys(symbol):
            by_key[key].append(symbol)
    wanted = set(by_key)
    for position, exports in enumerate(libraries if found else ()):
        for key in wanted.intersection(_table(exports)):
            for symbol in by_key[key]:
                found[symbol].append(position)
    return found


def _table(exports: Exports) -> "array[int]":
    table = array("Q", exports.digests)
    if sys.byteorder == "little":
        table.byteswap()
    return table


def _keys(symbol: Import) -> tuple[int, int]:
    """Return the digests under which an export would meet an import: with no version, and with one."""
    name = symbol.name.encode()
    version = (symbol.version or "").encode()
    return int.from_bytes(_digest(name)), int.from_bytes(_digest(name + b"@" + version))


def _digest(key: bytes) -> bytes:
    return blake2b(key, digest_size=_DIGEST).digest()


@dataclass(frozen=True, slots=True)
class GpuCode:
    """A library's GPU code, which comes in containers of about one source file each."""

    size: int
    containers: int
    counts: Mapping[str, int]  # "sm_80", "compute_90", "gfx90a" -> the containers that hold it


@dataclass(frozen=True, slots=True)
class Library:
    """A shared library. Of one for a processor other than x86_64 and aarch64, only the first three fields are known."""

    path: str  # where it is installed
    format: BinaryFormat
    machine: str  # "x86_64", "aarch64", "i386"…
    soname: str | None = None  # in Mach-O, the install name
    needs: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    imports: tuple[Import, ...] = ()
    exports: Exports = Exports()
    versions_needed: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by soname
    versions_defined: tuple[str, ...] = ()
    executable_stack: bool = False
    gpu_code: GpuCode | None = None
    kernel_packs: bool = False  # its GPU code is in AMD's .kpack files, which other packages may bring
    nccl_is: str | None = None  # "2.19.3"
    nccl_cuda: int | None = None  # the CUDA major that this NCCL was built with
    nccl_built_against: str | None = None
    for_numpy1: bool = False  # it uses NumPy's C API, and knows only NumPy 1's
    weak_needs: tuple[str, ...] = ()  # Mach-O: loaded if they are there
    reexports: tuple[str, ...] = ()  # Mach-O: the needs whose exports count as its own
    minimum_macos: tuple[int, ...] = ()
    other_slices: tuple["Library", ...] = ()  # Mach-O: the rest of a universal file

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def slices(self) -> tuple["Library", ...]:
        return (self, *self.other_slices)

    @property
    def uses_python(self) -> bool:
        """Whether it is named like an extension module, or imports from Python's C API."""
        return bool(_EXTENSION.search(self.path)) or any(_PYTHON_API.match(symbol.name) for symbol in self.imports)


class Fault(NamedTuple):
    """Why an archive, or with `path` one library in it, cannot be read."""

    problem: str  # the end of a sentence that starts with the file
    path: str | None = None
    past_limit: bool = False  # it may be sound, but is too much to read


@dataclass(frozen=True, eq=False)
class Binary:
    """The libraries of one package file.

    A path that is no link, library, fault or unread is something else under a library's name.
    """

    file: str
    package: str
    version: str
    paths: tuple[str, ...] = ()  # every file and link that is named like a shared library
    links: Mapping[str, str] = field(default_factory=dict)  # path -> the path that it points to
    libraries: tuple[Library, ...] = ()
    unread: frozenset[str] = frozenset()
    faults: tuple[Fault, ...] = ()
    kernel_files: tuple[str, ...] = ()  # AMD targets that have kernels in files of their own
    overwritten: tuple[str, ...] = ()  # in an environment: its paths that now hold another package's file
    deleted: tuple[str, ...] = ()  # in an environment: its paths that hold no file any more
    kind: Literal["wheel", "conda", "system"] = "wheel"
    stated: tuple[str, str] | None = None  # name and version, as its metadata gives them
    tags: tuple[str, ...] = ()  # of the WHEEL file; for conda, the subdir
    requires: tuple[str, ...] = ()  # as declared, markers and all
    constrains: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.package} {self.version}".strip()

    def declares(self, package: str) -> bool:
        return any(required_name(text) == required_name(package) for text in self.requires)


def required_name(requirement: str) -> str:
    """Return the package that a PEP 508 requirement or a conda match spec names, normalised as for pip."""
    name = re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0]
    return name if name.startswith("_") else re.sub(r"[-_.]+", "-", name).lower()
