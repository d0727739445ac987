"""What a smoke test found. Every text in it came from the package under test."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Step(StrEnum):
    INSTALL = "install"
    START = "start"  # running .pth files and activation scripts
    IMPORT = "import"
    SCRIPT = "script"
    EXIT = "exit"


class SmokeState(StrEnum):
    """How a test ended. One that is still queued has no result: asking for it raises Waiting."""

    PASSED = "passed"
    FAILED = "failed"
    POSTPONED = "postponed"  # it could not run this time: a failed download, no room
    UNTESTABLE = "untestable"  # nobody can run it, or all of it: no worker, no sandbox, no driver


class SmokeOutcome(StrEnum):
    REFUSED = "refused"  # by the installer
    RAISED = "raised"
    CRASHED = "crashed"
    EXITED = "exited"
    HUNG = "hung"
    OVER_LIMIT = "over-limit"


class Frame(NamedTuple):
    path: str  # below site-packages, the environment or the standard library
    line: int
    function: str
    source: str = ""
    package: str | None = None  # the one that installed the file


@dataclass(frozen=True, slots=True)
class SmokeFailure:
    step: Step
    subject: str  # the module, the script's name, or the file that was refused
    outcome: SmokeOutcome
    what: str  # the exception's class, the signal, the status or the limit
    message: str = ""
    frames: tuple[Frame, ...] = ()  # the innermost last
    causes: tuple[str, ...] = ()  # the exceptions that led to this one, nearest first
    output: tuple[str, ...] = ()  # the last lines printed
    package: str | None = None  # the one at fault
    module: str | None = None  # that is missing, or that lacks `name`
    name: str | None = None
    distribution: str | None = None  # whose metadata is missing
    library: str | None = None  # that the loader did not find, or that needs `symbols`
    symbols: tuple[str, ...] = ()  # or symbol versions, that nothing defines
    is_loading: bool = False  # a crash, or an ImportError, SyntaxError or OSError among the exception and its causes

    @property
    def place(self) -> Frame | None:
        return self.frames[-1] if self.frames else None

    @property
    def text(self) -> str:
        """The exception and its causes; with none, the last output, which is where a crash explains itself."""
        told = self.causes if self.outcome is SmokeOutcome.RAISED and self.what != "SystemExit" else self.output
        return "\n".join((f"{self.what}: {self.message}", *told))


@dataclass(frozen=True, slots=True)
class SmokeResult:
    imported: tuple[str, ...] = ()  # the modules whose import passed
    failures: tuple[SmokeFailure, ...] = ()  # each happened twice
    skipped: str | None = None  # why all or part did not run, as a clause
    wrong_hash: tuple[str, str] | None = None  # a package whose download is not the listed file, and the hash served
    temporary: bool = False  # the reason for `skipped` may be gone at the next try

    @property
    def state(self) -> SmokeState:
        if self.failures:
            return SmokeState.FAILED
        if not self.skipped:
            return SmokeState.PASSED
        return SmokeState.POSTPONED if self.temporary else SmokeState.UNTESTABLE
