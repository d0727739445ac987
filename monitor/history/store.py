"""Writing a scan, and reading back what the next one needs."""

import hashlib
import json
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col, select

from checks.model.finding import Finding
from checks.model.memory import SECTIONS, Memory
from checks.model.report import WatchReport
from monitor.history.cell_nights import DAY, night_judged, record_cell_nights
from monitor.history.night_reports import record_night_reports
from monitor.history.tables import FindingSpan, LatestScan, Remembered, pack

_DIFFERENT_IN_EVERY_SCAN = ("scanned_at", "seconds", "requests")


def last_scanned(session: Session, watch: str) -> datetime | None:
    return session.exec(select(LatestScan.scanned_at).where(LatestScan.watch == watch)).first()


def recall(session: Session, watch: str, now: datetime) -> Memory:
    """Read what scans of a watch knew at `now`."""
    scanned_at = last_scanned(session, watch)
    if scanned_at is None:
        return Memory()

    def held(table: type[Remembered | FindingSpan]) -> sa.ColumnElement[bool]:
        lasting: sa.ColumnElement[bool] = col(table.ended_at).is_(None)
        if now < scanned_at:
            lasting = (col(table.started_at) <= now) & (lasting | (col(table.ended_at) > now))
        return (col(table.watch) == watch) & lasting

    sections: dict[str, Any] = {section: {} for section in SECTIONS}
    entries = select(Remembered.section, Remembered.key, Remembered.value).where(held(Remembered))
    for section, key, value in session.exec(entries):
        sections.setdefault(section, {})[key] = json.loads(value)
    findings = tuple(map(Finding.from_json, session.exec(select(FindingSpan.finding).where(held(FindingSpan)))))
    fixed = {section: sections.pop(section) for section in SECTIONS}
    last = scanned_at if scanned_at <= now else None
    return Memory(**fixed, saved=sections, scanned_at=last, open_findings=findings)


def record(session: Session, report: WatchReport, memory: Memory) -> None:
    """Add a scan to the caller's transaction. Its clock must not be before the watch's last."""
    previous, stored = last_scanned(session, report.name), report.to_stored()
    found = {key: value for key, value in stored.items() if key not in _DIFFERENT_IN_EVERY_SCAN}
    session.merge(LatestScan(watch=report.name, scanned_at=report.scanned_at, report=pack(stored)))
    record_cell_nights(session, report, previous)
    record_night_reports(session, report, hashlib.sha256(json.dumps(found).encode()).hexdigest())
    _record_spans(session, report)
    _record_memory(session, report, memory)


def _record_spans(session: Session, report: WatchReport) -> None:
    """Note when each finding began and ended, and on which nights it was seen."""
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


def _record_memory(session: Session, report: WatchReport, memory: Memory) -> None:
    wanted = {
        (section, key): json.dumps(value, sort_keys=True, separators=(",", ":"))
        for section, entries in {**memory.saved, **{name: getattr(memory, name) for name in SECTIONS}}.items()
        for key, value in entries.items()
    }
    held = select(Remembered.id, Remembered.section, Remembered.key, Remembered.value).where(
        Remembered.watch == report.name, col(Remembered.ended_at).is_(None)
    )
    ended = []
    for number, section, key, value in session.exec(held).all():
        if wanted.get((section, key)) == value:
            del wanted[section, key]
        else:
            ended.append({"id": number, "ended_at": report.scanned_at})
    if ended:
        session.exec(sa.update(Remembered), params=ended)
    if wanted:
        started = {"watch": report.name, "started_at": report.scanned_at}
        rows = [started | {"section": section, "key": key, "value": value} for (section, key), value in wanted.items()]
        session.connection().execute(sa.insert(Remembered), rows)
