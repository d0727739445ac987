"""Muting: the stage after judging, which is applied again whenever a stored report is read."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date

from checks.model.finding import Finding
from checks.model.policy import Mute
from checks.model.report import WatchReport
from checks.model.wording import listing

_EVERY_CELL = "*/*/*"  # stands for a finding that names no cell


def apply_mutes(report: WatchReport, mutes: Sequence[Mute], today: date) -> WatchReport:
    """Mark the findings that `mutes` cover, and put them last. Marks of other mutes are removed."""
    findings = (mute_finding(report.name, finding, mutes, today) for finding in report.findings)
    ordered = sorted(findings, key=lambda finding: (finding.muted is not None, -finding.severity.rank))
    unchecked = (mute_finding(report.name, finding, mutes, today) for finding in report.unchecked)
    return replace(report, findings=tuple(ordered), unchecked=tuple(unchecked))


def mute_finding(watch: str, finding: Finding, mutes: Iterable[Mute], today: date) -> Finding:
    """Mark a finding as muted if `mutes` cover all its cells. If the fault spreads to other cells, it alerts again."""
    covering = covering_mutes(watch, finding, mutes, today)
    evidence = tuple(line for line in finding.evidence if line != _partly_muted(finding.not_muted))
    uncovered = [place for place in (*finding.cells, *finding.gaps) if place not in covering]
    if covering and not uncovered:
        reasons = dict.fromkeys(mute.reason for mute in covering.values() if mute.reason)
        return replace(finding, muted="; ".join(reasons), evidence=evidence, not_muted=())
    notes, not_muted = ([_partly_muted(uncovered)], uncovered) if covering else ([], [])
    return replace(finding, muted=None, evidence=(*evidence, *notes), not_muted=tuple(not_muted))


def _partly_muted(uncovered: Sequence[str]) -> str:
    return f"A mute covers some of these cells, but not {listing(uncovered, 4)}"


def covering_mutes(watch: str, finding: Finding, mutes: Iterable[Mute], today: date) -> dict[str, Mute]:
    """Map each muted cell or gap of a finding to its mute. The key is empty for a finding that names none."""
    relevant = [mute for mute in mutes if mute.concerns(watch, finding, today)]
    places = (*finding.cells, *finding.gaps) or ("",)
    return {place: mute for place in places for mute in reversed(relevant) if mute.covers(place or _EVERY_CELL)}
