"""What checks give: findings, the levels that find them, and what was left out."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from typing import Annotated, Any, NamedTuple

from checks.model import plain


class Level(StrEnum):
    """In the order in which they run."""

    METADATA = "metadata"
    IMPORTS = "imports"
    LIBRARIES = "libraries"
    SMOKE = "smoke"

    @classmethod
    def in_order(cls, levels: Collection["Level"]) -> tuple["Level", ...]:
        return tuple(level for level in cls if level in levels)


class Skip(NamedTuple):
    """A level, or part of one, that was asked for and not checked."""

    level: Level
    reason: str  # a clause that can follow "not checked:"
    doubts: tuple[str, ...] = ()  # modules or names that could not be followed, though the level ran


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"

    @property
    def rank(self) -> int:
        """Higher is worse."""
        return ("info", "warning", "error").index(self)


class Link(NamedTuple):
    """An address that the monitor itself put together, so that it may be shown as a live link."""

    label: str
    url: str


class Cause(NamedTuple):
    """One fault as values, for code that acts on a finding. Only people read its sentences."""

    module: str | None = None  # that is missing, or that lacks `name`
    name: str | None = None
    file: str | None = None  # where the fault is met: from site-packages, or from the watched project's folder
    line: int | None = None
    library: str | None = None  # the shared library that is missing, or that lacks `symbols`
    symbols: tuple[str, ...] = ()  # also symbol versions, such as GLIBC_2.34
    provider: str | None = None  # the package that should have the module or library
    in_project: bool = False  # `file` is the watched project's own


class FindingPart(NamedTuple):
    """What is true of some of a finding's cells. An incident that holds only those takes its title from this."""

    headline: str  # the fault and what users suffer; it names no cells
    cells: tuple[str, ...]  # or gaps
    since: date | None = None


@dataclass(frozen=True, slots=True)
class Finding:
    """Checks of one install leave `cells` empty; `checks.engine.grouping` merges findings and fills in the rest."""

    check: str
    severity: Severity
    package: str | None
    summary: str
    evidence: tuple[str, ...] = ()
    fix: str = ""  # speaks to the publisher
    workaround: str | None = None  # a command for a user to paste
    since: date | None = None
    cells: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()  # globs for listed variants, platforms or Pythons that have no cell at all
    breaks: bool = False  # the binaries would not load, or hold no GPU code
    muted: str | None = None  # the mute's reason, which may be empty; None when not muted
    docs: str | None = None  # where this check is explained
    level: Level = Level.METADATA  # the level that found it; the engine fills it in
    workaround_cell: str | None = None  # the cell that the workaround installs
    links: tuple[Annotated[Link, plain.BY_NAME], ...] = ()  # such as the commits since the last good build
    since_or_earlier: bool = False  # the fault is in the oldest build looked at, so it may have begun before `since`
    more_evidence: tuple[str, ...] = ()  # the lines that the last line of `evidence` stands for
    # The most telling first; empty if `summary` suits any of its cells.
    parts: tuple[Annotated[FindingPart, plain.BY_NAME], ...] = ()
    remedy: tuple[str, ...] = ()  # requirements that a user could install to mend it, such as `numpy<2`
    failing_imports: tuple[str, ...] = ()  # the imported modules that it says are sure to fail
    causes: tuple[Annotated[Cause, plain.BY_NAME], ...] = ()  # the one that `summary` tells comes first
    unchecked_since: datetime | None = None  # of the last scan that saw it, if later ones could not look
    not_muted: tuple[str, ...] = ()  # its other cells, if mutes cover only some

    @property
    def place(self) -> Cause:
        """The first cause that names a file; failing that, an empty one."""
        return next((cause for cause in self.causes if cause.file), Cause())

    @property
    def key(self) -> tuple[str, str | None]:
        return self.check, self.package

    @property
    def is_error(self) -> bool:
        """Whether it counts towards exit status 1."""
        return self.severity is Severity.ERROR and self.muted is None

    def to_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = plain.dump(self)
        mute = {"muted": self.muted is not None, "mute_reason": self.muted}
        return fields | mute | {"file": self.place.file, "line": self.place.line}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Finding":
        return plain.load(cls, {**data, "muted": data["mute_reason"]})


def errors_among(findings: Iterable[Finding]) -> list[Finding]:
    """Pick the errors, muted or not."""
    return [finding for finding in findings if finding.severity is Severity.ERROR]
