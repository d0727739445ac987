"""Open findings that a scan could not look for: a host was down, or another fault kept their check from running."""

from collections.abc import Iterator
from dataclasses import replace

from checks.matrix.context import WatchContext
from checks.model.cell import Verdict
from checks.model.finding import Finding, Severity
from checks.model.report import WatchReport


def unchecked_findings(watch: WatchContext, report: WatchReport, last: WatchReport | None) -> Iterator[Finding]:
    """Yield each open error and warning, cut down to the cells in which this scan could not look for it."""
    named = {finding.key: finding.cells for finding in report.findings}
    hidden: dict[tuple[str, str | None], Finding] = {}

    def is_hidden(finding: Finding, name: str) -> bool:
        cell = report.by_name.get(name)
        return bool(cell and (cell.verdict is Verdict.UNKNOWN or finding.check in cell.unfinished | report.unfinished))

    for finding in (*(last.unchecked if last else ()), *watch.memory.open_findings):
        if finding.severity is Severity.INFO or finding.check in report.always_run:
            continue
        first = hidden.get(finding.key) or replace(finding, cells=())
        cells = {name for name in finding.cells if is_hidden(finding, name)}.difference(named.get(finding.key, ()))
        if cells or (not finding.cells and finding.key not in named and report.undecided(finding.check, ())):
            in_order = tuple(name for name in report.by_name if name in cells or name in first.cells)
            since = first.unchecked_since or watch.memory.scanned_at
            hidden[finding.key] = replace(first, cells=in_order, unchecked_since=since)
    yield from sorted(hidden.values(), key=lambda finding: -finding.severity.rank)
