"""The tables of incidents, mutes and the outbox."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index
from sqlmodel import Field

from monitor.history.tables import Row
from monitor.receivers.interface import Thread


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
    episode: int  # the latest that this receiver is told of; 0 once a mute has dropped a reopening
    key: str  # incidents that share a thread share this
    address: str | None = None
    channel_id: str | None = None
    ref: str | None = None
    url: str | None = None
    shown: str | None = None

    def value(self) -> Thread:
        return Thread._make(getattr(self, name) for name in Thread._fields)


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
