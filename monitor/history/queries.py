"""Reading history, for the `history` command and the dashboard."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from checks.model.cell import Verdict
from checks.model.report import WatchReport, timestamp
from checks.model.status import Health
from monitor.history.packing import unpack
from monitor.history.tables import CellNight, FindingSpan, LatestScan, NightReport


class Night(NamedTuple):
    cell: str
    night: date
    version: str | None
    size: int | None
    verdict: str | None
    health: str | None = None
    mended: bool = False

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"night": self.night.isoformat(), "built": self.version is not None}


def watch_names(session: Session) -> Sequence[str]:
    return session.exec(select(LatestScan.watch).order_by(LatestScan.watch)).all()


def latest_reports(session: Session, watches: Iterable[str]) -> list[WatchReport]:
    """Read them in the order given, less the watches that have no scan yet."""
    scans = filter(None, (session.get(LatestScan, watch) for watch in watches))
    return [unpack(scan.report) for scan in scans]


def select_nights(watch: str, first: date, last: date, cell: str | None = None) -> sa.Select[Any]:
    """Make a query for the fields of Night, newest night first."""
    columns = (col(getattr(CellNight, name)) for name in Night._fields)
    query = sa.select(*columns).where(col(CellNight.watch) == watch, col(CellNight.night).between(first, last))
    query = query.order_by(col(CellNight.night).desc(), col(CellNight.cell))
    return query.where(col(CellNight.cell) == cell) if cell else query


def nights(session: Session, watch: str, first: date, last: date, cell: str | None = None) -> list[Night]:
    return list(map(Night._make, session.connection().execute(select_nights(watch, first, last, cell)).all()))


def first_nights(session: Session, watch: str, cell: str | None = None) -> dict[str, date]:
    """Find the oldest night on record of each cell."""
    query = select(CellNight.cell, sa.func.min(CellNight.night)).where(CellNight.watch == watch)
    query = query.where(CellNight.cell == cell) if cell else query
    return dict(session.exec(query.group_by(CellNight.cell)).all())


def last_judged_nights(session: Session, watch: str, cells: Sequence[str]) -> dict[str, date]:
    """Find the newest night on which each of these cells had a verdict other than `unknown`."""
    query = select(CellNight.cell, sa.func.max(CellNight.night)).where(
        CellNight.watch == watch, col(CellNight.cell).in_(cells), col(CellNight.verdict) != Verdict.UNKNOWN.value
    )
    return dict(session.exec(query.group_by(CellNight.cell)).all()) if cells else {}


def first_night(session: Session, watch: str) -> date | None:
    return session.exec(select(sa.func.min(CellNight.night)).where(CellNight.watch == watch)).one()


def first_scanned_night(session: Session, watch: str) -> date | None:
    was_scanned = col(CellNight.verdict).is_not(None)
    return session.exec(select(sa.func.min(CellNight.night)).where(CellNight.watch == watch, was_scanned)).one()


def night_before(session: Session, watch: str, night: date) -> date | None:
    """Find the newest earlier night that has a build, or a verdict other than `unknown`."""
    is_known = col(CellNight.version).is_not(None) | (col(CellNight.verdict) != Verdict.UNKNOWN.value)
    query = sa.select(col(CellNight.night)).where(col(CellNight.watch) == watch, col(CellNight.night) < night, is_known)
    return session.scalar(query.order_by(col(CellNight.night).desc()).limit(1))


def night_digests(session: Session, watch: str) -> dict[date, str]:
    """Sum up what is stored of each night, so that a change shows without reading it."""
    counted = (
        CellNight.cell,
        CellNight.version,
        CellNight.verdict,
        sa.func.nullif(CellNight.health, Health.GOOD.value),
    )
    sums = sa.select(col(CellNight.night), sa.func.sum(CellNight.size), *map(sa.func.count, counted))
    rows = session.connection().execute(sums.where(col(CellNight.watch) == watch).group_by(col(CellNight.night)))
    digests = {night: str(numbers) for night, *numbers in rows}
    reports = session.exec(
        select(col(NightReport.night), col(NightReport.scan_digest)).where(NightReport.watch == watch)
    )
    return dict(sorted((digests | {night: digest + digests.get(night, "") for night, digest in reports}).items()))


def count_rows(session: Session, query: sa.Select[Any]) -> int:
    return session.exec(select(sa.func.count()).select_from(query.order_by(None).subquery())).one()


def select_finding_spans(watch: str, first: date, last: date) -> SelectOfScalar[FindingSpan]:
    """Make a query for those that lasted at some time from `first` to `last`, newest first."""
    ended = col(FindingSpan.ended_at)
    query = select(FindingSpan).where(
        FindingSpan.watch == watch,
        FindingSpan.started_at <= datetime.combine(last, time.max, UTC),
        ended.is_(None) | (ended >= datetime.combine(first, time.min, UTC)),
    )
    return query.order_by(col(FindingSpan.id).desc())


def finding_spans(session: Session, watch: str, first: date, last: date) -> Sequence[FindingSpan]:
    return session.exec(select_finding_spans(watch, first, last)).all()


def spans_of_night(session: Session, watch: str, night: date) -> list[FindingSpan]:
    """List the findings that were seen on a night or traced back to it, oldest first."""
    query = select(FindingSpan).where(FindingSpan.watch == watch, FindingSpan.last_night >= night)
    return [span for span in session.exec(query.order_by(col(FindingSpan.id))) if span.touches(night)]


def span_json(span: FindingSpan) -> dict[str, Any]:
    ended = timestamp(span.ended_at) if span.ended_at else None
    return span.finding | {"started_at": timestamp(span.started_at), "ended_at": ended, "end_reason": span.end_reason}
