"""The newest night that is good in every cell of a watch."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from checks.matrix.context import WatchContext
from checks.model.build import Build
from checks.model.cell import Cell, Verdict
from checks.model.status import CellStatus

MOST_SCANS = 30


class GoodNight(NamedTuple):
    night: date
    builds: Mapping[Cell, Sequence[Build]]  # the tracked ones that each cell is recommended

    @property
    def versions(self) -> set[tuple[str, str]]:
        return {(build.name, build.version) for builds in self.builds.values() for build in builds}


def judged(statuses: Mapping[str, CellStatus]) -> list[CellStatus]:
    return [status for status in statuses.values() if status.report.verdict is not Verdict.RETIRED]


def tracked_builds(context: WatchContext, cells: Sequence[Cell]) -> dict[str, set[Build]]:
    """Collect the files with a night that any of the cells could install, by tracked package."""
    builds: dict[str, set[Build]] = {}
    for cell in cells:
        files = context.variant_files(cell)
        for name in files.tracked:
            builds.setdefault(name, set()).update(build for build in files.fitting(name, cell) if build.night)
    return builds


def newest_good_night(
    context: WatchContext, scan_up_to: Callable[[date | None], Mapping[str, CellStatus]], last: date | None = None
) -> GoodNight | None:
    """Lower the last night that may be recommended until the cells agree. None if a cell has no good build left.

    A package that was not built on a night counts with its build before, so each keeps its own pace.
    """
    for _ in range(MOST_SCANS):
        offered = {status.cell: _offered(context, status, last) for status in judged(scan_up_to(last))}
        if not offered or not all(offered.values()):
            return None
        listed = tracked_builds(context, list(offered))
        builds = {build for of_cell in offered.values() for build in of_cell}
        newest = max(map(_night, builds))
        missed = min(
            (_night(other) for build in builds for other in listed[build.name] if _replaces(other, build)),
            default=date.max,
        )
        if newest < missed:
            return GoodNight(newest, offered)
        last = missed - timedelta(days=1)
    return None


def _offered(context: WatchContext, status: CellStatus, last: date | None) -> list[Build]:
    """Find the listed files of a cell's recommended build; none unless all are listed."""
    files, found = context.variant_files(status.cell), []
    for name, version in status.recommended.install.items() if status.recommended else ():
        listed = (build for build in files.fitting(name, status.cell) if build.version == version and build.night)
        if not (build := next((build for build in listed if _night(build) <= (last or date.max)), None)):
            return []
        found.append(build)
    return found


def _night(build: Build) -> date:
    return build.night or date.min


def _replaces(other: Build, build: Build) -> bool:
    """The files of one undated version may arrive on different days."""
    return _night(other) > _night(build) and (other.dated or other.release > build.release)
