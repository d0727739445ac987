"""The report of a night: each cell as it was last judged on that night, with the findings that named it then."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time

from sqlmodel import Session, select

from checks.model.cell import Cell, Verdict, cell_order
from checks.model.finding import Finding
from checks.model.report import CellReport, WatchReport
from checks.model.status import cell_statuses
from monitor.history import queries
from monitor.history.cell_nights import DAY, NOT_JUDGED, night_judged
from monitor.history.packing import pack, unpack
from monitor.history.queries import Night
from monitor.history.tables import FindingSpan, NightReport


def record_night_reports(session: Session, report: WatchReport, digest: str) -> None:
    """Update the report of each night that a scan judged, unless the last scan found the same."""
    cells_by_night = defaultdict(list)
    for cell in report.cells:
        cells_by_night[night_judged(report, cell)].append(cell)
    for night, cells in (cells_by_night or {report.due: []}).items():
        key = NightReport.watch == report.name, NightReport.night == night
        if session.exec(select(NightReport.scan_digest).where(*key)).first() != digest:
            merged = _overlaid(stored_night_report(session, report.name, night), report, map(_without_locks, cells))
            packed = pack(merged.to_stored())
            session.merge(NightReport(watch=report.name, night=night, scan_digest=digest, report=packed))


def stored_night_report(session: Session, watch: str, night: date) -> WatchReport | None:
    query = select(NightReport.report).where(NightReport.watch == watch, NightReport.night == night)
    packed = session.exec(query).first()
    return unpack(packed) if packed else None


def night_report(session: Session, watch: str, night: date, ready_by: time | None) -> WatchReport | None:
    """Read a night's report; None if no scan judged it. Cells stored before format 0005 have only their verdicts."""
    stored = stored_night_report(session, watch, night)
    old_rows = [row for row in queries.nights(session, watch, night, night) if _lacks_health(row)]
    if not old_rows:
        return stored
    spans = queries.finding_spans(session, watch, night, night + 2 * DAY)
    rebuilt = _rebuilt(watch, night, old_rows, spans, ready_by)
    return _overlaid(rebuilt, stored, stored.cells) if stored else rebuilt


def with_health(session: Session, watch: str, rows: Sequence[Night], ready_by: time | None) -> list[Night]:
    """Fill in the health of rows stored before format 0005, from the findings that were open when their night ended."""
    old_rows = defaultdict(list)
    for row in filter(_lacks_health, rows):
        old_rows[row.night].append(row)
    if not old_rows:
        return list(rows)
    spans = queries.finding_spans(session, watch, min(old_rows), max(old_rows) + 2 * DAY)
    healths = {
        (name, night): status.health.value
        for night, of_night in old_rows.items()
        for name, status in cell_statuses(_rebuilt(watch, night, of_night, spans, ready_by)).items()
    }
    return [row._replace(health=healths[row.cell, row.night]) if _lacks_health(row) else row for row in rows]


def due_at(night: date, ready_by: time | None) -> datetime:
    return datetime.combine(night, ready_by, UTC) if ready_by else datetime.combine(night + DAY, time.min, UTC)


def _lacks_health(row: Night) -> bool:
    return row.verdict is not None and row.health is None


def _rebuilt(
    watch: str, night: date, rows: Iterable[Night], spans: Iterable[FindingSpan], ready_by: time | None
) -> WatchReport:
    """Format 0003 kept the verdict of the last scan before the next night fell due, and each finding's last state."""
    end = due_at(night + DAY, ready_by)
    cells = [CellReport(Cell.parse(row.cell), Verdict(row.verdict or ""), command="") for row in rows]
    findings = (Finding.from_json(span.finding) for span in spans if span.started_at < end <= (span.ended_at or end))
    return WatchReport(watch, end, night, tuple(sorted(cells, key=_place)), _worst_first(findings))


def _overlaid(earlier: WatchReport | None, later: WatchReport, cells: Iterable[CellReport]) -> WatchReport:
    """Lay some cells of a scan over a night's report. A cell that it did not judge keeps the verdict that it had."""
    kept = dict(earlier.by_name) if earlier else {}
    taken = {
        cell.cell.name: cell
        for cell in cells
        if cell.verdict not in NOT_JUDGED or kept.get(cell.cell.name, cell).verdict in NOT_JUDGED
    }
    earlier_stands = bool(earlier and earlier.complete and not later.complete)  # for findings that name no cell
    findings = {
        (finding.key, finding.summary): finding for finding in _narrowed(later.findings, taken, not earlier_stands)
    }
    for finding in _narrowed(earlier.findings if earlier else (), kept.keys() - taken.keys(), earlier_stands):
        if same := findings.get((finding.key, finding.summary)):
            finding = replace(same, cells=tuple(sorted({*same.cells, *finding.cells})))
        findings[finding.key, finding.summary] = finding
    return replace(
        later,
        cells=tuple(sorted((kept | taken).values(), key=_place)),
        findings=_worst_first(findings.values()),
        complete=later.complete or earlier_stands,
    )


def _narrowed(findings: Iterable[Finding], names: Collection[str], with_cellless: bool) -> Iterator[Finding]:
    for finding in findings:
        cells = tuple(name for name in finding.cells if name in names)
        if cells or (with_cellless and (finding.gaps or not finding.cells)):
            yield replace(finding, cells=cells)


def _without_locks(cell: CellReport) -> CellReport:
    """Only the latest scan serves locks of its last good builds."""
    return replace(cell, offers=tuple(replace(offer, resolution=None) for offer in cell.offers), earlier_good=None)


def _worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: (finding.muted is not None, -finding.severity.rank)))


def _place(cell: CellReport) -> tuple[object, ...]:
    return cell_order(cell.cell)
