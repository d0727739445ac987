"""What a trace is given: the Python of an install."""

from typing import Protocol

from checks.imports.finder import ModuleFile
from checks.imports.summary import FunctionSummary, ModuleSummary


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
