"""What changed from one night to another, gathered over all cells."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from checks.changes import wording
from checks.changes.diff import compare_resolutions
from checks.model.cell import Cell, Verdict
from checks.model.report import CellReport, WatchReport
from checks.model.status import CellStatus, Health
from monitor.history.queries import Night


class NightRecord(NamedTuple):
    """What history holds of one night."""

    rows: Mapping[str, Night]
    report: WatchReport | None

    def cell(self, name: str) -> CellReport | None:
        return self.report.by_name.get(name) if self.report else None


class Change(NamedTuple):
    text: str
    url: str | None = None  # put together by the monitor


class ChangeGroup(NamedTuple):
    """The changes that exactly these cells share."""

    cells: tuple[str, ...]
    changes: list[Change]


def compare_nights(old: NightRecord, new: NightRecord, repositories: Mapping[str, str]) -> list[ChangeGroup]:
    """Compare what each cell's command got; where that was not stored, what was built."""
    found: list[tuple[str, Change]] = []
    growth: dict[str, dict[str, float]] = {}
    for name, row in new.rows.items():
        before, after = old.cell(name), new.cell(name)
        if before and after and before.resolution and after.resolution:
            diff = compare_resolutions(before.resolution, after.resolution, repositories)
            changes = [Change(wording.describe_package(package)) for package in diff.packages]
            changes += (Change(wording.describe_requirement(pin)) for pin in wording.notable_requirements(diff))
            changes += (Change(wording.describe_commits(commits), commits.url) for commits in diff.commits)
            if row.version and not after.verdict.is_bad:
                changes += _gpu_changes(before, after)
        else:
            changes = list(_coarse_changes(old.rows.get(name), row, before, after))
        found += ((name, change) for change in changes)
        if row.size and name in old.rows and (size := old.rows[name].size):
            growth.setdefault(Cell.parse(name).variant, {})[name] = row.size / size - 1
    for of_variant in growth.values():
        if notable := {name: change for name, change in of_variant.items() if abs(change) >= 0.01}:
            ends = dict.fromkeys(f"{extreme(notable.values()):+.0%}" for extreme in (min, max))
            change = Change(f"Size of the tracked files: {' to '.join(ends)}")
            found += ((name, change) for name in notable)
    return _grouped(found)


def changes_since_last_good(cells: Iterable[CellStatus]) -> list[ChangeGroup]:
    """Gather what the bad cells' builds changed. A build that cannot be installed is in no night's comparison."""
    bad = (status for status in cells if status.health is Health.BAD)
    return _grouped((status.cell.name, Change(text)) for status in bad for text in status.report.changes)


def _grouped(changes: Iterable[tuple[str, Change]]) -> list[ChangeGroup]:
    """Group the changes of cells by who shares them. The widest group comes first."""
    cells_of: dict[Change, set[str]] = {}
    for name, change in changes:
        label = f"+{name.partition('/')[0]}"  # left out, so that variants share their changes
        cells_of.setdefault(change._replace(text=change.text.replace(label, "")), set()).add(name)
    groups: dict[tuple[str, ...], list[Change]] = {}
    for change, names in cells_of.items():
        groups.setdefault(tuple(sorted(names)), []).append(change)
    return sorted((ChangeGroup(*group) for group in groups.items()), key=lambda group: -len(group.cells))


def _gpu_changes(old: CellReport, new: CellReport) -> Iterator[Change]:
    if old.offers and new.offers and None not in (old.offers[0].gpus, new.offers[0].gpus):
        had, has = ((*(cell.offers[0].gpus or ()), *cell.offers[0].ptx) for cell in (old, new))
        for verb, these, those in (("lost", had, has), ("gained", has, had)):
            if targets := [target for target in these if target not in those]:
                yield Change(f"GPU code {verb}: {', '.join(targets)}")


def _coarse_changes(
    old_row: Night | None, new_row: Night, old: CellReport | None, new: CellReport | None
) -> Iterator[Change]:
    """Tell the little that is known where either night has no resolution."""
    failed, fails = (cell is not None and cell.verdict is Verdict.FAILS for cell in (old, new))
    if old and new and failed != fails and Verdict.UNKNOWN not in (old.verdict, new.verdict):
        yield Change("The command began to fail" if fails else "The command stopped failing")
    if new_row.version and new_row.version != (old_row and old_row.version):
        earlier = f"{old_row.version} → " if old_row and old_row.version else ""
        yield Change(f"Built: {earlier}{new_row.version}")
