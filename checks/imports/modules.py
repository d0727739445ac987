"""Modules, functions and their namespaces, as far as importing has filled them."""

from typing import Literal

from msgspec import Struct, field

from checks.imports.finder import ModuleFile
from checks.imports.steps import Effect
from checks.imports.summary import ModuleSummary
from checks.imports.values import Container, Known
from checks.model.imports import ImportFault, ImportFrame


class ModuleName(str):
    """The value of `__name__`. Code that is given it can find the module, and bind names there."""


class Scope(Struct, eq=False):
    """The names of a module, of a class's body or of one call. It holds at least those that are bound."""

    parent: "Scope | None" = None  # of an enclosing function
    values: dict[str, Known] = {}
    weak: set[str] = set()  # names that may not be bound
    assumed: set[str] = set()  # names whose values hold only if an optional import did not fail


class Edge(Struct, gc=False):
    sure: bool  # the import runs, and its failure is not caught
    line: int


class Module(Struct, eq=False):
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
    stars: "list[Module]" = []  # whose names it took without all of them being known
    edges: "dict[Module, Edge]" = {}  # the imports that running it made
    stand_ins: dict[str, ImportFault] = {}  # names set to None because an import failed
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


class Globals(Struct, frozen=True):
    """A module's namespace as a dictionary."""

    module: Module


class Function(Struct, eq=False):
    """A function, or a class that has side effects."""

    module: Module
    first: int
    last: int  # 0 if calls are not followed
    effects: list[Effect]
    closure: Scope | None
    spent: int = 0  # steps, in all its calls
