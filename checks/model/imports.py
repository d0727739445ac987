"""What importing an install would run, as far as that shows without running it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple


class Frame(NamedTuple):
    """A line of Python, as a traceback would name it."""

    package: str
    module: str
    path: str  # from site-packages
    line: int

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}"


class FaultKind(StrEnum):
    NO_MODULE = "no-module"  # nothing provides `module`
    NO_NAME = "no-name"  # `module` lacks `name`
    NO_METADATA = "no-metadata"  # no installed distribution is called `module`
    UNDEFINED = "undefined"  # `module` uses `name`, and never bound it
    SYNTAX = "syntax"  # the cell's Python refuses `module`; `detail` says what
    RAISES = "raises"  # `module` raises; `detail` is the exception
    GENERATED_CODE = "generated-code"  # protobuf's runtime refuses `module`; `detail` is the exception
    OTHER_PYTHON = "other-python"  # `module` is only there as an extension for another Python or platform: `detail`


class ImportFault(NamedTuple):
    """Something at which importing is sure to stop."""

    kind: FaultKind
    root: str  # the module that the user imports
    chain: tuple[Frame, ...]  # from `root` to the line that fails; empty if `root` itself is not there
    module: str
    name: str = ""
    provider: str | None = None  # the package that holds `module` or its parent; "" for the standard library
    detail: str = ""


class Load(NamedTuple):
    """An extension module that importing loads."""

    package: str
    path: str  # as in the package's `Binary.paths`
    module: str
    sure: bool  # importing is sure to get here, and fails if this does not load
    chain: tuple[Frame, ...]


@dataclass(frozen=True)
class ImportTrace:
    roots: tuple[str, ...] = ()  # the modules that were imported
    faults: tuple[ImportFault, ...] = ()
    undecided: tuple[str, ...] = ()  # what could not be followed, as clauses that can follow "not checked:"
    loads: tuple[Load, ...] = ()  # in the order of loading
    # By package: what the Python that importing runs spells like a library's file ("libfoo.so.1", "foo.dll", "libfoo").
    library_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The packages in which that Python can load libraries itself (ctypes, cffi) or adds folders to search for DLLs.
    preloaders: frozenset[str] = frozenset()
    damaged: tuple[str, ...] = ()  # the packages whose archives could not be listed

    def to_json(self) -> list[Any]:
        preloaders = sorted(self.preloaders)
        return [self.roots, self.faults, self.undecided, self.loads, self.library_names, preloaders, self.damaged]

    @classmethod
    def from_json(cls, data: Sequence[Any]) -> "ImportTrace":
        roots, faults, undecided, loads, library_names, preloaders, damaged = data
        return cls(
            tuple(roots),
            tuple(ImportFault(FaultKind(kind), root, _chain(chain), *rest) for kind, root, chain, *rest in faults),
            tuple(undecided),
            tuple(Load(package, path, module, sure, _chain(chain)) for package, path, module, sure, chain in loads),
            {package: tuple(names) for package, names in library_names.items()},
            frozenset(preloaders),
            tuple(damaged),
        )


def _chain(frames: Sequence[Sequence[Any]]) -> tuple[Frame, ...]:
    return tuple(Frame(*frame) for frame in frames)


class ImportQuery(NamedTuple):
    """What to import from a set of packages, and in which Python."""

    platform: str
    python: str
    roots: Sequence[str]  # `module`, or `module:name` for `from module import name`
    tracked: Sequence[str]  # with no roots, the packages whose own modules are imported
    complete: bool  # no module can come from a package that is not in the set


class Loss(NamedTuple):
    """Files that a build lost since the one before, and that its users are likely to miss."""

    what: str  # can follow "it lost": "the package acme.vision"
    paths: Sequence[str]  # from site-packages; only the first few
    evidence: str
