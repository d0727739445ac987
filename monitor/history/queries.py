"""Reading history, for the `history` command and the dashboard."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from checks.model.cell import Verdict
from checks.model.groups import grouped
from checks.model.report import WatchReport
from checks.model.status import Health
from monitor.history.tables import CellNight, FindingSpan, LatestScan, NightReport, unpack


class Night(NamedTuple):
    """A row of CellNight."""

    cell: str
    night: date
    version: str | None = None
    size: int | None = None
    verdict: str | None = None
    health: str | None = None
    mended: bool = False

    @property
    def was_judged(self) -> bool:
        return self.verdict not in (None, Verdict.UNKNOWN)

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"night": self.night.isoformat(), "built": self.version is not None}


def count_rows(session: Session, query: sa.Select[Any]) -> int:
    return session.exec(select(sa.func.count()).select_from(query.order_by(None).subquery())).one()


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


def nights_by_cell(
    session: Session, watch: str, first: date, last: date = date.max, cell: str | None = None
) -> dict[str, dict[date, Night]]:
    rows = grouped((row.cell, row) for row in nights(session, watch, first, last, cell))
    return {name: {row.night: row for row in own} for name, own in rows.items()}


def first_nights(session: Session, watch: str, cell: str | None = None) -> dict[str, date]:
    query = select(CellNight.cell, sa.func.min(CellNight.night)).filter_by(watch=watch).group_by(CellNight.cell)
    return dict(session.exec(query.filter_by(cell=cell) if cell else query).all())


def last_judged_nights(session: Session, watch: str, cells: Sequence[str]) -> dict[str, date]:
    """Find the newest night on which each of these cells had a verdict other than `unknown`."""
    query = select(CellNight.cell, sa.func.max(CellNight.night)).filter_by(watch=watch).group_by(CellNight.cell)
    judged = query.where(col(CellNight.cell).in_(cells), col(CellNight.verdict) != Verdict.UNKNOWN.value)
    return dict(session.exec(judged).all()) if cells else {}


def first_night(session: Session, watch: str, *, scanned: bool = False) -> date | None:
    """Find the oldest night on record, or the oldest that has a verdict."""
    query = select(sa.func.min(CellNight.night)).where(CellNight.watch == watch)
    return session.exec(query.where(col(CellNight.verdict).is_not(None)) if scanned else query).one()


def night_before(session: Session, watch: str, night: date, built_for: str | None = None) -> date | None:
    """Find the newest earlier night that was `built_for` a cell; else with any build, or a verdict but `unknown`."""
    is_built, is_judged = col(CellNight.version).is_not(None), col(CellNight.verdict) != Verdict.UNKNOWN.value
    counts = is_built & (col(CellNight.cell) == built_for) if built_for else is_built | is_judged
    query = sa.select(col(CellNight.night)).where(col(CellNight.watch) == watch, col(CellNight.night) < night, counts)
    return session.scalar(query.order_by(col(CellNight.night).desc()).limit(1))


def night_digests(session: Session, watch: str) -> dict[date, str]:
    """Sum up what is stored of each night, so that a change shows without reading it."""
    not_good = sa.func.nullif(CellNight.health, Health.GOOD.value)
    counts = map(sa.func.count, (CellNight.cell, CellNight.version, CellNight.verdict, not_good))
    sums = sa.select(col(CellNight.night), sa.func.sum(CellNight.size), *counts).where(col(CellNight.watch) == watch)
    digests = {night: str(rest) for night, *rest in session.connection().execute(sums.group_by(col(CellNight.night)))}
    reports = session.exec(select(col(NightReport.night), NightReport.scan_digest).filter_by(watch=watch))
    return dict(sorted((digests | {night: digest + digests.get(night, "") for night, digest in reports}).items()))


def select_finding_spans(watch: str, first: date, last: date) -> SelectOfScalar[FindingSpan]:
    """Make a query for those that lasted at some time from `first` to `last`, newest first."""
    begun, ended = FindingSpan.started_at <= datetime.combine(last, time.max, UTC), col(FindingSpan.ended_at)
    lasted = ended.is_(None) | (ended >= datetime.combine(first, time.min, UTC))
    return select(FindingSpan).filter_by(watch=watch).where(begun, lasted).order_by(col(FindingSpan.id).desc())


def finding_spans(session: Session, watch: str, first: date, last: date) -> Sequence[FindingSpan]:
    return session.exec(select_finding_spans(watch, first, last)).all()


def spans_of_night(session: Session, watch: str, night: date) -> list[FindingSpan]:
    """List the findings that were seen on a night or traced back to it, oldest first."""
    query = select(FindingSpan).where(FindingSpan.watch == watch, FindingSpan.last_night >= night)
    return [span for span in session.exec(query.order_by(col(FindingSpan.id))) if span.touches(night)]
