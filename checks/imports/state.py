"""The state of one trace: where it is, how sure it is to get there, and how names are bound."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from types import NoneType
from typing import Protocol

from checks.imports import side_effects
from checks.imports.finder import Finder, Source
from checks.imports.stdlib import StandardLibrary
from checks.imports.steps import Step
from checks.imports.summary import FunctionSummary, ModuleSummary
from checks.imports.values import (
    ABSENT,
    SOME_MODULE,
    UNKNOWN,
    Failure,
    Function,
    Globals,
    Jump,
    Method,
    Module,
    ModuleName,
    Prefix,
    Scope,
    Special,
    Standard,
    Table,
    Value,
    merged,
)
from checks.model.imports import FaultKind, Frame, ImportFault
from checks.model.platform import Platform

_UNCHANGEABLE = frozenset({Special, str, int, bool, NoneType, Function, Prefix})

MOST_STEPS = 3_000_000  # of one trace; importing TensorFlow takes about a twentieth of that


class TooManySteps(Exception):
    """The code loops more than any published package does while it is imported."""


class UnreadableMember(Exception):
    """The message ends a sentence that starts with the member."""


class Code(Protocol):
    """The Python of an install. Each method may raise UnreadableMember."""

    def module(self, source: Source) -> ModuleSummary: ...

    def function(self, source: Source, first: int, last: int) -> FunctionSummary: ...

    def text(self, source: Source) -> str: ...

    def size(self, source: Source) -> int: ...

    def holds(self, source: Source, word: str) -> bool:
        """Tell whether the bytes of a member spell a word."""


@dataclass(frozen=True)
class Target:
    """The Python that an install is imported in."""

    platform: Platform
    python: str
    versions: Mapping[str, str]  # of the install's packages
    complete: bool  # no module can come from outside them and the standard library
    tracked: Collection[str] = ()

    @property
    def minor(self) -> int:
        return int(self.python.rstrip("t").split(".")[1])


@dataclass(slots=True)
class Activation:
    """The running of a module, or of one call."""

    module: Module  # whose code it is
    owner: Module  # whose import led to it
    scope: Scope
    line: int = 0
    function: Function | None = None
    branches: int = 0  # how many of the conditions around this step could not be decided
    optional: int = 0  # how many of those, and of the `try` statements around it, would let an import here fail
    doubts: int = 0  # how often something in it might have raised ImportError
    derived_class: bool | None = None  # in a class's body: whether the class has bases
    outer_names: set[str] = field(default_factory=set)  # declared global or nonlocal
    jumps: list[Jump] = field(default_factory=list)  # those that may have been taken
    handling: Failure | None = None


class State(ABC):
    def __init__(self, finder: Finder, code: Code, target: Target) -> None:
        self.finder, self.code, self.target = finder, code, target
        self.stdlib = StandardLibrary(target.platform.system, target.minor)
        self.main = Module("__main__", "unseen", opaque=True)
        self.frame = Activation(self.main, self.main, self.main.scope)
        self.stack = [self.frame]
        self.modules: dict[str, Module | Standard] = {"__main__": self.main}
        self.root = ""
        self.faults: dict[tuple[object, ...], ImportFault] = {}
        self.unread: dict[str, None] = {}  # why some code was not followed
        self.trusted: dict[str, None] = {}  # modules and names that no file holds, and that may be made at run time
        self.uncertain = 0  # undecided conditions and `try` statements around this step, in all of the stack
        self.assumed = False  # this step depends on an optional import having worked
        self.unseen = 0  # calls that were not followed
        self.steps = 0
        self.assigned: set[str] = set()  # attributes that code has set on something that may be a module
        self.patched: set[str] = set()  # standard modules that may have gained any name
        self.set_variables: set[str] = set()  # of the process's environment
        self.path_extenders: set[str] = set()  # top-level packages that added to the search path
        self.path_prependers: set[str] = set()  # those of them that may have added to its front
        self.path_leaves_install = False
        self.supplied: set[str] = set()  # how the names start of modules that may have been put in sys.modules
        self.alias_prefixes: set[str] = set()  # those of them under which imported modules are listed again
        self._suppliers: set[tuple[Module, Module]] = set()
        self._applied: set[tuple[Function, Module, bool]] = set()

    @property
    def sees_everything(self) -> bool:
        """Whether all that Python could import is in the files at hand."""
        return self.target.complete and not self.path_leaves_install

    @abstractmethod
    def run(self, steps: list[Step]) -> None: ...

    @abstractmethod
    def follow(self, function: Function, arguments: list[Value], named: dict[str, Value]) -> Value:
        """Run a call. Return ABSENT if it cannot be followed."""

    def count_steps(self, count: int) -> None:
        self.steps += count
        if self.steps > MOST_STEPS:
            raise TooManySteps

    def maybe(self, action: Callable[[], object]) -> Failure | None:
        """Do what importing may or may not do. Return the failure that it would meet."""
        frame = self.frame
        frame.branches += 1
        frame.optional += 1
        self.uncertain += 1
        try:
            action()
        except Failure as failure:
            frame.doubts += 1
            return failure
        except Jump as jump:
            frame.jumps.append(jump)
        finally:
            frame.branches -= 1
            frame.optional -= 1
            self.uncertain -= 1
        return None

    def fault(
        self, kind: FaultKind, module: str, name: str = "", provider: str | None = None, detail: str = ""
    ) -> ImportFault:
        chain: tuple[Frame, ...] = tuple(frame.module.frame(frame.line) for frame in self.stack[1:])
        return ImportFault(kind, self.root, chain, module, name, provider, detail)

    def fail(self, exception: str, fault: ImportFault) -> None:
        """Raise Failure. Where nothing could catch it, record it and go on instead, so as to find further faults."""
        if self.uncertain:
            raise Failure(exception, fault)
        self.record(fault)

    def record(self, fault: ImportFault) -> None:
        importer = fault.chain[-1].package if fault.chain else ""
        self.faults.setdefault((fault.kind, importer, fault.module, fault.name), fault)

    def bind(self, scope: Scope, name: str, value: Value) -> None:
        frame, values = self.frame, scope.values
        if frame.branches if scope is frame.scope else self.uncertain:
            before = values.get(name, ABSENT)
            if before is ABSENT:
                scope.weak.add(name)
            elif merged(before, value) is UNKNOWN:
                self.forget(before)
                self.forget(value)
                value = UNKNOWN
        elif scope.weak:
            scope.weak.discard(name)
        if self.assumed:
            scope.assumed.add(name)
        values[name] = value

    def bind_global(self, module: Module, name: str, value: Value) -> None:
        if value is not UNKNOWN and (summary := module.summary):
            is_unsure = self.frame.branches and (module.open or module.stars) and not isinstance(value, Module)
            if is_unsure or name in summary.globals_declared or (isinstance(value, Table) and name in summary.volatile):
                self.forget(value)
                value = UNKNOWN
        self.bind(module.scope, name, value)

    def open(self, module: Module, *, exposed: bool = False) -> None:
        """Note that a module has been given names that cannot be told. They may have replaced its constants."""
        if not module.open:
            forget_constants(module.scope)
        module.open = True
        module.exposed |= exposed

    def forget(self, value: Value) -> None:
        """Give up on a value that is still in reach of the code, though no longer under a name that tells it."""
        if isinstance(value, Table | Globals) or (
            isinstance(value, Standard) and value.name in ("sys.modules", "sys.path", "sys.meta_path")
        ):
            self.escape(value)

    def escape(self, value: Value) -> None:
        """Allow for whatever code that is not followed could do with a value."""
        if type(value) in _UNCHANGEABLE:
            return
        match value:
            case Table(content=content) if content is not None:
                value.content = None
                for item in content.values() if isinstance(content, dict) else content:
                    self.escape(item)
            case tuple():
                for item in value[:100]:
                    self.escape(() if isinstance(item, tuple) else item)
            case Globals():
                self.open(value.module, exposed=True)
            case ModuleName() if isinstance(module := self.modules.get(value), Module):
                self.open(module, exposed=True)
            case Module() if value.package == self.frame.owner.package:
                self.open(value, exposed=True)
            case Method(owner=Table() | Globals() as owner):
                self.escape(owner)
            case Standard(name="sys.modules"):
                self.register(UNKNOWN, UNKNOWN)
            case Standard(name="sys.path"):
                self.extend_path(self.frame.module, at_end=False)
            case Standard(name="sys.meta_path" | "sys.path_hooks"):
                self.add_supplier(self.frame.module)

    def set_attribute(self, owner: Value, name: Value, value: Value) -> None:
        if isinstance(owner, Module) and isinstance(name, str):
            owner.opaque |= name == "__class__"
            return self.bind_global(owner, name, value)
        self.forget(value)
        if isinstance(owner, Standard) and f"{owner.name}.{name}" in ("sys.path", "sys.meta_path", "sys.modules"):
            self.escape(Standard(f"sys.{name}"))
        elif isinstance(name, str):
            if owner is SOME_MODULE or isinstance(owner, Standard):
                self.assigned.add(name)
        elif isinstance(owner, Module):
            self.open(owner, exposed=True)
        elif isinstance(owner, Standard):
            self.patched.add(owner.name)
        elif owner is SOME_MODULE:
            self.open_running()
        return None

    def open_running(self) -> None:
        """Open the module that is being imported, and the packages that it lies in."""
        name = self.frame.owner.name
        while name:
            if isinstance(module := self.modules.get(name), Module):
                self.open(module, exposed=True)
            name = name.rpartition(".")[0]

    def register(self, name: Value, value: Value) -> None:
        """Take an assignment to `sys.modules[name]`."""
        if isinstance(name, Prefix) and "." in name.text:
            self.supplied.add(name.text)
            if value is SOME_MODULE and name.text.endswith("."):
                self.alias_prefixes.add(name.text)
        elif not isinstance(name, str):
            self.add_supplier(self.frame.module)
        elif (before := self.modules.get(name)) is not value:
            if isinstance(before, Module):
                before.opaque = True
            elif isinstance(value, Module | Standard) and not self.frame.branches:
                self.modules[name] = value
            elif before is None and self.finder.find(name.replace(".", "/"), self.finder.search_path):
                self.supplied.add(f"{name}.")
                self.patched.add(name)
            elif before is None:
                self.modules[name] = Module(name, "unseen", opaque=True)

    def extend_path(self, module: Module, *, at_end: bool) -> None:
        """Note that a module's code has added a folder to `sys.path`: one of its own, or of its importer's."""
        tops = {party.name.partition(".")[0] for party in (module, self.frame.owner)}
        self.path_extenders |= tops
        self.path_prependers |= set() if at_end else tops

    def may_be_vendored(self, name: str) -> bool:
        """Tell whether a folder that was added to the search path could hold a module."""
        return bool(self.path_extenders) and any(
            folder.partition("/")[0] in self.path_extenders
            or "__main__" in self.path_extenders
            or not self.finder.is_package(folder)
            for folder in self.finder.other_places(name)
        )

    def may_be_hidden(self, name: str) -> bool:
        """Tell whether a vendored copy of a module could be found before the installed one."""
        return bool(self.path_prependers) and any(
            folder.partition("/")[0] in self.path_prependers and ("/" in folder or not self.finder.is_package(folder))
            for folder in self.finder.other_places(name)
        )

    def add_supplier(self, module: Module) -> None:
        """Note that a module has a finder, or adds modules to `sys.modules` whose names cannot be told."""
        self._suppliers.add((module, self.frame.owner))

    def is_supplied(self, name: str) -> bool:
        """Take it that a supplier serves its own package, its importer's, and any module that they quote."""
        if f"{name}.".startswith(tuple(self.supplied)):
            return True
        top = name.partition(".")[0]
        for module, importer in self._suppliers:
            if module.folder is None and "__path__" in module.scope.values:  # it poses as a package, as six does
                is_ignored = module.summary and module.summary.legacy_finder and self.target.minor >= 12
                if name.startswith(f"{module.name}.") and not is_ignored:
                    return True
            elif any(
                top == party.name.partition(".")[0] or (party.summary and top in party.summary.quoted)
                for party in (module, importer)
            ):
                return True
        return False

    def apply_effects(self, function: Function, *, is_mentioned: bool = True) -> None:
        """Take it that a function has been called: by this module if it mentions it, else perhaps by any."""
        owner, home = self.frame.owner, function.module
        if (function, owner, is_mentioned) in self._applied:
            return
        self._applied.add((function, owner, is_mentioned))
        for effect in function.effects:
            kind, _, name = effect.partition(" ")
            match kind:
                case side_effects.OPENS_OWN:
                    self.open(home)
                case side_effects.OPENS_CALLER if is_mentioned:
                    self.open(owner, exposed=True)
                case side_effects.OPENS_GLOBAL:
                    first, *rest = name.split(".")
                    held = home.scope.values.get(first)
                    for part in rest:
                        held = held.scope.values.get(part) if isinstance(held, Module) else None
                    self.set_attribute(held, UNKNOWN, UNKNOWN)
                case side_effects.REGISTERS:
                    self.supplied.add(f"{name}.") if name else self.add_supplier(home)
                case side_effects.EXTENDS_PATH:
                    self.extend_path(home, at_end=False)
                case side_effects.ADDS_FINDER:
                    self.add_supplier(home)


def forget_constants(scope: Scope) -> None:
    for name, value in scope.values.items():
        if (value is None or isinstance(value, int | str | tuple)) and not name.startswith("__"):
            scope.values[name] = UNKNOWN
