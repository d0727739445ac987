"""Which build a stored scan recommends for each cell. Locks, constraints and the dashboard's advice all ask here."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from checks.model.cell import Verdict
from checks.model.finding import Finding
from checks.model.level import Level
from checks.model.report import CellReport, Offer, WatchReport
from checks.model.wording import count

PRUNING_NOTICE = 7  # nights; an index that keeps few nights gives a quarter of them


@dataclass(frozen=True)
class Recommendation:
    """With no `offer`, either nothing is good (`errors` say why) or the scan could not tell."""

    offer: Offer | None
    errors: tuple[Finding, ...]  # the unmuted errors that name the cell
    is_earlier: bool = False  # the offer is an earlier scan's, since the last one could not tell
    pruning: str | None = None  # a warning that the index is about to prune the offer

    @property
    def nothing_is_good(self) -> bool:
        return self.offer is None and bool(self.errors)


def recommend(report: WatchReport, cell: CellReport) -> Recommendation:
    """Return the cell's last good build, unless an unmuted error names that very build."""
    errors = errors_naming(report, cell)
    offer = cell.last_good or cell.earlier_good
    if offer is None or errors_against(offer, cell, errors):
        return Recommendation(None, errors)
    return Recommendation(offer, errors, cell.last_good is None, pruning_warning(report, offer))


def errors_naming(report: WatchReport, cell: CellReport) -> tuple[Finding, ...]:
    name = cell.cell.name
    return tuple(finding for finding in report.findings if finding.is_error and name in finding.cells)


def errors_against(offer: Offer, cell: CellReport, errors: tuple[Finding, ...]) -> list[Finding]:
    """Return those of a cell's errors that are about the offer.

    A stale cell's errors of metadata are about the target that it does not get. All others are about what it gets.
    """
    if not _is_what_it_gets(offer, cell):
        return []
    return [error for error in errors if cell.verdict is not Verdict.STALE or error.level is not Level.METADATA]


def _is_what_it_gets(offer: Offer, cell: CellReport) -> bool:
    if offer.resolution and cell.resolution:
        return offer.resolution.files == cell.resolution.files
    gets = cell.gets or {}
    return all(name in gets and gets[name].version == version for name, version in offer.install.items())


def pruning_warning(report: WatchReport, offer: Offer) -> str | None:
    """Warn of a build that is among the oldest few that the index lists, while newer nights keep coming."""
    nights = report.listed_nights
    if offer.night not in nights[:-1]:
        return None
    older = nights.index(offer.night)
    if older >= max(1, min(PRUNING_NOTICE, len(nights) // 4)) or len(nights) < 3:
        return None
    place = f"has only {count(older, 'night')} before it" if older else "is the oldest"
    return (
        f"About to be pruned: the index lists {len(nights)} nights, and the build of {offer.night} {place}. "
        f"If the index keeps no more than that, it goes within {count(older + 1, 'night')}."
    )


def for_storing(report: WatchReport, previous: Callable[[], WatchReport | None]) -> WatchReport:
    """Add what `recommend` needs once the report is stored. `previous` is called only if a cell is undecided.

    A constraints file must not lose its pins for as long as an index is down, so such a cell keeps its last good build.
    """
    nights = {night for cell in report.cells if cell.verdict is not Verdict.RETIRED for night in cell.nights}
    before = previous() if any(map(_is_undecided, report.cells)) else None
    cells = tuple(
        replace(cell, earlier_good=_still_good(before, cell)) if before and _is_undecided(cell) else cell
        for cell in report.cells
    )
    return replace(report, cells=cells, listed_nights=tuple(sorted(nights)))


def _is_undecided(cell: CellReport) -> bool:
    waits = cell.binaries == "waiting" or bool(cell.unfinished)
    return not cell.offers and (cell.verdict is Verdict.UNKNOWN or waits)


def _still_good(before: WatchReport, cell: CellReport) -> Offer | None:
    earlier = before.by_name.get(cell.cell.name)
    offer = recommend(before, earlier).offer if earlier else None
    if offer is None or cell.verdict is Verdict.UNKNOWN:
        return offer
    return offer if offer.night in cell.nights and not _is_what_it_gets(offer, cell) else None
