"""Writing a scan, and reading back what the next one needs."""

import json
import zlib
from datetime import date, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col, select

from checks.advice.recommendation import for_storing
from checks.model.cell import Verdict
from checks.model.finding import Finding
from checks.model.memory import SECTIONS, Memory
from checks.model.report import WatchReport
from monitor.history.queries import latest_reports
from monitor.history.tables import CellNight, FindingSpan, LatestScan, Remembered

LATE_NIGHTS = timedelta(days=7)  # how late a night's files may come and still be recorded


def last_scanned(session: Session, watch: str) -> datetime | None:
    return session.exec(select(LatestScan.scanned_at).where(LatestScan.watch == watch)).first()


def recall(session: Session, watch: str, now: datetime) -> Memory:
    """What scans of a watch knew at `now`."""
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
        sections[section][key] = json.loads(value)
    findings = tuple(map(Finding.from_json, session.exec(select(FindingSpan.finding).where(held(FindingSpan)))))
    since = {finding.key: finding.since for finding in findings}
    return Memory(**sections, scanned_at=scanned_at if scanned_at <= now else None, since=since, open_findings=findings)


def record(session: Session, report: WatchReport, memory: Memory) -> None:
    """Adds a scan to the caller's transaction. Its clock must not be before the watch's last."""
    previous = last_scanned(session, report.name)
    report = for_storing(report, lambda: next(iter(latest_reports(session, [report.name])), None))
    packed = zlib.compress(json.dumps(report.to_stored()).encode(), 1)
    session.merge(LatestScan(watch=report.name, scanned_at=report.scanned_at, report=packed))
    _record_nights(session, report, previous.date() - LATE_NIGHTS if previous else date.min)
    _record_findings(session, report)
    _record_memory(session, report, memory)


def _record_nights(session: Session, report: WatchReport, earliest: date) -> None:
    """Nights from `earliest` on; for a cell that has no row since then, all that it lacks."""
    stored = _stored_nights(session, report.name, col(CellNight.night) >= earliest)
    if newcomers := [name for name in report.by_name if name not in stored and earliest > date.min]:
        stored |= _stored_nights(session, report.name, col(CellNight.cell).in_(newcomers))
    added: list[dict[str, Any]] = []
    changed: list[dict[str, Any]] = []
    for name, cell in report.by_name.items():
        rows = stored.get(name, {})
        judged = cell.verdict is not Verdict.RETIRED
        for night in {*cell.nights, report.due} if judged else cell.nights:
            if night < earliest and name not in newcomers:
                continue
            version, size, verdict = before = rows.get(night, (None, None, None))
            if build := cell.nights.get(night):
                version, size = build.version, build.size or size
            if judged and night == report.due and (verdict is None or cell.verdict is not Verdict.UNKNOWN):
                verdict = cell.verdict.value
            if (version, size, verdict) != before:
                row = {"watch": report.name, "cell": name, "night": night}
                (changed if night in rows else added).append(
                    row | {"version": version, "size": size, "verdict": verdict}
                )
    if added:
        session.connection().execute(sa.insert(CellNight), added)
    if changed:
        session.exec(sa.update(CellNight), params=changed)


def _stored_nights(
    session: Session, watch: str, condition: sa.ColumnElement[bool]
) -> dict[str, dict[date, tuple[str | None, int | None, str | None]]]:
    columns = map(col, (CellNight.cell, CellNight.night, CellNight.version, CellNight.size, CellNight.verdict))
    stored: dict[Any, dict[Any, Any]] = {}
    for cell, night, *rest in session.connection().execute(
        sa.select(*columns).where(col(CellNight.watch) == watch, condition)
    ):
        stored.setdefault(cell, {})[night] = tuple(rest)
    return stored


def _record_findings(session: Session, report: WatchReport) -> None:
    current = {finding.key: finding for finding in report.findings}
    lasting = select(FindingSpan).where(FindingSpan.watch == report.name, col(FindingSpan.ended_at).is_(None))
    for span in session.exec(lasting).all():
        if finding := current.pop((span.check, span.package), None):
            span.finding = finding.to_json()
        elif not report.undecided(span.check, span.finding["cells"]):
            span.ended_at = report.scanned_at
    for (check, package), finding in current.items():
        session.add(
            FindingSpan(
                watch=report.name, started_at=report.scanned_at, check=check, package=package, finding=finding.to_json()
            )
        )


def _record_memory(session: Session, report: WatchReport, memory: Memory) -> None:
    wanted = {
        (section, key): json.dumps(value, sort_keys=True, separators=(",", ":"))
        for section in SECTIONS
        for key, value in getattr(memory, section).items()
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
