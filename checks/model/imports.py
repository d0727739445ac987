"""What importing an install would run, as far as that shows without running it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class ImportFrame(NamedTuple):
    """A line of Python, as a traceback would name it."""

    package: str
    module: str
    path: str  # from site-packages
    line: int

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}"


class FaultKind(StrEnum):
    NO_MODULE = "no-module"  # nothing provides `module`; `detail` is the absent module that it stands in for
    NO_NAME = "no-name"  # `module` lacks `name`
    NO_METADATA = "no-metadata"  # no installed distribution is called `module`
    UNDEFINED = "undefined"  # `module` uses `name`, and never bound it
    SYNTAX = "syntax"  # the cell's Python refuses `module`; `detail` says what
    RAISES = "raises"  # `module` raises `exception`; `detail` is the message
    GENERATED_CODE = "generated-code"  # the runtime in `provider` refuses `module`; `detail` says why
    OTHER_PYTHON = "other-python"  # `module` is only there as an extension for another Python or platform: `detail`


class ImportFault(NamedTuple):
    """Something at which importing is sure to stop."""

    kind: FaultKind
    root: str  # the module that the user imports
    chain: tuple[ImportFrame, ...]  # from `root` to the line that fails; empty if `root` itself is not there
    module: str
    name: str = ""
    provider: str | None = None  # the package that holds `module` or its parent; "" for the standard library
    detail: str = ""
    exception: str = ""  # the class that the code raises, if that can be told
    remedy: str = ""  # a requirement that is known to mend it


class Load(NamedTuple):
    """An extension module that importing loads."""

    package: str
    path: str  # as in the package's `Binary.paths`
    module: str
    sure: bool  # importing is sure to get here, and fails if this does not load
    chain: tuple[ImportFrame, ...]


@dataclass(frozen=True)
class ImportTrace:
    roots: tuple[str, ...] = ()  # the modules that were imported
    faults: tuple[ImportFault, ...] = ()
    unread: tuple[str, ...] = ()  # why some code was not followed, as clauses that can follow "not checked:"
    doubts: tuple[str, ...] = ()  # modules and dotted names that importing needs, no file holds, and code may make
    loads: tuple[Load, ...] = ()  # in the order of loading
    # By package: what the Python that importing runs spells like a library's file ("libfoo.so.1", "foo.dll", "libfoo").
    library_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The packages in which that Python can load libraries itself (ctypes, cffi) or adds folders to search for DLLs.
    preloaders: frozenset[str] = frozenset()
    holders: Mapping[str, str] = field(default_factory=dict)  # the package of each outermost module that it runs
    matched: Mapping[str, bool] = field(default_factory=dict)  # whether each module that a glob matches imports
    damaged: Mapping[str, str] = field(default_factory=dict)  # by package: why its archive could not be listed

    @property
    def packages(self) -> frozenset[str]:
        """Those of which importing runs any module."""
        return frozenset(self.holders.values())


class ImportQuery(NamedTuple):
    platform: str
    python: str
    roots: Sequence[str]  # `module`, or `module:name` for `from module import name`
    tracked: Sequence[str]  # with no roots, the packages whose own modules are imported
    complete: bool  # no module can come from a package that is not in the set
    further_roots: Sequence[str] = ()  # imported after the others, whether those are named or not
    globs: Sequence[str] = ()  # over dotted names; the modules that they match are imported last
    project: str | None = None  # the package that is the watched project's source tree; a build may add modules

    @property
    def minor(self) -> int:
        return int(self.python.rstrip("t").split(".")[1])


class Loss(NamedTuple):
    """Files that a build lost since the one before, and that its users are likely to miss."""

    what: str  # can follow "it lost": "the package acme.vision"
    paths: Sequence[str]  # from site-packages; only the first few
    evidence: str
