"""Recording each cell's build, verdict and health by night."""

from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlmodel import Session, col

from checks.model.cell import Verdict
from checks.model.report import CellReport, WatchReport
from checks.model.status import CellStatus, Health, cell_statuses
from monitor.history.tables import CellNight

DAY = timedelta(days=1)
NOT_JUDGED = (Verdict.UNKNOWN, Verdict.RETIRED)
LATE_NIGHTS = timedelta(days=7)  # how late a night's files may come and still be recorded


class _Values(NamedTuple):
    version: str | None = None
    size: int | None = None
    verdict: str | None = None
    health: str | None = None
    mended: bool = False

    @property
    def was_judged(self) -> bool:
        return self.verdict not in (None, Verdict.UNKNOWN)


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
    stored = _read(session, report.name, col(CellNight.night) >= earliest)
    behind = {
        name
        for name, cell in report.by_name.items()
        if cell.nights and not any(row.was_judged for row in stored.get(name, {}).values())
    }
    if behind and previous_scan:
        stored |= _read(session, report.name, col(CellNight.cell).in_(behind))
    oldest_listed = min((min(cell.nights) for cell in report.cells if cell.nights), default=date.max)
    added: list[dict[str, Any]] = []
    changed: list[dict[str, Any]] = []
    for name, status in cell_statuses(report).items():
        before = stored.get(name, {})
        after = before | dict(_with_builds(status.report, before, date.min if name in behind else earliest))
        if status.health is not Health.RETIRED:
            after |= dict(_with_verdict(report, status, after, oldest_listed))
        for night, values in after.items():
            if values != before.get(night):
                key = {"watch": report.name, "cell": name, "night": night}
                (changed if night in before else added).append(key | values._asdict())
    if added:
        session.connection().execute(sa.insert(CellNight), added)
    if changed:
        session.exec(sa.update(CellNight), params=changed)


def _with_builds(cell: CellReport, rows: Mapping[date, _Values], earliest: date) -> Iterator[tuple[date, _Values]]:
    for night, build in cell.nights.items():
        if night >= earliest:
            row = rows.get(night, _Values())
            yield night, row._replace(version=build.version, size=build.size or row.size)


def _with_verdict(
    report: WatchReport, status: CellStatus, rows: Mapping[date, _Values], oldest_listed: date
) -> Iterator[tuple[date, _Values]]:
    """Yield the night that the scan judged, and those which passed with no build since the cell was last judged.

    Such a night was missed if the index still lists earlier ones. Otherwise it may have been built and pruned.
    """
    judged, verdict = night_judged(report, status.report), status.report.verdict
    row = rows.get(judged, _Values())
    if verdict is not Verdict.UNKNOWN or not row.was_judged:
        mended = row.mended or (row.health == Health.BAD and status.health is not Health.BAD and not status.is_muted)
        yield judged, row._replace(verdict=verdict.value, health=status.health.value, mended=mended)
    if verdict is Verdict.UNKNOWN:
        return
    last_judged = max((night for night, row in rows.items() if row.was_judged), default=judged)
    for night in (last_judged + days * DAY for days in range(1, (judged - last_judged).days)):
        if rows.get(night, _Values()).version:
            continue
        if night < oldest_listed:
            yield night, _Values(verdict=Verdict.UNKNOWN.value, health=Health.UNKNOWN.value)
        elif night in rows:
            yield night, _Values()


def _read(session: Session, watch: str, condition: sa.ColumnElement[bool]) -> dict[str, dict[date, _Values]]:
    columns = (col(getattr(CellNight, name)) for name in ("cell", "night", *_Values._fields))
    query = sa.select(*columns).where(col(CellNight.watch) == watch, condition)
    stored: dict[str, dict[date, _Values]] = {}
    for cell, night, *values in session.connection().execute(query):
        stored.setdefault(cell, {})[night] = _Values._make(values)
    return stored
