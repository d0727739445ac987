"""Reading history, for the `history` command and the dashboard."""

import json
import zlib
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from checks.model.report import WatchReport, timestamp
from monitor.history.tables import CellNight, FindingSpan, LatestScan


class Night(NamedTuple):
    cell: str
    night: date
    version: str | None
    size: int | None
    verdict: str | None

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"night": self.night.isoformat(), "built": self.version is not None}


def watch_names(session: Session) -> Sequence[str]:
    return session.exec(select(LatestScan.watch).order_by(LatestScan.watch)).all()


def latest_reports(session: Session, watches: Iterable[str]) -> list[WatchReport]:
    """In the order given, less the watches that have no scan yet."""
    scans = filter(None, (session.get(LatestScan, watch) for watch in watches))
    return [WatchReport.from_json(json.loads(zlib.decompress(scan.report))) for scan in scans]


def select_nights(watch: str, first: date, last: date, cell: str | None = None) -> sa.Select[Any]:
    """A query for the fields of Night, newest night first."""
    columns = (col(getattr(CellNight, name)) for name in Night._fields)
    query = sa.select(*columns).where(col(CellNight.watch) == watch, col(CellNight.night).between(first, last))
    query = query.order_by(col(CellNight.night).desc(), col(CellNight.cell))
    return query.where(col(CellNight.cell) == cell) if cell else query


def nights(session: Session, watch: str, first: date, last: date, cell: str | None = None) -> list[Night]:
    return list(map(Night._make, session.connection().execute(select_nights(watch, first, last, cell)).all()))


def first_nights(session: Session, watch: str, cell: str | None = None) -> dict[str, date]:
    """The oldest night on record of each cell."""
    query = select(CellNight.cell, sa.func.min(CellNight.night)).where(CellNight.watch == watch)
    query = query.where(CellNight.cell == cell) if cell else query
    return dict(session.exec(query.group_by(CellNight.cell)).all())


def count_rows(session: Session, query: sa.Select[Any]) -> int:
    return session.exec(select(sa.func.count()).select_from(query.order_by(None).subquery())).one()


def select_finding_spans(watch: str, first: date, last: date) -> SelectOfScalar[FindingSpan]:
    """A query for those that lasted at some time from `first` to `last`, newest first."""
    ended = col(FindingSpan.ended_at)
    query = select(FindingSpan).where(
        FindingSpan.watch == watch,
        FindingSpan.started_at <= datetime.combine(last, time.max, UTC),
        ended.is_(None) | (ended >= datetime.combine(first, time.min, UTC)),
    )
    return query.order_by(col(FindingSpan.id).desc())


def finding_spans(session: Session, watch: str, first: date, last: date) -> Sequence[FindingSpan]:
    return session.exec(select_finding_spans(watch, first, last)).all()


def span_json(span: FindingSpan) -> dict[str, Any]:
    ended = timestamp(span.ended_at) if span.ended_at else None
    return span.finding | {"started_at": timestamp(span.started_at), "ended_at": ended}
