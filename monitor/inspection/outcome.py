"""What `inspect` found, and the order in which to tell it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from checks.context.check import Trait
from checks.cuda.gpus import Gpu
from checks.engine.registry import has_trait
from checks.linking.nccl import NcclUse
from checks.model.binary import Binary
from checks.model.build import Build, Install, Requirement
from checks.model.cell import Cell
from checks.model.finding import Finding, Level, Severity, Skip


class Swap(NamedTuple):
    """A change to one package. It is added if it has no `old`, and removed if it has no `new`."""

    name: str
    old: Build | None
    new: Build | None


class Repair(NamedTuple):
    summary: str  # what the command changes and how it was proved, or why there is none
    command: str | None = None
    changes: tuple[Swap, ...] = ()
    leaves: tuple[tuple[str, str | None], ...] = ()  # the keys of the errors that the command does not mend
    imported: bool = False  # a real import of the result passed


@dataclass(frozen=True)
class Inspection:
    binaries: Sequence[Binary]  # in the order given
    cells: Sequence[Cell]  # one for each install
    findings: Sequence[Finding]  # worst first
    checked: Sequence[Level]
    skipped: Sequence[Skip]
    nccl: Sequence[NcclUse]
    environment: Path | None = None
    gpus: Sequence[Gpu] = ()  # that the environment was judged for
    driver: str | None = None
    repair: Repair | None = None  # None if there is no error

    @property
    def command(self) -> str | None:
        """The command that mends every error of the environment."""
        return self.repair.command if self.repair and not self.repair.leaves else None


def unmet_requirements(install: Install, name: str) -> list[Requirement]:
    builds = install.builds
    needs = install.requires.get(name, ())
    return [need for need in needs if not (need.matches(builds[need.name]) if need.name in builds else need.optional)]


def causes_first(findings: Sequence[Finding], install: Install) -> list[Finding]:
    """Sort by severity and depth. A requirement that a failing package lacks is a warning, as the likeliest cause."""
    failing = {finding.package for finding in findings if finding.is_error and finding.package}
    lacked = {need.name for name in failing for need in unmet_requirements(install, name)}

    def ranked(finding: Finding) -> Finding:
        is_cause = finding.package in lacked and has_trait(finding.check, Trait.UNMET, Trait.CONFLICT)
        return replace(finding, severity=Severity.WARNING) if is_cause else finding

    return sorted(map(ranked, findings), key=lambda found: (-found.severity.rank, depth_of(found)))


def depth_of(finding: Finding) -> tuple[int, bool]:
    """Order faults as users meet them. One of a whole build, such as its CUDA, comes before one of a library in it."""
    return list(Level).index(finding.level), bool(finding.causes and finding.causes[0].file)
