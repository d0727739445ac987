"""Recording each night: its cells' builds, verdicts and health, and its report as they were last judged."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta

from sqlmodel import Session

from checks.model.cell import Verdict, cell_order
from checks.model.finding import Finding
from checks.model.groups import grouped
from checks.model.report import CellReport, WatchReport
from checks.model.status import CellStatus, Health, cell_statuses
from monitor.history.queries import Night, nights_by_cell
from monitor.history.tables import NightReport, pack, unpack

DAY = timedelta(days=1)
NOT_JUDGED = (Verdict.UNKNOWN, Verdict.RETIRED)
LATE_NIGHTS = timedelta(days=7)  # how late a night's files may come and still be recorded
_UPSERT = (
    "INSERT INTO cell_night (watch, cell, night, version, size, verdict, health, mended) "
    "VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (watch, cell, night) DO UPDATE SET version = excluded.version, "
    "size = excluded.size, verdict = excluded.verdict, health = excluded.health, mended = excluded.mended"
)


def night_judged(report: WatchReport, cell: CellReport) -> date:
    """Tell which night a cell's verdict speaks of: the due one, or a later one whose build the cell gets already.

    A version may be dated by a time zone that is a day ahead. A later date than that is a mistake.
    """
    is_of_its_build = cell.verdict in (Verdict.OK, Verdict.PENDING, Verdict.BROKEN)
    if is_of_its_build and cell.night and report.due < cell.night <= report.scanned_at.date() + DAY:
        return cell.night
    return report.due


def record_cell_nights(session: Session, report: WatchReport, previous_scan: datetime | None) -> None:
    """Write the recent nights that changed; for a cell that was not judged lately, all of them."""
    earliest = previous_scan.date() - LATE_NIGHTS if previous_scan else date.min
    stored = nights_by_cell(session, report.name, earliest)
    oldest_listed = min((min(cell.nights) for cell in report.cells if cell.nights), default=date.max)
    changed = list[Night]()
    for name, status in cell_statuses(report).items():
        first, before = earliest, stored.get(name, {})
        if previous_scan and status.report.nights and not any(row.was_judged for row in before.values()):
            first, before = date.min, nights_by_cell(session, report.name, date.min, cell=name).get(name, {})
        after = dict(before)
        for night, build in status.report.nights.items():
            if night >= first:
                row = before.get(night) or Night(name, night)
                after[night] = row._replace(version=build.version, size=build.size or row.size)
        if status.health is not Health.RETIRED:
            after |= {row.night: row for row in _with_verdict(report, status, after, oldest_listed)}
        changed += (row for night, row in after.items() if row != before.get(night))
    if changed:
        # Past SQLAlchemy, whose handling of parameters adds 40% to the time of a first scan's 10,000 rows.
        connection = session.connection()
        statement = _UPSERT if connection.dialect.paramstyle == "qmark" else _UPSERT.replace("?", "%s")
        connection.exec_driver_sql(statement, [(report.name, row.cell, str(row.night), *row[2:]) for row in changed])


def _with_verdict(
    report: WatchReport, status: CellStatus, rows: Mapping[date, Night], oldest_listed: date
) -> Iterator[Night]:
    """Yield the night that the scan judged, and those which passed with no build since the cell was last judged.

    Such a night was missed if the index still lists earlier ones. Otherwise it may have been built and pruned.
    """
    name, judged, verdict = status.cell.name, night_judged(report, status.report), status.report.verdict
    row = rows.get(judged) or Night(name, judged)
    if verdict is not Verdict.UNKNOWN or not row.was_judged:
        mended = row.mended or (row.health == Health.BAD and status.health is not Health.BAD and not status.is_muted)
        yield row._replace(verdict=verdict.value, health=status.health.value, mended=mended)
    if verdict is Verdict.UNKNOWN:
        return
    last_judged = max((night for night, row in rows.items() if row.was_judged), default=judged)
    for night in (last_judged + days * DAY for days in range(1, (judged - last_judged).days)):
        if night in rows and rows[night].version:
            continue
        if night < oldest_listed:
            yield Night(name, night, verdict=Verdict.UNKNOWN.value, health=Health.UNKNOWN.value)
        elif night in rows:
            yield Night(name, night)


def record_night_reports(session: Session, report: WatchReport, digest: str) -> None:
    """Update the report of each night that a scan judged, unless the last scan found the same."""
    cells_by_night = grouped((night_judged(report, cell), cell) for cell in report.cells)
    for night, cells in (cells_by_night or {report.due: []}).items():
        row = session.get(NightReport, (report.name, night))
        if row is None or row.scan_digest != digest:
            merged = _overlaid(unpack(row.report) if row else None, report, map(_without_locks, cells)).to_stored()
            session.merge(NightReport(watch=report.name, night=night, scan_digest=digest, report=pack(merged)))


def night_report(session: Session, watch: str, night: date) -> WatchReport | None:
    """Read a night's report; None if no scan judged it, or if only its verdicts are still kept."""
    row = session.get(NightReport, (watch, night))
    return unpack(row.report) if row else None


def _overlaid(earlier: WatchReport | None, later: WatchReport, cells: Iterable[CellReport]) -> WatchReport:
    """Lay some cells of a scan over a night's report. A cell that it did not judge keeps the verdict that it had."""
    kept = dict(earlier.by_name) if earlier else {}
    taken = {
        cell.cell.name: cell
        for cell in cells
        if cell.verdict not in NOT_JUDGED or kept.get(cell.cell.name, cell).verdict in NOT_JUDGED
    }
    earlier_stands = bool(earlier and earlier.complete and not later.complete)  # for findings that name no cell
    findings = {(new.key, new.summary): new for new in _narrowed(later.findings, taken, not earlier_stands)}
    for finding in _narrowed(earlier.findings if earlier else (), kept.keys() - taken.keys(), earlier_stands):
        if same := findings.get((finding.key, finding.summary)):
            finding = replace(same, cells=tuple(sorted({*same.cells, *finding.cells})))
        findings[finding.key, finding.summary] = finding
    in_order = sorted((kept | taken).values(), key=lambda cell: cell_order(cell.cell))
    worst_first = sorted(findings.values(), key=lambda finding: (finding.muted is not None, -finding.severity.rank))
    return replace(later, cells=tuple(in_order), findings=tuple(worst_first), complete=later.complete or earlier_stands)


def _narrowed(findings: Iterable[Finding], names: Collection[str], with_cellless: bool) -> Iterator[Finding]:
    for finding in findings:
        cells = tuple(name for name in finding.cells if name in names)
        if cells or (with_cellless and (finding.gaps or not finding.cells)):
            yield replace(finding, cells=cells)


def _without_locks(cell: CellReport) -> CellReport:
    """Only the latest scan serves locks of its last good builds."""
    offers = tuple(replace(offer, resolution=None) for offer in cell.offers)
    return replace(cell, offers=offers, earlier_good=None, last_worked=None, if_muted=None)
