"""What a trace is given: the Python of an install, and the interpreter that it is imported in."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from checks.imports.finder import ModuleFile
from checks.imports.summary import FunctionSummary, ModuleSummary
from checks.model.cell import Platform, marker_environment


class UnreadableMember(Exception):
    """The message ends a sentence that starts with the member."""


class Code(Protocol):
    """Each method may raise UnreadableMember."""

    def module(self, source: ModuleFile) -> ModuleSummary: ...

    def function(self, source: ModuleFile, first: int, last: int) -> FunctionSummary | None: ...

    def text(self, source: ModuleFile) -> str: ...

    def size(self, source: ModuleFile) -> int: ...

    def holds(self, source: ModuleFile, word: str) -> bool:
        """Tell whether the bytes of a member spell a word."""


@dataclass(frozen=True)
class ImportTarget:
    platform: Platform
    python: str
    versions: Mapping[str, str]  # of the install's packages
    complete: bool  # no module can come from outside them and the standard library
    tracked: Collection[str]
    project: str | None  # the package that is a source tree, which a build may add modules to

    @property
    def minor(self) -> int:
        return int(self.python.rstrip("t").split(".")[1])

    def marker(self, name: str) -> str:
        return marker_environment(str(self.platform), self.python)[name]
