"""Findings: a cause, the cells that it affects, and what to do about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from importlib import import_module
from typing import Any, NamedTuple

from checks.model.level import Level

UNREACHABLE = "source-unreachable"  # the one check that says nothing about builds

CHECKS: tuple[str, ...]  # the name of every check
BINARY_CHECKS: frozenset[str]  # those that may need to read inside files


def __getattr__(name: str) -> object:
    """Derive the lists of checks on first use, since the checks themselves import this module."""
    if name not in ("CHECKS", "BINARY_CHECKS"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    registry = import_module("checks.engine.registry")
    return tuple(registry.CHECKS) if name == "CHECKS" else registry.READ_FILES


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

    def to_json(self) -> dict[str, Any]:
        return {"headline": self.headline, "cells": list(self.cells), "since": self.since and self.since.isoformat()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "FindingPart":
        return cls(data["headline"], tuple(data["cells"]), data["since"] and date.fromisoformat(data["since"]))


# Findings that were stored without their level.
_STORED_LIBRARY_CHECKS = (
    "nccl-mismatch", "gpu-dropped", "no-gpu-code", "missing-library", "file-clash", "missing-symbol", "platform-floor",
)  # fmt: skip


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
    links: tuple[Link, ...] = ()  # such as the commits since the last good build
    since_or_earlier: bool = False  # the fault is in the oldest build looked at, so it may have begun before `since`
    more_evidence: tuple[str, ...] = ()  # the lines that the last line of `evidence` stands for
    parts: tuple[FindingPart, ...] = ()  # the most telling first; empty if `summary` suits any of its cells
    remedy: tuple[str, ...] = ()  # requirements that a user could install to mend it, such as `numpy<2`; not stored
    failing_imports: tuple[str, ...] = ()  # the imported modules that it says are sure to fail; not stored
    causes: tuple[Cause, ...] = ()  # the one that `summary` tells comes first
    unchecked_since: datetime | None = None  # of the last scan that saw it, if later ones could not look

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
        return {
            "check": self.check,
            "severity": self.severity.value,
            "package": self.package,
            "cells": list(self.cells),
            "gaps": list(self.gaps),
            "summary": self.summary,
            "evidence": list(self.evidence),
            "since": self.since.isoformat() if self.since else None,
            "fix": self.fix,
            "workaround": self.workaround,
            "muted": self.muted is not None,
            "mute_reason": self.muted,
            "docs": self.docs,
            "level": self.level.value,
            "workaround_cell": self.workaround_cell,
            "links": [link._asdict() for link in self.links],
            "since_or_earlier": self.since_or_earlier,
            "more_evidence": list(self.more_evidence),
            "parts": [part.to_json() for part in self.parts],
            "file": self.place.file,
            "line": self.place.line,
            "causes": [cause._asdict() | {"symbols": list(cause.symbols)} for cause in self.causes],
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Finding":
        return cls(
            data["check"],
            Severity(data["severity"]),
            data["package"],
            data["summary"],
            evidence=tuple(data["evidence"]),
            fix=data["fix"],
            workaround=data["workaround"],
            since=date.fromisoformat(data["since"]) if data["since"] else None,
            cells=tuple(data["cells"]),
            gaps=tuple(data["gaps"]),
            muted=data["mute_reason"],
            docs=data["docs"],
            level=Level(data.get("level") or ("libraries" if data["check"] in _STORED_LIBRARY_CHECKS else "metadata")),
            workaround_cell=data.get("workaround_cell"),
            links=tuple(Link(**link) for link in data.get("links", ())),
            since_or_earlier=data.get("since_or_earlier", False),
            more_evidence=tuple(data.get("more_evidence", ())),
            parts=tuple(map(FindingPart.from_json, data.get("parts", ()))),
            causes=tuple(Cause(**cause | {"symbols": tuple(cause["symbols"])}) for cause in data.get("causes", ())),
        )
