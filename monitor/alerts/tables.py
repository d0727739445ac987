"""The tables of incidents and of what is owed to their receivers."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index
from sqlmodel import Field

from monitor.history.tables import Row

GITHUB, SLACK = RECEIVERS = ("github", "slack")


class AlertWatch(Row, table=True):
    """Whoever changes a watch's incidents locks its row first."""

    __tablename__ = "alert_watch"

    watch: str = Field(primary_key=True)
    repo: str | None = None  # where a look for the issues of an earlier database has been ordered
    waiting: list[dict[str, Any]] = Field(default_factory=list, sa_type=JSON)  # findings short of `open_after`


class IncidentRow(Row, table=True):
    """Its times are those of the latest episode; the events tell of earlier ones."""

    __tablename__ = "incident"
    __table_args__ = (Index("incident_by_end", "watch", "closed_at"), {"sqlite_autoincrement": True})

    id: int = Field(default=None, primary_key=True)
    uid: str  # outlives the database, in the marker
    watch: str
    check: str
    state: str
    severity: str
    title: str
    started_at: datetime
    opened_at: datetime
    closed_at: datetime | None = None
    updated_at: datetime
    findings: list[dict[str, Any]] = Field(sa_type=JSON)
    cells: list[list[str]] = Field(sa_type=JSON)  # what each affected cell gets
    course: dict[str, Any] = Field(sa_type=JSON)  # the rest of the state machine


class EventRow(Row, table=True):
    __tablename__ = "incident_event"
    __table_args__ = (Index("incident_event_by_incident", "incident_id"),)

    id: int = Field(default=None, primary_key=True)
    incident_id: int = Field(foreign_key="incident.id", ondelete="CASCADE")
    time: datetime
    kind: str
    text: str


class Thread(Row, table=True):
    """An incident's issue or Slack message, from the scan that decided to send it."""

    __tablename__ = "alert_thread"

    incident_id: int = Field(primary_key=True, foreign_key="incident.id", ondelete="CASCADE")
    receiver: str = Field(primary_key=True)
    key: str  # incidents that share a summary issue share this
    episode: int  # the latest that this receiver is told of
    address: str | None = None  # the repository or channel, as configured when it was sent
    channel_id: str | None = None
    ref: str | None = None  # the number or the message's `ts`; None if unsent, deleted or sent by webhook
    url: str | None = None
    shown: str | None = None  # a digest of the Slack message as it stands


class Message(Row, table=True):
    """Something owed to a receiver. Delivery removes the row."""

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
