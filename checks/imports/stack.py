"""Where a trace is, how sure it is to get there, and the faults that it has met."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from checks.imports.modules import Function, Module, Scope
from checks.imports.values import Known
from checks.model.imports import FaultKind, ImportFault

MOST_STEPS = 3_000_000  # of one trace; importing TensorFlow takes about a twentieth of that


class Failure(Exception):
    """An exception that the code being followed is sure to raise. With no `fault`, it is not to be reported."""

    def __init__(self, exception: str, fault: ImportFault | None) -> None:
        self.exception, self.fault = exception, fault


class Jump(Exception):
    def __init__(self, kind: str, value: Known = None) -> None:
        self.kind, self.value = kind, value  # return, break or continue


class TooManySteps(Exception):
    """The code loops more than any published package does while it is imported."""


class Activation(Struct):
    """The running of a module, or of one call."""

    module: Module  # whose code it is
    owner: Module  # whose import led to it
    scope: Scope
    line: int = 0
    calls: tuple[Function, ...] = ()  # from the outermost since a module's own code, to this one
    outer_names: list[str] = []  # declared global or nonlocal
    branches: int = 0  # how many of the conditions around this step could not be decided
    optional: int = 0  # how many of those, and of the `try` statements around it, would let an import here fail
    risks: int = 0  # how often something in it might have raised ImportError
    derived_class: bool | None = None  # in a class's body: whether the class has bases
    jumps: list[Jump] = []  # those that may have been taken
    handling: Failure | None = None


class CallStack:
    def __init__(self) -> None:
        self.main = Module("__main__", "unseen", opaque=True)
        self.frame = Activation(self.main, self.main, self.main.scope)
        self.frames = [self.frame]
        self.root = ""  # the module that the user imports
        self.faults: dict[tuple[object, ...], ImportFault] = {}
        self.uncertain = 0  # undecided conditions and `try` statements around this step, in all frames
        self.assumed = False  # this step depends on an optional import having worked
        self.steps = 0

    def push(self, frame: Activation) -> None:
        self.frames.append(frame)
        self.frame = frame

    def pop(self) -> None:
        self.frames.pop()
        self.frame = self.frames[-1]

    def count_steps(self, count: int) -> None:
        self.steps += count
        if self.steps > MOST_STEPS:
            raise TooManySteps

    def maybe(self, action: Callable[..., object], *arguments: object) -> Failure | None:
        """Do what importing may or may not do. Return the failure that it would meet."""
        frame = self.frame
        frame.branches += 1
        frame.optional += 1
        self.uncertain += 1
        try:
            action(*arguments)
        except Failure as failure:
            frame.risks += 1
            return failure
        except Jump as jump:
            frame.jumps.append(jump)
        finally:
            frame.branches -= 1
            frame.optional -= 1
            self.uncertain -= 1
        return None

    @contextmanager
    def catching(self, *, optional: bool) -> Iterator[None]:
        """Have failures raised, and not recorded. `optional` says that the code gets by if an import fails."""
        frame = self.frame
        self.uncertain += 1
        frame.optional += optional
        try:
            yield
        finally:
            self.uncertain -= 1
            frame.optional -= optional

    def fault(
        self, kind: FaultKind, module: str, name: str = "", provider: str | None = None, detail: str = ""
    ) -> ImportFault:
        chain = tuple(frame.module.frame(frame.line) for frame in self.frames[1:])
        return ImportFault(kind, self.root, chain, module, name, provider, detail)

    def fail(self, exception: str, fault: ImportFault) -> None:
        """Raise Failure. Where nothing could catch it, record it and go on instead, so as to find further faults."""
        if self.uncertain:
            raise Failure(exception, fault)
        self.record(fault)

    def record(self, fault: ImportFault) -> None:
        importer = fault.chain[-1].package if fault.chain else ""
        self.faults.setdefault((fault.kind, importer, fault.module, fault.name), fault)
        self.frame.owner.failed = True
