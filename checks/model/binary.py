"""Facts read from the shared libraries of one package."""

import re
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from xxhash import xxh3_64_intdigest as _digest

from checks.model.groups import grouped

_Key = TypeVar("_Key")

_EXTENSION = re.compile(r"\.(cpython-[\w-]+|abi3t?)\.so$|\.pyd$", re.IGNORECASE)
_PYTHON_API = re.compile(r"_?Py[A-Z_]")
_NAME = re.compile(r"\s*(?:[^\s\[]*::)?([\w.{}-]+)")

Exports = Mapping[str, bytes]  # `digests` by version, or under "" for the symbols that have none


class Import(NamedTuple):
    """A symbol without which a library does not load. Weak imports are not kept."""

    name: str
    version: str | None = None
    library: str | None = None  # the needed name that must define it; in ELF, only versioned imports have one


def digests(names: Iterable[bytes]) -> bytes:
    """Pack the symbols that a library defines: C++ names would take twenty times the room.

    With a million names, one look-up in 10**13 finds a name that is not there.
    """
    # An import's name is kept as text, so one that is not UTF-8 has been changed in this way.
    packed = (_digest(name if name.isascii() else name.decode(errors="replace").encode()) for name in names)
    return array("Q", packed).tobytes()


def definers(imports: Iterable[Import], libraries: Mapping[_Key, Exports]) -> dict[Import, list[_Key]]:
    """For each import, list the libraries that define it. Versions must agree only if both sides have one.

    It passes over every export once, so ask for all the imports together.
    """
    found: dict[Import, list[_Key]] = {symbol: [] for symbol in imports}
    by_digest = grouped((_digest(symbol.name.encode()), symbol) for symbol in found)
    wanted = set(by_digest)
    for library, exports in libraries.items() if found else ():
        for version, packed in exports.items():
            for digest in wanted.intersection(memoryview(packed).cast("Q")):
                for symbol in by_digest[digest]:
                    if not version or symbol.version in (None, version):
                        found[symbol].append(library)
    return found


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
    format: Literal["elf", "pe", "macho"]
    machine: str  # "x86_64", "aarch64", "i386"…
    soname: str | None = None  # in Mach-O, the install name
    needs: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    imports: tuple[Import, ...] = ()
    exports: Exports = field(default_factory=dict)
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

    file: str = ""
    package: str = ""
    version: str = ""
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
    requires_python: str = ""  # a wheel's
    tags: tuple[str, ...] = ()  # of the WHEEL file; for conda, the subdir
    requires: tuple[str, ...] = ()  # as declared, markers and all
    constrains: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.package} {self.version}".strip()

    def declares(self, package: str) -> bool:
        return any(required_name(text) == required_name(package) for text in self.requires)


def followed(links: Mapping[str, str], path: str) -> str:
    for _ in range(40):  # as in Linux
        if path not in links:
            break
        path = links[path]
    return path


def name_in(requirement: str) -> str:
    """Return the package that a PEP 508 requirement or a conda match spec names. It may hold a `{variant}`."""
    return found[1].lower() if (found := _NAME.match(requirement)) else ""


def required_name(requirement: str) -> str:
    """Return `name_in`, normalised as for pip."""
    name = name_in(requirement)
    return name if name.startswith("_") else re.sub(r"[-_.]+", "-", name)
