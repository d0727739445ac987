"""Taking back scans that were stored with a clock that ran ahead. No real scan could follow them."""

from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlmodel import Session, col, select

from monitor.history.store import last_scanned
from monitor.history.tables import CellNight, FindingSpan, LatestScan, NightReport, Remembered

CLOCK_SKEW = timedelta(minutes=5)  # that machines which share a database may differ by
FAR_AHEAD = timedelta(days=180)  # such a clock is a slip in the year, and nothing is stored with it
MOST_REWOUND = timedelta(days=1)
_SPANS = (FindingSpan, Remembered)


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
        own = col(table.watch) == watch
        session.exec(sa.delete(table).where(own, col(table.started_at) > now))
        session.exec(sa.update(table).where(own, col(table.ended_at) > now).values(ended_at=None))
    lasting = col(FindingSpan.watch) == watch, col(FindingSpan.ended_at).is_(None)
    session.exec(sa.update(FindingSpan).where(*lasting).values(end_reason=None))
    for by_night in (CellNight, NightReport):
        session.exec(sa.delete(by_night).where(col(by_night.watch) == watch, col(by_night.night) > now.date()))
    session.exec(sa.delete(LatestScan).where(col(LatestScan.watch) == watch))
