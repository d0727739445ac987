"""Which build a stored scan recommends for each cell. Locks, constraints and the dashboard's advice all ask here."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from checks.model.cell import Verdict
from checks.model.finding import Finding
from checks.model.level import Level
from checks.model.report import CellReport, Offer, WatchReport
from checks.model.status import CellStatus, cell_statuses
from checks.model.wording import count

PRUNING_NOTICE = 7  # nights; an index that keeps few nights gives a quarter of them


class Recommendation(NamedTuple):
    """With no `offer`, either nothing is good (the cell's errors say why) or the scan could not tell."""

    status: CellStatus
    offer: Offer | None = None
    is_earlier: bool = False  # the offer is an earlier scan's, since the last one could not tell
    pruning: str | None = None  # a warning that the index is about to prune the offer

    @property
    def is_undecided(self) -> bool:
        """Whether the scan found no good build only because a source did not answer, or a check still waits."""
        cell = self.status.report
        waits = cell.last_good_unknown or bool(self.status.suspected and not self.status.errors)
        return self.offer is None and (cell.verdict is Verdict.UNKNOWN or waits)

    @property
    def nothing_is_good(self) -> bool:
        is_bad = bool(self.status.errors) or self.status.report.verdict.is_bad
        return self.offer is None and is_bad and not self.is_undecided


def recommendations(report: WatchReport) -> dict[str, Recommendation]:
    """Give each cell its last good build, unless an error names that very build. Apply mutes to the report first."""
    return {name: _recommend(status, report.listed_nights) for name, status in cell_statuses(report).items()}


def _recommend(status: CellStatus, listed_nights: Sequence[date]) -> Recommendation:
    cell = status.report
    for offer in filter(None, (cell.last_good, cell.earlier_good)):
        if not errors_against(offer, status):
            return Recommendation(status, offer, offer is cell.earlier_good, _pruning(listed_nights, offer.night))
    if status.is_good and status.is_muted and cell.resolution and not cell.last_good_unknown:
        # Every listed build has the error, and someone has said that it does not matter.
        versions = {file.name: file.version for file in cell.resolution.files if file.name in cell.tracked}
        return Recommendation(status, Offer(cell.cell, cell.night, versions, cell.command, resolution=cell.resolution))
    return Recommendation(status)


def errors_against(offer: Offer, status: CellStatus) -> list[Finding]:
    """Return the errors that are about an offer of the cell, or about the same build for another Python.

    A stale cell's errors of metadata are about the target that it does not get. All others are about what it gets.
    """
    errors = (*status.errors, *status.suspected)
    if not (errors and _is_what_it_gets(offer, status.report)):
        return []
    is_stale = status.report.verdict is Verdict.STALE
    return [error for error in errors if not (is_stale and error.level is Level.METADATA)]


def _is_what_it_gets(offer: Offer, cell: CellReport) -> bool:
    if offer.resolution and cell.resolution:
        return offer.resolution.files == cell.resolution.files
    gets = cell.gets or {}
    return all(name in gets and gets[name].version == version for name, version in offer.install.items())


def _pruning(listed: Sequence[date], night: date | None) -> str | None:
    """Warn of a build that is among the oldest few that the index lists, while newer nights keep coming."""
    if len(listed) < 3 or night not in listed[: max(1, min(PRUNING_NOTICE, len(listed) // 4))]:
        return None
    older = listed.index(night)
    place = f"has only {count(older, 'night')} before it" if older else "is the oldest"
    return (
        f"About to be pruned: the index lists {len(listed)} nights, and the build of {night} {place}. "
        f"If the index keeps no more than that, it goes within {count(older + 1, 'night')}."
    )


def for_storing(report: WatchReport, previous: Callable[[], WatchReport | None]) -> WatchReport:
    """Add what `recommendations` needs of a stored report. `previous` is called only if a cell is undecided.

    A constraints file must not lose its pins for as long as an index is down, so such a cell keeps its last good build.
    """
    nights = {night for cell in report.cells if cell.verdict is not Verdict.RETIRED for night in cell.nights}
    undecided = {name for name, found in recommendations(report).items() if found.is_undecided}
    earlier = recommendations(before) if undecided and (before := previous()) else {}
    cells = tuple(
        replace(cell, earlier_good=_still_good(earlier[name].offer, cell))
        if name in undecided and name in earlier
        else cell
        for name, cell in report.by_name.items()
    )
    return replace(report, cells=cells, listed_nights=tuple(sorted(nights)))


def _still_good(offer: Offer | None, cell: CellReport) -> Offer | None:
    if offer is None or cell.verdict is Verdict.UNKNOWN:
        return offer
    return offer if offer.night in cell.nights and not _is_what_it_gets(offer, cell) else None
