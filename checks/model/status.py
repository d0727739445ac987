"""Whether a cell is good. Whatever draws, counts, badges or recommends cells asks here, not the verdict alone."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from checks.model.cell import Cell, Verdict
from checks.model.finding import Finding, Severity
from checks.model.level import Level
from checks.model.report import CellReport, WatchReport


class Health(StrEnum):
    GOOD = "good"
    BAD = "bad"
    UNKNOWN = "unknown"
    RETIRED = "retired"


@dataclass(frozen=True, slots=True)
class CellStatus:
    """A cell's report, with the findings that decide whether it is good."""

    report: CellReport
    findings: tuple[Finding, ...] = ()  # all that name it, worst first
    suspected: tuple[Finding, ...] = ()  # errors in another Python of its build, from checks that have not run here yet

    @property
    def cell(self) -> Cell:
        return self.report.cell

    @property
    def errors(self) -> tuple[Finding, ...]:
        """The unmuted errors that name it."""
        return tuple(finding for finding in self.findings if finding.is_error)

    @property
    def health(self) -> Health:
        """A mute lets a cell with a good verdict count as good. It does not mend a bad verdict."""
        verdict = self.report.verdict
        if verdict is Verdict.RETIRED:
            return Health.RETIRED
        if verdict.is_bad or self.errors:
            return Health.BAD
        return Health.UNKNOWN if verdict is Verdict.UNKNOWN or self.suspected else Health.GOOD

    @property
    def is_good(self) -> bool:
        return self.health is Health.GOOD

    @property
    def is_muted(self) -> bool:
        """Whether errors name it, and all of them are muted."""
        return not self.errors and any(finding.severity is Severity.ERROR for finding in self.findings)

    @property
    def label(self) -> str:
        """Its verdict; or `error` or `waiting`, where the verdict would hide that it is not good."""
        verdict = self.report.verdict
        if self.health is Health.BAD and not verdict.is_bad:
            return "error"
        return "waiting" if self.health is Health.UNKNOWN and verdict is not Verdict.UNKNOWN else verdict.value


def cell_statuses(report: WatchReport) -> dict[str, CellStatus]:
    """Derive the status of every cell, by name and in the report's order. Apply mutes to the report first."""
    naming: dict[str, list[Finding]] = defaultdict(list)
    errors_of_build: dict[object, dict[object, Finding]] = defaultdict(dict)
    for finding in report.findings:
        for name in finding.cells:
            naming[name].append(finding)
            if finding.is_error and finding.level is not Level.METADATA and name in report.by_name:
                errors_of_build[_build(report.by_name[name])][finding.key] = finding
    return {
        name: CellStatus(cell, tuple(naming[name]), _not_ruled_out(cell, errors_of_build[_build(cell)].values()))
        for name, cell in report.by_name.items()
    }


def _build(cell: CellReport) -> object:
    """Identify what the Pythons of one variant and platform share when they get the same tracked versions."""
    gets = cell.gets or {}
    return cell.cell.variant, cell.cell.platform, tuple(gets[name].version for name in cell.tracked if name in gets)


def _not_ruled_out(cell: CellReport, errors: Iterable[Finding]) -> tuple[Finding, ...]:
    """Select the errors whose level was asked for in this cell and has not run."""
    waiting = {skip.level for skip in cell.skipped} - set(cell.checked)
    if cell.binaries == "waiting":
        waiting.add(Level.LIBRARIES)
    return tuple(error for error in errors if error.level in waiting)
