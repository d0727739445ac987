"""Recording when each finding began and ended, and on which nights it was seen."""

from sqlmodel import Session, col, select

from checks.model.finding import Finding
from checks.model.report import WatchReport
from monitor.history.cell_nights import DAY, night_judged
from monitor.history.tables import FindingSpan


def record_spans(session: Session, report: WatchReport) -> None:
    lasting = select(FindingSpan).where(FindingSpan.watch == report.name, col(FindingSpan.ended_at).is_(None))
    spans = {(span.check, span.package): span for span in session.exec(lasting)}
    for finding in report.findings:
        span = spans.pop(finding.key, None) or FindingSpan(
            watch=report.name, started_at=report.scanned_at, check=finding.check, package=finding.package, finding={}
        )
        cells = filter(None, map(report.by_name.get, finding.cells))
        nights = {night_judged(report, cell) for cell in cells} or {report.due}
        span.finding = finding.to_json()
        span.first_night = min(span.first_night, *nights)
        span.last_night = min(max(span.last_night, *nights), report.scanned_at.date() + DAY)  # after a wrong clock
        session.add(span)
    for span in spans.values():
        if not report.undecided(span.check, span.finding["cells"]):
            span.ended_at = report.scanned_at
            span.end_reason = report.end_reason(Finding.from_json(span.finding).level, span.finding["cells"]).value
