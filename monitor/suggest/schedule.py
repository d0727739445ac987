"""What a listing shows of a project's pace, the hour at which it is done, and the cells that it has given up."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from math import ceil
from statistics import median_high
from typing import TypeVar

from checks.matrix.cells import RETIRES_AFTER
from checks.matrix.context import WatchContext
from checks.matrix.nights import is_prerelease
from checks.matrix.published import Published
from checks.model.build import Build
from checks.model.cell import Cell
from checks.model.groups import grouped
from checks.model.policy import NEVER, Policy
from monitor.suggest.file import Suggestion

T = TypeVar("T", int, timedelta)

NIGHTS_LOOKED_AT = 30
FEWEST_NIGHTS = 3  # from which a habit can be told
WEEK = 7
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def follows_releases(published: Published) -> bool:
    """Tell whether a tracked package is built only when it is released."""
    return any(map(_is_release_paced, _recent_files(published)))


def learn_pace(suggestion: Suggestion, published: Published) -> None:
    """Add the keys in which the tracked packages' nights differ from the defaults."""
    packages = _recent_files(published)
    ends = [_usual(ends) for builds in packages if len(ends := _upload_ends(builds)) >= FEWEST_NIGHTS]
    is_late = bool(ends) and max(ends) >= DAY  # the night is then not there when it falls due
    if (gap := max(map(_usual_gap, packages), default=0)) > Policy.max_age_days + 1:
        suggestion.add("max_age_days", gap + gap // 2, f"builds are up to {gap} days apart")
    elif packages and all(map(_has_no_gaps, packages)):
        suggestion.add("max_age_days", int(is_late), "no listed night was missed, so a missed one is an error")
    if any(map(_builds_every_commit, packages)):
        suggestion.add("lag_days", 1, "there are several versions a day, so cells need not have the same one")
    elif is_late:
        suggestion.add("lag_days", 1, "a night's uploads end on the next day")
    elif ends and len(ends) == len(packages) and (hour := ceil(max(ends) / HOUR) + 1) < 24:
        end = (datetime.min.replace(tzinfo=UTC) + max(ends)).time()
        suggestion.add("ready_by", f"{hour:02}:00", f"UTC; uploads nearly always end by {end:%H:%M}")


def learn_retired(suggestion: Suggestion, context: WatchContext) -> None:
    """Retire the cells that were given up, unless they have retired themselves."""
    given_up = _cells_left_behind(context) if context.policy.max_age == NEVER else _abandoned_cells(context)
    if cells := [cell for cell in given_up if cell not in context.matrix.retired]:
        globs = context.globs([cell.name for cell in (*cells, *context.matrix.retired)])
        last = max(context.matrix.built[cell] for cell in cells)
        suggestion.add("retired", globs, f"last built on {last}; if that is a fault, delete this line")


def _recent_files(published: Published) -> list[list[Build]]:
    """Give each package's files of its last nights."""
    recent = [(builds, _nights(builds)[-NIGHTS_LOOKED_AT:]) for builds in published.everything.values()]
    return [[build for build in builds if build.night in nights] for builds, nights in recent if nights]


def _nights(builds: Iterable[Build]) -> list[date]:
    return sorted({build.night for build in builds if build.night})


def _usual(values: Sequence[T]) -> T:
    """Take the largest value, less the top tenth: an outage is no habit."""
    return sorted(values)[-1 - (len(values) + 5) // 10]


def _gaps(builds: Sequence[Build]) -> list[int]:
    return [(later - earlier).days for earlier, later in pairwise(_nights(builds))]


def _has_no_gaps(builds: Sequence[Build]) -> bool:
    """It takes a week of nights to show that weekends are built too."""
    return len(gaps := _gaps(builds)) >= WEEK - 1 and max(gaps) == 1


def _usual_gap(builds: Sequence[Build]) -> int:
    """Find the longest wait for a build that is no stall, in days; 0 if there are too few to tell."""
    gaps = _gaps(builds)
    return min(_usual(gaps), max(WEEK, 2 * median_high(gaps))) if len(gaps) >= FEWEST_NIGHTS - 1 else 0


def _is_release_paced(builds: Sequence[Build]) -> bool:
    """Tell whether these are finished releases that come neither daily nor weekly."""
    newest = max(builds, key=lambda build: (build.night, build.release))
    mostly_prereleases = 2 * sum(is_prerelease(build.version) for build in builds) > len(builds)
    if newest.dated or (mostly_prereleases and is_prerelease(newest.version)):
        return False
    gaps = _gaps(builds)
    return len(gaps) < FEWEST_NIGHTS - 1 or _usual(gaps) > WEEK + 1


def _builds_every_commit(builds: Sequence[Build]) -> bool:
    versions = grouped({(build.night, build.release) for build in builds})
    return not builds[0].dated and median_high(map(len, versions.values())) > 1


def _upload_ends(builds: Sequence[Build]) -> list[timedelta]:
    """List, for each night or version, how long after the start of its first day its last file came."""
    batches = grouped((build.night if build.dated else build.release, build) for build in builds)
    ends = [
        max(uploads) - datetime.combine(_nights(batch)[0], time.min, UTC)
        for batch in batches.values()
        if (uploads := [build.uploaded_at for build in batch if build.uploaded_at])
    ]
    return [max(end, timedelta()) for end in ends if end < 2 * DAY]  # later than that, it is the time of a copy


def _abandoned_cells(context: WatchContext) -> list[Cell]:
    """Find the cells that have missed three builds over a week, or two over a fortnight."""
    nights = _nights(build for builds in _recent_files(context.published) for build in builds)

    def is_abandoned(last: date) -> bool:
        missed = sum(night > last for night in nights)
        return missed >= 2 and max(nights) - last >= (timedelta(days=WEEK) if missed > 2 else RETIRES_AFTER)

    return [cell for cell, last in context.matrix.built.items() if is_abandoned(last)]


def _cells_left_behind(context: WatchContext) -> list[Cell]:
    """Find the cells that lack a release which has been out for a fortnight."""
    settled = [target for target in context.targets.values() if context.policy.today - target.night >= RETIRES_AFTER]
    return [
        cell
        for cell in context.matrix.built
        for target in settled
        if target.name in (files := context.variant_files(cell)).tracked
        and not any(map(target.accepts, files.fitting(target.name, cell)))
    ]
