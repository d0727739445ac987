"""What a smoke test found. Every text in it came from the package under test."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any, NamedTuple


class Step(StrEnum):
    """What the interpreter was doing."""

    START = "start"  # running .pth files and activation scripts
    IMPORT = "import"
    SCRIPT = "script"
    EXIT = "exit"


class Outcome(StrEnum):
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
    subject: str  # the module, or the script's name
    outcome: Outcome
    what: str  # the exception's class, the signal, the status or the limit
    message: str = ""
    frames: tuple[Frame, ...] = ()  # the innermost last
    causes: tuple[str, ...] = ()  # the exceptions that led to this one, nearest first
    output: tuple[str, ...] = ()  # the last lines printed
    package: str | None = None  # the one at fault

    @property
    def text(self) -> str:
        """The exception and its causes; with none, the last output, which is where a crash explains itself."""
        told = self.causes if self.outcome is Outcome.RAISED and self.what != "SystemExit" else self.output
        return "\n".join((f"{self.what}: {self.message}", *told))

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "SmokeFailure":
        typed = {"step": Step(data["step"]), "outcome": Outcome(data["outcome"])}
        tuples = {"causes": tuple(data["causes"]), "output": tuple(data["output"])}
        return cls(**{**data, **typed, **tuples, "frames": tuple(map(Frame._make, data["frames"]))})


@dataclass(frozen=True, slots=True)
class SmokeResult:
    imported: tuple[str, ...] = ()  # the modules whose import passed
    failures: tuple[SmokeFailure, ...] = ()  # each happened twice
    skipped: str | None = None  # why all or part did not run, as a clause
    wrong_hash: tuple[str, str] | None = None  # a package whose download is not the listed file, and the hash served

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "SmokeResult":
        return cls(
            tuple(data["imported"]),
            tuple(map(SmokeFailure.from_json, data["failures"])),
            data["skipped"],
            tuple(data["wrong_hash"]) if data["wrong_hash"] else None,
        )
