"""One night as it was: its matrix, its findings, and what changed from the night before in all cells."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from sqlmodel import Session

from checks.changes import wording
from checks.changes.diff import added_and_removed, compare_resolutions
from checks.model.cell import Cell, Verdict, cell_order
from checks.model.finding import Finding, Severity
from checks.model.groups import grouped
from checks.model.report import CellReport, WatchReport
from checks.model.status import CellStatus, Health, apply_mutes
from checks.model.wording import count, listing
from monitor.errors import NotFoundError
from monitor.history import queries
from monitor.history.calendar import Calendar, Mark
from monitor.history.nights import DAY, night_judged, night_report
from monitor.history.queries import Night
from monitor.history.tables import FindingSpan
from monitor.web.matrix import TROUBLE, Grid, Tile
from monitor.web.render import Page, watch_route
from monitor.web.site import Site
from monitor.web.status import Tally, WatchStatus

ROWS_SHOWN = 5  # of the cells that were not good; all other rows are folded
_MARKS = {Health.GOOD: Mark.GOOD, Health.UNKNOWN: Mark.UNKNOWN}
_SIGNS = {
    Mark.GOOD: "ok",
    Mark.MENDED: "mended",
    Mark.MISSING: "not-built",
    Mark.BUILT: "not-judged",
    Mark.UNKNOWN: "unknown",
    Mark.QUIET: "not-due",
}


class NightRecord(NamedTuple):
    rows: Mapping[str, Night]
    report: WatchReport | None


class Change(NamedTuple):
    text: str
    url: str | None = None  # put together by the monitor


ChangeGroup = tuple[tuple[str, ...], list[Change]]  # cells, and the changes that exactly they share


def night_page(site: Site, status: WatchStatus, night: date) -> Page:
    nights = status.nights
    if status.report is None or night not in nights:
        known = f"; it has those from {nights[0]} to {nights[-1]}" if nights else ""
        raise NotFoundError(f"The watch {status.name} has no night {night}{known}.")
    with site.database.read() as session:
        calendar = Calendar.read(session, status.report, status.is_nightly, night, night)
        record = _read(session, status, night)
        before = queries.night_before(session, status.name, night)
        earlier = _read(session, status, before) if before else None
        spans = queries.spans_of_night(session, status.name, night)
    # A night that is still being judged follows today's mutes, as the overview does.
    judged = {night_judged(status.report, cell) for cell in status.report.cells}
    is_current = night >= status.report.due or night in judged
    report = record.report
    tally = Tally(apply_mutes(report, site.mutes(), status.now.date()) if report and is_current else report)
    marks = {name: calendar.marks(name)[0] for name in {*calendar.first_nights, *tally.by_name}}
    marks = {name: mark for name, mark in marks.items() if mark is not Mark.BLANK}
    cells = sorted(map(Cell.parse, marks), key=cell_order)
    tiles = [_tile(cell, marks[cell.name], record.rows.get(cell.name), tally.by_name.get(cell.name)) for cell in cells]
    wrong = [tile for tile in tiles if marks[tile.cell.name] in TROUBLE]
    wrong.sort(key=lambda tile: (not tile.is_bad, TROUBLE.index(marks[tile.cell.name])))
    built = [tile.cell for tile in wrong or tiles if (row := record.rows.get(tile.cell.name)) and row.version]
    reported = {finding.key for finding in tally.findings}
    spans = [span for span in spans if (span.check, span.package) not in reported]
    traced_back = [found for found, _ in _by_finding(spans, night, seen=False) if found.severity is Severity.ERROR]
    state, headline = _outcome(night, tiles, marks, tally, len(traced_back))
    # Years of releases leave thousands of such nights between them.
    is_empty = night < calendar.first_scanned and not record.rows and Mark.MISSING not in marks.values()
    bad = (cell for cell in tally.cells if cell.health is Health.BAD)
    since_good = ((cell.cell.name, Change(text)) for cell in bad for text in cell.report.changes)
    context = {
        "status": status,
        "night": night,
        "is_current": is_current,
        "was_judged": any(row.verdict for row in record.rows.values()),
        "state": state,
        "headline": headline,
        "tally": tally,
        "matrix": Grid(() if is_empty else tiles),
        "shown": wrong[:ROWS_SHOWN],
        "folded": [*wrong[ROWS_SHOWN:], *(tile for tile in tiles if marks[tile.cell.name] not in TROUBLE)],
        "rows": record.rows,
        "also_open": _by_finding(spans, night, seen=True),
        "traced_back": traced_back,
        "before": before,
        "changes": _compare_nights(earlier, record, status.watch.repositories) if earlier else [],
        "since_last_good": _grouped(since_good),  # a build that cannot be installed is in no comparison
        "diff": _to_compare(site, status.name, built, night),
        "previous": night - DAY if night > nights[0] else None,
        "following": night + DAY if night < nights[-1] else None,
    }
    return Page(watch_route(status.name, "nights", night.isoformat()), "night.html", context)


def _read(session: Session, status: WatchStatus, night: date) -> NightRecord:
    rows = {row.cell: row for row in queries.nights(session, status.name, night, night)}
    return NightRecord(rows, night_report(session, status.name, night))


def _to_compare(site: Site, watch: str, cells: Iterable[Cell], night: date) -> tuple[Cell, date] | None:
    """Choose the first of these cells that had a build before, with its night. `diff` takes no night without one."""
    with site.database.read() as session:
        earlier = ((cell, queries.night_before(session, watch, night, built_for=cell.name)) for cell in cells)
        return next(((cell, old) for cell, old in earlier if old), None)


def _tile(cell: Cell, mark: Mark, row: Night | None, status: CellStatus | None) -> Tile:
    """Draw a bad cell by its verdict, and any other by its mark: with no build, a command stays fine for a while."""
    if status and (status.health is Health.BAD or _MARKS.get(status.health) is mark):
        return Tile.of(status)
    if mark is Mark.BAD or (row and row.health == Health.BAD and not status):  # only its verdict is still kept
        return Tile(cell, row.verdict if row and row.verdict and Verdict(row.verdict).is_bad else "error")
    return Tile(cell, _SIGNS[mark], status.report if status else None)


def _outcome(
    night: date, tiles: Sequence[Tile], marks: Mapping[str, Mark], tally: Tally, traced: int
) -> tuple[str, str]:
    """Sum a night up in a state and a headline, in the words and numbers of the overview and of Nights."""
    cells = len(tiles)
    bad = [marks[tile.cell.name] for tile in tiles if tile.is_bad]
    others = Counter(marks[tile.cell.name] for tile in tiles if not tile.is_bad)
    numbers = [(len(bad), "bad" + f" ({bad.count(Mark.MISSING)} not built)" * (Mark.MISSING in bad))]
    numbers += ((others[mark], mark) for mark in TROUBLE)
    if parts := [f"{number} of {cells} {words}" for number, words in numbers if number]:
        state = "error" if bad else "warning" if others[Mark.MISSING] or others[Mark.MENDED] else "unknown"
        headline = listing(parts)
        # The target is the newest night of any variant, whether or not the watch has it.
        if {*marks.values()} == {Mark.MISSING} and tally.report and (tally.report.target or night) < night:
            headline = "Nothing was built" + (f": {len(bad)} of {cells} bad" if bad else "")
        return "muted" if bad and tally.state == "muted" else state, headline
    if errors := tally.unmuted(Severity.ERROR):
        return "error", f"It had {count(errors, 'error')}"
    if not others[Mark.GOOD] and traced:
        return "error", f"A later scan traced {count(traced, 'error')} back to it"
    if not others[Mark.GOOD]:
        return "none", "Built, but not judged" if others[Mark.BUILT] else "Not due"
    warnings = tally.unmuted(Severity.WARNING)
    headline = f"{others[Mark.GOOD]} of {cells} good" + (f", with {count(warnings, 'warning')}" if warnings else "")
    return tally.state if tally.state in ("warning", "muted") else "ok", headline


def _by_finding(spans: Iterable[FindingSpan], night: date, *, seen: bool) -> list[tuple[Finding, list[FindingSpan]]]:
    """Group the spans that were `seen` on a night, or else traced back to it. A finding may come and go many times."""
    groups = grouped(((span.check, span.package), span) for span in spans if (span.first_night <= night) == seen)
    return [(Finding.from_json(group[-1].finding), group) for group in groups.values()]


def _compare_nights(old: NightRecord, new: NightRecord, repositories: Mapping[str, str]) -> list[ChangeGroup]:
    """Compare what each cell's command got; where that was not stored, what was built."""
    found: list[tuple[str, Change]] = []
    growth: dict[str, dict[str, float]] = {}
    for name, row in new.rows.items():
        before, after = (night.report.by_name.get(name) if night.report else None for night in (old, new))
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


def _grouped(changes: Iterable[tuple[str, Change]]) -> list[ChangeGroup]:
    """Group the changes of cells by who shares them. The widest group comes first."""
    cells_of: dict[Change, set[str]] = {}
    for name, change in changes:
        label = f"+{name.partition('/')[0]}"  # left out, so that variants share their changes
        cells_of.setdefault(change._replace(text=change.text.replace(label, "")), set()).add(name)
    groups = grouped((tuple(sorted(names)), change) for change, names in cells_of.items())
    return sorted(groups.items(), key=lambda group: -len(group[0]))


def _gpu_changes(old: CellReport, new: CellReport) -> Iterator[Change]:
    if old.offers and new.offers and None not in (old.offers[0].gpus, new.offers[0].gpus):
        had, has = ((*(cell.offers[0].gpus or ()), *cell.offers[0].ptx) for cell in (old, new))
        for verb, targets in zip(("lost", "gained"), added_and_removed(has, had), strict=True):
            if targets:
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
