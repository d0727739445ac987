"""What a report means: which findings are muted, whether a cell is good, and which build is recommended.

Pins, advice, pages, badges and alerts all ask here. Mutes are applied again whenever a stored report is read.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum

from checks.model.cell import Cell, Verdict
from checks.model.finding import Finding, Level, errors_among
from checks.model.groups import grouped
from checks.model.policy import Mute
from checks.model.report import CellReport, Offer, WatchReport
from checks.model.wording import count, listing

PRUNING_NOTICE = 7  # nights; an index that keeps few nights gives a quarter of them
_EVERY_CELL = "*/*/*"  # stands for a finding that names no cell


class Health(StrEnum):
    GOOD = "good"
    BAD = "bad"
    UNKNOWN = "unknown"
    RETIRED = "retired"


@dataclass(frozen=True, slots=True)
class CellStatus:
    report: CellReport
    findings: tuple[Finding, ...] = ()  # all that name it, worst first
    unchecked: tuple[Finding, ...] = ()  # open findings that name it, which this scan could not look for
    recommended: Offer | None = None  # with none, either `nothing_is_good` or `is_undecided`
    pruning: str | None = None  # a warning that the index is about to prune the recommended build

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
        return Health.UNKNOWN if verdict is Verdict.UNKNOWN or self.report.waiting else Health.GOOD

    @property
    def is_good(self) -> bool:
        return self.health is Health.GOOD

    @property
    def is_muted(self) -> bool:
        """Whether errors name it, and all of them are muted."""
        return not self.errors and bool(errors_among(self.findings))

    @property
    def label(self) -> str:
        """Its verdict; or `error` or `waiting`, where the verdict would hide that it is not good."""
        verdict = self.report.verdict
        if self.health is Health.BAD and not verdict.is_bad:
            return "error"
        return "waiting" if self.health is Health.UNKNOWN and verdict is not Verdict.UNKNOWN else verdict.value

    @property
    def is_earlier(self) -> bool:
        """Whether the recommended build is an earlier scan's, since the last one could not tell."""
        return self.recommended is not None and self.recommended is self.report.earlier_good

    @property
    def is_undecided(self) -> bool:
        """Whether no build is recommended only because a source did not answer, or a check still waits."""
        cell = self.report
        is_open = self.health is Health.UNKNOWN or cell.verdict is Verdict.UNKNOWN or cell.last_good_unknown
        return self.recommended is None and is_open

    @property
    def nothing_is_good(self) -> bool:
        return self.recommended is None and self.health is Health.BAD and not self.is_undecided

    @property
    def held_back_by(self) -> tuple[Finding, ...]:
        """The errors, muted or not, that keep a newer build from being recommended."""
        return tuple(errors_among(self.findings if self.is_good else self.findings + self.unchecked))

    def errors_against(self, offer: Offer) -> list[Finding]:
        """Return the errors that are about an offer of the cell.

        A stale cell's errors of metadata are about the target that it does not get. All others are about what it gets.
        """
        errors = self.errors
        if not (errors and self.report.installs(offer)):
            return [error for error in (*errors, *self.unchecked) if error.is_error and error.key in offer.despite]
        is_stale = self.report.verdict is Verdict.STALE
        return [error for error in errors if not (is_stale and error.level is Level.METADATA)]


def cell_statuses(report: WatchReport) -> dict[str, CellStatus]:
    """Derive the status of every cell, by name and in the report's order. Apply mutes to the report first."""
    naming = grouped((name, finding) for finding in report.findings for name in finding.cells)
    statuses = {}
    for name, cell in report.by_name.items():
        unchecked = tuple(finding for finding in report.unchecked if name in finding.cells)
        status = CellStatus(cell, tuple(naming[name]), unchecked)
        offer = _recommended(status)
        pruning = pruning_notice(report.listed_nights, offer.night) if offer else None
        statuses[name] = replace(status, recommended=offer, pruning=pruning)
    return statuses


def _recommended(status: CellStatus) -> Offer | None:
    """Pick the last good build, unless an error names that very build."""
    cell = status.report
    for offer in filter(None, (*cell.offers[-1:], cell.earlier_good)):
        if not status.errors_against(offer):
            return offer
    # Every listed build has the error, and someone has said that it does not matter.
    return cell.if_muted if status.is_good else None


def pruning_notice(listed: Sequence[date], night: date | None) -> str | None:
    """Warn of a build that is among the oldest few that the index lists, while newer nights keep coming."""
    if len(listed) < 3 or night not in listed[: max(1, min(PRUNING_NOTICE, len(listed) // 4))]:
        return None
    older = listed.index(night)
    place = f"has only {count(older, 'night')} before it" if older else "is the oldest"
    return (
        f"About to be pruned: the index lists {len(listed)} nights, and the build of {night} {place}. "
        f"If the index keeps no more than that, it goes within {count(older + 1, 'night')}."
    )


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
