"""Which levels each cell is checked at."""

from collections.abc import Iterable

from checks.matrix.context import WatchContext
from checks.model.cell import Cell, matches_any
from checks.model.finding import Finding, Severity
from checks.model.level import Level
from checks.model.policy import Policy


def sampled_levels(policy: Policy) -> frozenset[Level]:
    """Name the levels that the watch asks for in one Python of each variant and platform."""
    settings = {Level.LIBRARIES: policy.inspect, Level.SMOKE: policy.smoke}
    return frozenset(level for level, setting in settings.items() if setting == "sample")


def levels_of(watch: WatchContext, cell: Cell) -> frozenset[Level]:
    """Name the levels that a cell is checked at. One with an open error at a sampled level stays in the sample."""
    policy, levels = watch.policy, {Level.METADATA}
    if policy.inspect == "sample":
        levels.add(Level.IMPORTS)
    elif matches_any(cell.name, policy.inspect):
        levels |= {Level.IMPORTS, Level.LIBRARIES}
    if policy.smoke != "sample" and matches_any(cell.name, policy.smoke):
        levels.add(Level.SMOKE)
    if sampled := sampled_levels(policy):
        levels |= sampled if cell in watch.sample else sampled & levels_with_errors(watch.open_findings_of(cell))
    return frozenset(levels)


def levels_with_errors(findings: Iterable[Finding]) -> set[Level]:
    return {finding.level for finding in findings if finding.severity is Severity.ERROR}
