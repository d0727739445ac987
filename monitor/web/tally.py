"""Counts over a report's cells and findings. Headlines, colours, badges and metrics all come from here."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Literal

from checks.model.cell import Verdict, as_globs
from checks.model.finding import Finding, Level, Severity, Skip
from checks.model.report import WatchReport
from checks.model.status import CellStatus, Health, cell_statuses

State = Literal["none", "error", "unknown", "muted", "warning", "ok"]


@dataclass(frozen=True)
class Tally:
    report: WatchReport | None

    @cached_property
    def by_name(self) -> dict[str, CellStatus]:
        return cell_statuses(self.report) if self.report else {}

    @cached_property
    def cells(self) -> list[CellStatus]:
        return list(self.by_name.values())

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings if self.report else ()

    @property
    def unchecked(self) -> tuple[Finding, ...]:
        """The open findings that the scan could not look for."""
        return self.report.unchecked if self.report else ()

    @cached_property
    def healths(self) -> Counter[Health]:
        return Counter(status.health for status in self.cells)

    @cached_property
    def verdicts(self) -> Counter[Verdict]:
        return Counter(status.report.verdict for status in self.cells)

    @property
    def judged(self) -> int:
        return len(self.cells) - self.healths[Health.RETIRED]

    @property
    def bad(self) -> int:
        return self.healths[Health.BAD]

    @cached_property
    def checked(self) -> dict[Level, int]:
        """In how many cells each level ran, for those that ran anywhere."""
        cells = Counter(level for status in self.cells for level in status.report.checked)
        return {level: cells[level] for level in Level if cells[level]}

    @cached_property
    def skipped(self) -> dict[Skip, list[str]]:
        """The cells in which each thing was left out."""
        cells: dict[Skip, list[str]] = {}
        for name, status in self.by_name.items():
            for skip in status.report.skipped:
                cells.setdefault(skip, []).append(name)
        return cells

    @cached_property
    def state(self) -> State:
        if not self.report:
            return "none"
        if self.unmuted(Severity.ERROR):
            return "error"
        if self.healths[Health.UNKNOWN] or not self.report.complete or not self.judged:
            return "unknown"
        if self.bad or any(finding.severity is Severity.ERROR for finding in self.findings):
            return "muted"
        return "warning" if self.unmuted(Severity.WARNING) else "ok"

    def unmuted(self, severity: Severity) -> int:
        return sum(finding.severity is severity and finding.muted is None for finding in self.findings)

    @cached_property
    def globs(self) -> Callable[[tuple[str, ...]], list[str]]:
        """Names cells by a few globs. That looks at every cell, and each cell's page asks for it, so it is kept."""
        return cache(partial(as_globs, among=self.by_name))
