"""What an expression is known to be. Strings, numbers, None and tuples stand for themselves."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal, NamedTuple

from checks.imports.finder import ModuleFile
from checks.imports.side_effects import Effect
from checks.imports.summary import ModuleSummary
from checks.model.imports import ImportFault, ImportFrame

Known = Any


class Special(Enum):
    UNKNOWN = "anything"
    ABSENT = "no value: the name is not bound"
    SOME_MODULE = "a module whose name cannot be told"
    SOME_OBJECT = "an object that is true"
    CLASS = "a class of the install that has no side effects"
    PARSE_VERSION = "packaging's Version or parse, by which packages compare their dependencies' versions"


UNKNOWN, ABSENT, SOME_MODULE, SOME_OBJECT, CLASS, PARSE_VERSION = Special


class ModuleName(str):
    """The value of `__name__`. Code that is given it can find the module, and bind names there."""


@dataclass(frozen=True, slots=True)
class Prefix:
    """A string of which only the start is known."""

    text: str


@dataclass(frozen=True, slots=True)
class Standard:
    """A module of the standard library, or something in one: `os`, `sys.path`, `builtins.len`."""

    name: str
    is_module: bool = False


@dataclass(frozen=True, slots=True)
class VersionInfo:
    """`sys.version_info`, or its first three parts. A cell does not tell its patch release."""

    minor: int
    length: int = 5

    def at_patch(self, patch: int) -> tuple[int | str, ...]:
        return (3, self.minor, patch, "final", 0)[: self.length]


@dataclass(eq=False, slots=True)
class Container:
    """A list, set or dictionary. Its content is None once code that is not followed may have changed it."""

    content: Any


class Scope:
    """The names of a module, of a class's body or of one call. It holds at least those that are bound."""

    __slots__ = ("assumed", "parent", "values", "weak")

    def __init__(self, parent: "Scope | None" = None) -> None:
        self.parent = parent  # of an enclosing function
        self.values: dict[str, Known] = {}
        self.weak: set[str] = set()  # names that may not be bound
        self.assumed: set[str] = set()  # names whose values hold only if an optional import did not fail


class Edge(NamedTuple):
    sure: bool  # the import runs, and its failure is not caught
    line: int


@dataclass(eq=False, repr=False, slots=True)
class Module:
    name: str
    kind: Literal["python", "extension", "bytecode", "namespace", "unseen"]
    source: ModuleFile | None = None
    folder: str | None = None  # where its submodules are
    summary: ModuleSummary | None = None
    scope: Scope = field(default_factory=Scope)
    path: Container | None = None  # its first `__path__`
    opaque: bool = False  # nothing is known of its names
    open: bool = False  # it may have names beyond those in `scope`
    exposed: bool = False  # other code has had its namespace, and may have added to `__all__`
    stars: "list[Module]" = field(default_factory=list)  # whose names it took without all of them being known
    edges: "dict[Module, Edge]" = field(default_factory=dict)  # the imports that running it made
    stand_ins: dict[str, ImportFault] = field(default_factory=dict)  # names set to None because an import failed
    declares_globals: bool = False  # its functions bind some, whose values are therefore never known
    version_read: str = ""  # the other package whose version its code read last
    running: bool = False
    failed: bool = False  # importing it ends in a fault of its own, or in one of a function that it calls
    unseen_before: int = 0  # how many calls had gone unfollowed when it started

    @property
    def package(self) -> str:
        return self.source.package if self.source else ""

    def frame(self, line: int) -> ImportFrame:
        return ImportFrame(self.package, self.name, self.source.path if self.source else "", line)


@dataclass(frozen=True, slots=True)
class Globals:
    """A module's namespace as a dictionary."""

    module: Module


@dataclass(eq=False, slots=True)
class Function:
    """A function, or a class that has side effects."""

    module: Module
    name: str
    first: int
    last: int  # 0 if calls are not followed
    effects: list[Effect]
    closure: Scope | None
    spent: int = 0  # steps, in all its calls


@dataclass(frozen=True, slots=True)
class Method:
    owner: Known
    name: str


class Failure(Exception):
    """An exception that the code being followed is sure to raise. With no `fault`, it is not to be reported."""

    def __init__(self, exception: str, fault: ImportFault | None) -> None:
        self.exception, self.fault = exception, fault


class Jump(Exception):
    def __init__(self, kind: str, value: Known = None) -> None:
        self.kind, self.value = kind, value  # return, break or continue


def merged(first: Known, second: Known) -> Known:
    """Return what is known of a value that is either of two."""
    same = first is second or (type(first) is type(second) and not isinstance(first, tuple) and first == second)
    return first if same else UNKNOWN
