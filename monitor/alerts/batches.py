"""The outbox as delivery sees it: all that waits for one thread, and the receipts for it."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from typing import NamedTuple
from urllib.parse import quote

import sqlalchemy as sa
from sqlmodel import Session, col, select

from checks.model.groups import grouped
from monitor.alerts import store
from monitor.alerts.mutes import is_muted, mutes_in_force, with_mutes
from monitor.config.alerts import ReceiverSettings
from monitor.config.settings import Config
from monitor.history.database import Database
from monitor.history.tables import EventRow, IncidentRow, OutboxRow, ReceiverRow, ThreadRow
from monitor.incident import Event, EventKind, Incident
from monitor.receivers.interface import AlertBatch, Notification, Thread
from monitor.text import redact

_OPENINGS = (EventKind.OPENED, EventKind.RETURNED)


class Route(NamedTuple):
    """The way from one watch to one receiver, and what waits on it as of `now`."""

    database: Database
    config: Config
    watch: str
    receiver: ReceiverSettings
    now: datetime

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Begin a transaction during which no scan changes the watch's incidents."""
        with self.database.write() as session:
            store.lock_watch(session, self.watch)
            yield session

    def lock(self, receiver: str, *, wait: bool) -> AbstractContextManager[bool]:
        """Take the lock whose holder alone speaks to a receiver for this watch."""
        return self.database.lock(f"deliver {receiver} {self.watch}", wait=wait)

    def waiting(self, session: Session) -> list[list[OutboxRow]]:
        """Group the queued rows by thread, oldest first."""
        rows = store.queued(session, [self.watch], receiver=self.receiver.name)
        threads = ((self.thread(session, row.incident_id), row) for row in rows)
        return list(grouped((thread and (thread.key, thread.ref), row) for thread, row in threads).values())

    def thread(self, session: Session, incident_id: int | None) -> ThreadRow | None:
        return session.get(ThreadRow, (incident_id, self.receiver.name)) if incident_id else None

    def batch(self, session: Session, rows: list[OutboxRow]) -> AlertBatch | None:
        """Read one group as its receiver gets it; None for an order to search a tracker, which has no thread."""
        if not (thread := self.thread(session, rows[0].incident_id)):
            return None
        mutes = mutes_in_force(session, self.config, self.now)
        sharing = select(ThreadRow).filter_by(receiver=thread.receiver, key=thread.key, ref=thread.ref)
        members = {row.incident_id: row for row in session.exec(sharing.order_by(col(ThreadRow.incident_id)))}
        incidents = {id: with_mutes(store.load(session.get_one(IncidentRow, id)), mutes) for id in members}
        channels = select(ThreadRow.address, ThreadRow.channel_id).filter_by(receiver=thread.receiver)
        newest_last = channels.group_by(*channels.selected_columns).order_by(sa.func.max(ThreadRow.incident_id))
        return AlertBatch(
            thread=Thread._make(getattr(members[min(members)], name) for name in Thread._fields),
            notifications=tuple(_notification(row, rows, incidents[row.incident_id or 0]) for row in rows),
            incidents=incidents,
            links={id: self._links(session, id, incident) for id, incident in incidents.items()},
            has_ended=all(one.closed_at or one.episode.number > members[id].episode for id, one in incidents.items()),
            channel_ids={address or "": channel for address, channel in session.exec(newest_last) if channel},
        )

    def _links(self, session: Session, incident_id: int, incident: Incident) -> dict[str, str]:
        threads = () if self.receiver.is_tracker else store.threads_of(session, incident_id).values()
        issue = next(filter(None, (thread.url for thread in threads)), None)
        links = {"Issue": issue} if issue else {}
        if base := redact(self.config.service.public_url or "").rstrip("/"):
            links["Incident"] = f"{base}/incidents/{incident_id}"
            links["Dashboard"] = f"{base}/watches/{quote(incident.watch)}"
            links["About this check"] = f"{base}/checks#{incident.check}"
        return {label: quote(address, safe="/:#%?=") for label, address in links.items()}

    def update(self, rows: Iterable[OutboxRow], **values: object) -> None:
        with self.write() as session:
            session.exec(sa.update(OutboxRow).where(col(OutboxRow.id).in_([row.id for row in rows])).values(values))

    def note_status(self, **values: object) -> None:
        with self.write() as session:
            session.exec(sa.update(ReceiverRow).filter_by(watch=self.watch, receiver=self.receiver.name).values(values))

    def withdraw(self, session: Session, opening: Notification) -> None:
        """Drop an opening or reopening, and all after it. A scan queues it anew if the cause outlasts the mute."""
        own = {"incident_id": opening.incident_id, "receiver": self.receiver.name}
        if opening.kind is EventKind.OPENED:
            session.exec(sa.delete(OutboxRow).filter_by(**own))
            session.exec(sa.delete(ThreadRow).filter_by(**own))
        else:
            session.exec(sa.delete(OutboxRow).filter_by(**own).where(col(OutboxRow.id) >= opening.id))
            session.exec(sa.update(ThreadRow).filter_by(**own).values(episode=0))


def list_routes(session: Session, database: Database, config: Config, now: datetime) -> list[Route]:
    """List every way by which something may wait. A receiver that no longer serves a watch still ends its threads.

    A removed watch is lent the credentials of a receiver of the same name and server, for its own destination.
    """
    pairs = [(watch.name, receiver) for watch in config.watch for receiver in (*watch.receivers, *config.receiver)]
    ended, lent = store.ended_watches(session, config), []
    for row in session.exec(select(ReceiverRow).where(col(ReceiverRow.watch).in_(ended))):
        usable = [receiver for _, receiver in pairs if receiver.name == row.receiver]
        usable.sort(key=lambda receiver: receiver.destination != row.destination)
        if redirected := next(filter(None, (receiver.redirected(row.destination) for receiver in usable)), None):
            lent.append((row.watch, redirected))
    return [Route(database, config, watch, receiver, now) for watch, receiver in (*pairs, *lent)]


def muted_openings(batch: AlertBatch) -> list[Notification]:
    """List the queued openings and reopenings that a mute covers by now, but for one whose thread was found."""
    kinds = (EventKind.RETURNED,) if batch.thread.ref else _OPENINGS
    return [note for note in batch.notifications if note.kind in kinds and is_muted(batch.incidents[note.incident_id])]


def _notification(row: OutboxRow, queued: list[OutboxRow], incident: Incident) -> Notification:
    """Read a row. A note that is no longer worth saying becomes a silent edit."""
    kind = EventKind(row.kind)
    if kind in (EventKind.SPREAD, EventKind.WORSENED, EventKind.REMINDER) and is_muted(incident):
        kind = EventKind.EDITED
    if kind is EventKind.REMINDER:
        own = [other for other in queued if other.incident_id == row.incident_id]
        is_superseded = any(other.kind in _OPENINGS or (other.kind == kind and other.id > row.id) for other in own)
        if incident.ack or incident.closed_at or is_superseded:
            kind = EventKind.EDITED
    return Notification(row.id, row.incident_id or 0, kind, row.key, row.text, row.tried_at)


class BatchReceipts(NamedTuple):
    route: Route
    batch: AlertBatch

    def delivered(self, notifications: Iterable[Notification], thread: Thread | None = None) -> None:
        """Take notifications out of the outbox. The row's `episode` stays, since a scan may have moved it on."""
        with self.route.write() as session:
            session.exec(sa.delete(OutboxRow).where(col(OutboxRow.id).in_([note.id for note in notifications])))
            for incident_id, incident in self.batch.incidents.items():
                row = self.route.thread(session, incident_id)
                if row and thread and thread.url and thread.url != row.url:
                    link_thread(session, self.route, row, thread, incident, EventKind.FILED)
                elif row and thread:
                    row.sqlmodel_update(thread._asdict())

    def dismissed(self, text: str) -> None:
        with self.route.write() as session:
            for incident_id, incident in self.batch.incidents.items():
                noted = select(EventRow).filter_by(incident_id=incident_id, kind=EventKind.DISMISSED.value)
                if not session.exec(noted.where(EventRow.time >= incident.opened_at)).first():
                    store.add_event(session, incident_id, Event(EventKind.DISMISSED, text), self.route.now)


def link_thread(
    session: Session, route: Route, row: ThreadRow, thread: Thread, incident: Incident, how: EventKind
) -> None:
    """Store a tracker's thread that was just FILED or ADOPTED, and have the incident's other threads link to it."""
    row.sqlmodel_update(thread._asdict())
    verb = "Filed as" if how is EventKind.FILED else "Taken over from"
    store.add_event(session, row.incident_id, Event(how, f"{verb} {thread.address}#{thread.ref}."), route.now)
    for other in store.threads_of(session, row.incident_id).values():
        if other.ref and not other.url:
            store.enqueue(session, other.receiver, row.incident_id, incident, store.EDITED, route.now)
