"""The tables of history. Rows are added when something changes, not when a scan runs."""

import json
import zlib
from datetime import date, datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, Index
from sqlmodel import Field, SQLModel

from checks.model.report import WatchReport, timestamp


class Row(SQLModel):
    """The base of all tables. They never validate, so building pydantic's validators would only slow the start."""

    model_config = SQLModel.model_config | {"defer_build": True}


def pack(stored: dict[str, Any]) -> bytes:
    return zlib.compress(json.dumps(stored).encode())


def unpack(packed: bytes) -> WatchReport:
    return WatchReport.from_stored(json.loads(zlib.decompress(packed)))


class LatestScan(Row, table=True):
    """The newest report of a watch; each scan overwrites it."""

    __tablename__ = "latest_scan"

    watch: str = Field(primary_key=True)
    scanned_at: datetime
    report: bytes  # the watch's part of the JSON report, deflated


class CellNight(Row, table=True):
    """One night of one cell. A night with neither a build nor a scan has no row."""

    __tablename__ = "cell_night"
    __table_args__ = (Index("cell_night_by_night", "watch", "night"),)

    watch: str = Field(primary_key=True)
    cell: str = Field(primary_key=True)
    night: date = Field(primary_key=True)
    version: str | None = None  # of the first tracked package; None unless all tracked packages were built
    size: int | None = Field(default=None, sa_type=BigInteger)  # of the tracked files together
    verdict: str | None = None  # the last one reached on this night; see `night_judged`
    health: str | None = None  # with that verdict
    mended: bool = False  # an earlier scan of this night found the cell bad


class NightReport(Row, table=True):
    """The cells of a watch as they were last judged on one night, with their findings."""

    __tablename__ = "night_report"

    watch: str = Field(primary_key=True)
    night: date = Field(primary_key=True)
    scan_digest: str  # of the scan that last wrote it, so that one which finds the same writes nothing
    report: bytes  # as in LatestScan


class FindingSpan(Row, table=True):
    """A finding, from the scan that first had it to the first that was sure it had gone."""

    __tablename__ = "finding_span"
    __table_args__ = (Index("finding_span_by_end", "watch", "ended_at"),)

    id: int | None = Field(default=None, primary_key=True)
    watch: str
    check: str
    package: str | None = None
    started_at: datetime
    ended_at: datetime | None = None
    finding: dict[str, Any] = Field(sa_type=JSON)  # as last reported
    end_reason: str | None = None  # an EndReason; None while it lasts, or if that is not on record
    first_night: date = date.max  # of those that its scans judged; see `night_judged`
    last_night: date = date.min

    def touches(self, night: date) -> bool:
        """Tell whether it was seen on that night, or traced back to it."""
        since = date.fromisoformat(self.finding["since"] or self.first_night.isoformat())
        return min(since, self.first_night) <= night <= self.last_night

    def to_json(self) -> dict[str, Any]:
        times = {"started_at": timestamp(self.started_at), "ended_at": self.ended_at and timestamp(self.ended_at)}
        return self.finding | times | {"end_reason": self.end_reason}


class Remembered(Row, table=True):
    """One entry of a watch's Memory and the time for which it held, so that a replay can read the past."""

    __tablename__ = "remembered"
    __table_args__ = (Index("remembered_by_end", "watch", "ended_at"),)

    id: int | None = Field(default=None, primary_key=True)
    watch: str
    section: str
    key: str
    value: str  # JSON
    started_at: datetime
    ended_at: datetime | None = None


class FileFact(Row, table=True):
    """What was read from a file. Only PostgreSQL's has rows: with SQLite, facts stay in the cache."""

    __tablename__ = "file_fact"

    key: str = Field(primary_key=True)
    content: bytes
    used_at: datetime = Field(index=True)
