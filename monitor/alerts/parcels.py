"""The outbox as delivery sees it: all that is owed to one issue or Slack thread, and receipts for it."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Session, col, select

from monitor.alerts import store
from monitor.alerts.model import Incident, Kind
from monitor.alerts.outbox import NOTES
from monitor.alerts.reading import is_muted
from monitor.alerts.tables import IncidentRow, Message, Thread
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.history.database import Database


@dataclass(frozen=True)
class Parcel:
    """`incidents` and `threads` are by incident id. A summary issue has several; an order to adopt has none."""

    messages: list[Message]  # oldest first
    incidents: dict[int, Incident] = field(default_factory=dict)
    threads: dict[int, Thread] = field(default_factory=dict)
    muted: set[int] = field(default_factory=set)  # ids of the incidents that a mute covers by now

    @property
    def thread(self) -> Thread:
        return next(iter(self.threads.values()))

    @property
    def notes(self) -> list[tuple[Message, Incident]]:
        """A mute leaves the notes that go with closing and reopening, so that the issue's state stays true."""
        return [
            (each, self.incidents[each.incident_id or 0])
            for each in self.messages
            if each.kind in ((Kind.RECOVERED, Kind.RETURNED) if each.incident_id in self.muted else NOTES)
        ]

    @property
    def has_ended(self) -> bool:
        """As far as this receiver is told: it may not hear of a return that is less severe."""
        return all(each.closed_at or each.episode > self.threads[id].episode for id, each in self.incidents.items())

    def first(self, kind: Kind) -> Message | None:
        return next((message for message in self.messages if message.kind == kind), None)


def is_due(message: Message, now: datetime) -> bool:
    return message.next_try is None or message.next_try <= now


def parcels(session: Session, round: "Round", receiver: str) -> list[Parcel]:
    """Oldest first."""
    owed = select(Message).where(Message.watch == round.watch.name, Message.receiver == receiver)
    messages = session.exec(owed.order_by(col(Message.id))).all()
    own = select(Thread.key).where(
        Thread.receiver == receiver, col(Thread.incident_id).in_({message.incident_id for message in messages})
    )
    members = select(Thread, IncidentRow).join(IncidentRow).where(Thread.receiver == receiver, col(Thread.key).in_(own))
    groups: dict[tuple[str, str | None], Parcel] = {}
    by_incident: dict[int | None, Parcel] = {None: Parcel([])}
    for thread, row in session.exec(members.order_by(col(IncidentRow.id))):
        by_incident[row.id] = parcel = groups.setdefault((thread.key, thread.ref), Parcel([]))
        parcel.incidents[row.id], parcel.threads[row.id] = store.load(row), thread
        if is_muted(parcel.incidents[row.id], round.config.mutes, round.now.date()):
            parcel.muted.add(row.id)
    for message in messages:
        by_incident[message.incident_id].messages.append(message)
    filled = [parcel for parcel in (by_incident[None], *groups.values()) if parcel.messages]
    return sorted(filled, key=lambda parcel: parcel.messages[0].id)


@dataclass(frozen=True)
class Round:
    """One pass over what one watch owes."""

    database: Database
    config: Config
    watch: Watch
    now: datetime

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction during which no scan changes the watch's incidents."""
        with self.database.write() as session:
            store.lock_watch(session, self.watch.name)
            yield session

    def parcels(self, receiver: str) -> list[Parcel]:
        with self.write() as session:
            return parcels(session, self, receiver)

    def receipt(self, delivered: Iterable[Message] = (), changed: Iterable[Thread] = ()) -> None:
        with self.write() as session:
            record(session, delivered, changed)

    def lock(self, receiver: str, *, wait: bool) -> AbstractContextManager[bool]:
        """Only its holder speaks to the receiver for this watch."""
        return self.database.lock(f"deliver {receiver} {self.watch.name}", wait=wait)


def record(session: Session, delivered: Iterable[Message], changed: Iterable[Thread]) -> None:
    """Leaves `episode` alone, which a scan may have moved on since the threads were read."""
    session.exec(sa.delete(Message).where(col(Message.id).in_([message.id for message in delivered])))
    for thread in changed:
        fields = thread.model_dump(include={"key", "address", "channel_id", "ref", "url", "shown"})
        session.get_one(Thread, (thread.incident_id, thread.receiver)).sqlmodel_update(fields)


def withdraw_muted(session: Session, parcel: Parcel) -> None:
    """For a parcel that its receiver has never heard of. A scan orders it anew if the cause outlasts the mute."""
    for table in (Message, Thread):
        mine = col(table.receiver) == parcel.thread.receiver, col(table.incident_id).in_(parcel.muted)
        session.exec(sa.delete(table).where(*mine))
