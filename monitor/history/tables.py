"""The tables. Rows are added when something changes, not when a scan runs."""

import json
import zlib
from datetime import date, datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, Index, MetaData, false
from sqlmodel import Field, SQLModel

from checks.model.report import WatchReport, timestamp

LARGEST_ID = 2**31 - 1  # PostgreSQL refuses to compare a larger one


class Row(SQLModel):
    """The base of all tables. They never validate, so building pydantic's validators would only slow the start."""

    model_config = SQLModel.model_config | {"defer_build": True}
    metadata = MetaData()  # its own, or a new database would also get the tables of a program that imports this one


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
    # An earlier scan of this night found the cell bad.
    mended: bool = Field(default=False, sa_column_kwargs={"server_default": false()})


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


class AlertWatch(Row, table=True):
    """Whoever changes a watch's incidents locks its row first."""

    __tablename__ = "alert_watch"

    watch: str = Field(primary_key=True)
    waiting: list[dict[str, Any]] = Field(default_factory=list, sa_type=JSON)  # findings short of `open_after`
    config_path: str | None = None  # of its last scan; None for a preset


class IncidentRow(Row, table=True):
    __tablename__ = "incident"
    __table_args__ = (Index("incident_by_end", "watch", "closed_at"), {"sqlite_autoincrement": True})

    id: int = Field(default=None, primary_key=True)
    uid: str  # outlives the database, in the marker
    watch: str
    check: str
    state: str
    severity: str
    title: str
    started_at: datetime  # of the first episode
    opened_at: datetime  # of the latest
    closed_at: datetime | None = None
    updated_at: datetime
    findings: list[dict[str, Any]] = Field(sa_type=JSON)
    cells: list[list[str]] = Field(sa_type=JSON)  # what each affected cell gets
    course: dict[str, Any] = Field(sa_type=JSON)  # the rest of its Course


class EventRow(Row, table=True):
    __tablename__ = "incident_event"
    __table_args__ = (Index("incident_event_by_incident", "incident_id"),)

    id: int = Field(default=None, primary_key=True)
    incident_id: int = Field(foreign_key="incident.id", ondelete="CASCADE")
    time: datetime
    kind: str
    text: str


class ThreadRow(Row, table=True):
    """An incident's Thread at one receiver, from the scan that decided to send it."""

    __tablename__ = "alert_thread"

    incident_id: int = Field(primary_key=True, foreign_key="incident.id", ondelete="CASCADE")
    receiver: str = Field(primary_key=True)
    key: str  # incidents that share a thread share this
    episode: int  # the latest that this receiver is told of; 0 once a mute has dropped a reopening
    address: str | None = None
    channel_id: str | None = None
    ref: str | None = None
    url: str | None = None
    shown: str | None = None


class OutboxRow(Row, table=True):
    """A notification that waits for a receiver. Delivery removes the row."""

    __tablename__ = "outbox"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = Field(default=None, primary_key=True)
    watch: str
    receiver: str
    incident_id: int | None = Field(default=None, foreign_key="incident.id", ondelete="CASCADE")
    kind: str
    key: str = ""  # by which a note that was already posted is recognised
    text: str = ""
    created_at: datetime
    tried_at: datetime | None = None  # real time of the first try that may have arrived
    failures: int = 0
    cause: str | None = None
    permanent: bool = False
    throttled: bool = False  # the receiver asked for silence until `next_try`
    next_try: datetime | None = None

    def is_due(self, now: datetime) -> bool:
        return self.next_try is None or self.next_try <= now


class ReceiverRow(Row, table=True):
    """One receiver of one watch, and how its last delivery went."""

    __tablename__ = "alert_receiver"

    watch: str = Field(primary_key=True)
    receiver: str = Field(primary_key=True)
    destination: dict[str, Any] = Field(sa_type=JSON)  # as of the last scan
    delivered_at: datetime | None = None
    cause: str | None = None  # of a failure since then
    permanent: bool = False
    next_try: datetime | None = None


class MuteRow(Row, table=True):
    """A mute from the command line or the API. It stays on record after it has ended."""

    __tablename__ = "mute"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = Field(default=None, primary_key=True)
    check: str
    watch: str | None = None
    package: str | None = None
    cells: list[str] = Field(sa_type=JSON)
    reason: str
    created_by: str
    created_at: datetime
    expires_at: datetime
    removed_at: datetime | None = None
