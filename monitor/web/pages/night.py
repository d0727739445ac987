"""One night as it was: its matrix, its findings, and what changed from the night before."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date

from sqlmodel import Session

from checks.model.cell import Cell, Verdict, cell_order
from checks.model.finding import Finding, Severity
from checks.model.status import CellStatus, Health
from checks.model.wording import count, listing
from monitor.history import queries
from monitor.history.calendar import Calendar, Mark
from monitor.history.cell_nights import DAY, night_judged
from monitor.history.night_reports import due_at, night_report
from monitor.history.tables import FindingSpan
from monitor.web.links import night_route
from monitor.web.matrix import Grid, Tile
from monitor.web.night_diff import NightRecord, changes_since_last_good, compare_nights
from monitor.web.render import Page
from monitor.web.site import NotFound, Site
from monitor.web.status import WatchStatus
from monitor.web.tally import Tally

_SIGNS = {Mark.MISSING: "no-build", Mark.BUILT: "not-judged", Mark.UNKNOWN: "not-read", Mark.QUIET: "not-due"}


def night_page(site: Site, status: WatchStatus, night: date) -> Page:
    nights = site.nights(status)
    if status.report is None or night not in nights:
        known = f"; it has those from {nights[0]} to {nights[-1]}" if nights else ""
        raise NotFound(f"The watch {status.name} has no night {night}{known}.")
    with site.database.read() as session:
        calendar = Calendar.read(session, status.report, status.pace, night, night)
        record = _read(session, status, night)
        before = queries.night_before(session, status.name, night)
        earlier = _read(session, status, before) if before else None
        spans = queries.finding_spans(session, status.name, night, date.max)
    # A night that is still being judged follows today's mutes, as the overview does.
    is_current = night >= status.report.due or any(
        night_judged(status.report, cell) == night for cell in status.report.cells
    )
    tally = Tally(site.with_mutes(record.report) if record.report and is_current else record.report)
    marks = {name: calendar.marks(name)[0] for name in {*calendar.first_nights, *tally.by_name}}
    cells = sorted((Cell.parse(name) for name, mark in marks.items() if mark is not Mark.BLANK), key=cell_order)
    tiles = [_tile(cell, marks[cell.name], tally.by_name.get(cell.name)) for cell in cells]
    state, headline = _outcome(Counter(marks.values()), tally)
    context = {
        "status": status,
        "night": night,
        "is_current": is_current,
        "state": state,
        "headline": headline,
        "tally": tally,
        "tiles": sorted(tiles, key=lambda tile: marks[tile.cell.name] not in (Mark.BAD, Mark.MISSING)),
        "matrix": Grid.of(tiles),
        "rows": record.rows,
        "came_and_went": list(_came_and_went(spans, night, status, tally)),
        "traced_back": list(_traced_back(spans, night, status, marks)),
        "before": before,
        "changes": compare_nights(earlier, record, status.watch.repositories) if earlier else [],
        "since_last_good": changes_since_last_good(tally.cells),
        "diff_command": _diff_command(status, earlier, record) if earlier else None,
        "previous": night - DAY if night > nights[0] else None,
        "following": night + DAY if night < nights[-1] else None,
    }
    return Page(night_route(status.name, night), "night.html", context)


def _read(session: Session, status: WatchStatus, night: date) -> NightRecord:
    rows = {row.cell: row for row in queries.nights(session, status.name, night, night)}
    return NightRecord(night, rows, night_report(session, status.name, night, status.watch.ready_by))


def _diff_command(status: WatchStatus, earlier: NightRecord, record: NightRecord) -> str | None:
    """Write the command that compares two nights in full. It takes only nights that have a build."""
    old, new = earlier.newest_built, record.newest_built
    if old and new and old < new:
        return shlex.join(["nightly-monitor", "diff", "--watch", status.name, f"--from={old}", f"--to={new}"])
    return None


def _tile(cell: Cell, mark: Mark, status: CellStatus | None) -> Tile:
    """Draw a cell by its status, unless that hides a miss: with no build, a command stays fine for a while."""
    was_judged = status is not None and status.report.verdict not in (Verdict.UNKNOWN, Verdict.RETIRED)
    if status and (mark in (Mark.GOOD, Mark.BAD, Mark.UNKNOWN) or (was_judged and status.health is Health.BAD)):
        return Tile.of(status)
    return Tile(cell, _SIGNS.get(mark, "not-judged"), status.report if status and was_judged else None)


def _outcome(marks: Counter[Mark], tally: Tally) -> tuple[str, str]:
    """Sum a night up in a state and a headline, with the numbers that Nights has for it."""
    cells = marks.total() - marks[Mark.BLANK]
    faults = {"bad": marks[Mark.BAD], "not built": marks[Mark.MISSING], "unknown": marks[Mark.UNKNOWN]}
    if any(faults.values()):
        state = "error" if faults["bad"] or faults["not built"] else "unknown"
        if marks[Mark.MISSING] == cells:
            return state, "Nothing was built"
        if marks[Mark.UNKNOWN] == cells:
            return state, "It could not be judged"
        parts = listing(f"{number} {word}" for word, number in faults.items() if number)
        return "muted" if state == "error" and tally.state == "muted" else state, f"Of {count(cells, 'cell')}, {parts}"
    if errors := tally.unmuted(Severity.ERROR):
        return "error", f"It had {count(errors, 'error')}"
    if not marks[Mark.GOOD]:
        return "none", "Built, but no scan judged it" if marks[Mark.BUILT] else "No build was due"
    warnings = tally.unmuted(Severity.WARNING)
    where = f"all {cells} cells" if marks[Mark.GOOD] == cells > 1 else f"{marks[Mark.GOOD]} of {count(cells, 'cell')}"
    headline = f"Good in {where}" + (f", with {count(warnings, 'warning')}" if warnings else "")
    return tally.state if tally.state in ("warning", "muted") else "ok", headline


def _came_and_went(
    spans: Sequence[FindingSpan], night: date, status: WatchStatus, tally: Tally
) -> Iterator[FindingSpan]:
    """Yield the findings that began while this was the due night, and were gone when it was last judged."""
    start, end = (due_at(day, status.watch.ready_by) for day in (night, night + DAY))
    kept = {finding.key for finding in tally.findings}
    for span in spans:
        is_within = span.ended_at and start <= span.started_at and span.ended_at < end
        if is_within and (span.check, span.package) not in kept and (span.finding["since"] or "") <= night.isoformat():
            yield span


def _traced_back(
    spans: Sequence[FindingSpan], night: date, status: WatchStatus, marks: dict[str, Mark]
) -> Iterator[Finding]:
    """Yield the errors that a later scan found to go back to this night, in cells that no scan judged on it."""
    end = due_at(night + DAY, status.watch.ready_by)
    for span in spans:
        if span.started_at >= end and (span.finding["since"] or "9") <= night.isoformat():
            finding = Finding.from_json(span.finding)
            unjudged = (Mark.BUILT, Mark.UNKNOWN, Mark.MISSING)
            if finding.severity is Severity.ERROR and any(marks.get(name) in unjudged for name in finding.cells):
                yield finding
