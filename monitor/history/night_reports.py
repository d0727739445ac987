"""The report of a night: each cell as it was last judged on that night, with the findings that named it then."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import date

from sqlmodel import Session, select

from checks.model.cell import cell_order
from checks.model.finding import Finding
from checks.model.report import CellReport, WatchReport
from monitor.history.cell_nights import NOT_JUDGED, night_judged
from monitor.history.tables import NightReport, pack, unpack


def record_night_reports(session: Session, report: WatchReport, digest: str) -> None:
    """Update the report of each night that a scan judged, unless the last scan found the same."""
    cells_by_night = defaultdict(list)
    for cell in report.cells:
        cells_by_night[night_judged(report, cell)].append(cell)
    for night, cells in (cells_by_night or {report.due: []}).items():
        key = NightReport.watch == report.name, NightReport.night == night
        if session.exec(select(NightReport.scan_digest).where(*key)).first() != digest:
            merged = _overlaid(night_report(session, report.name, night), report, map(_without_locks, cells))
            session.merge(
                NightReport(watch=report.name, night=night, scan_digest=digest, report=pack(merged.to_stored()))
            )


def night_report(session: Session, watch: str, night: date) -> WatchReport | None:
    """Read a night's report; None if no scan judged it, or if only its verdicts are still kept."""
    query = select(NightReport.report).where(NightReport.watch == watch, NightReport.night == night)
    packed = session.exec(query).first()
    return unpack(packed) if packed else None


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
        cells=tuple(sorted((kept | taken).values(), key=lambda cell: cell_order(cell.cell))),
        findings=tuple(
            sorted(findings.values(), key=lambda finding: (finding.muted is not None, -finding.severity.rank))
        ),
        complete=later.complete or earlier_stands,
    )


def _narrowed(findings: Iterable[Finding], names: Collection[str], with_cellless: bool) -> Iterator[Finding]:
    for finding in findings:
        cells = tuple(name for name in finding.cells if name in names)
        if cells or (with_cellless and (finding.gaps or not finding.cells)):
            yield replace(finding, cells=cells)


def _without_locks(cell: CellReport) -> CellReport:
    """Only the latest scan serves locks of its last good builds."""
    offers = tuple(replace(offer, resolution=None) for offer in cell.offers)
    return replace(cell, offers=offers, earlier_good=None, last_worked=None, if_muted=None)
