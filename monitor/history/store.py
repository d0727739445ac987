"""Writing a scan, reading back what the next one needs, and taking back scans whose clock ran ahead."""

import hashlib
import json
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col, select

from checks.model.finding import Finding
from checks.model.memory import SECTIONS, Memory
from checks.model.report import WatchReport
from monitor.history.nights import DAY, night_judged, record_cell_nights, record_night_reports
from monitor.history.tables import CellNight, FindingSpan, LatestScan, NightReport, Remembered, pack

_DIFFERENT_IN_EVERY_SCAN = ("scanned_at", "seconds", "requests")
CLOCK_SKEW = timedelta(minutes=5)  # that machines which share a database may differ by
FAR_AHEAD = timedelta(days=180)  # such a clock is a slip in the year, and nothing is stored with it
MOST_REWOUND = timedelta(days=1)
_SPANS = (FindingSpan, Remembered)


def last_scanned(session: Session, watch: str) -> datetime | None:
    return session.exec(select(LatestScan.scanned_at).where(LatestScan.watch == watch)).first()


def recall(session: Session, watch: str, now: datetime) -> Memory:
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
    lasting = select(FindingSpan).filter_by(watch=report.name, ended_at=None)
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
    held = select(Remembered.id, Remembered.section, Remembered.key, Remembered.value)
    ended = []
    for number, section, key, value in session.exec(held.filter_by(watch=report.name, ended_at=None)).all():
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


def can_rewind(session: Session, watch: str, now: datetime) -> bool:
    """Tell whether the watch has scans from after `now` that may be taken back.

    If they stretch over more than a day, it is more likely `now` that is wrong, and they are kept.
    """
    last = last_scanned(session, watch)
    if last is None or last <= now + CLOCK_SKEW:
        return False
    firsts = (
        session.exec(select(column).where(table.watch == watch, column > now).order_by(column)).first()
        for table in _SPANS
        for column in (col(table.started_at), col(table.ended_at))
    )
    return last - min(filter(None, firsts), default=last) <= MOST_REWOUND


def rewind(session: Session, watch: str, now: datetime) -> None:
    """Leave the watch's history as it stood at `now`, for a scan of that time to follow."""
    for table in _SPANS:
        session.exec(sa.delete(table).filter_by(watch=watch).where(col(table.started_at) > now))
        session.exec(sa.update(table).filter_by(watch=watch).where(col(table.ended_at) > now).values(ended_at=None))
    session.exec(sa.update(FindingSpan).filter_by(watch=watch, ended_at=None).values(end_reason=None))
    for by_night in (CellNight, NightReport):
        session.exec(sa.delete(by_night).where(col(by_night.watch) == watch, col(by_night.night) > now.date()))
    session.exec(sa.delete(LatestScan).where(col(LatestScan.watch) == watch))
