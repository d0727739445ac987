"""The outbox as delivery sees it: all that waits for one thread, and the receipts for it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote

import sqlalchemy as sa
from sqlmodel import Session, col, select

from monitor.alerts import notes, outbox, store
from monitor.alerts.mutes import is_muted, mutes_in_force, with_mutes
from monitor.config.alerts import ReceiverSettings
from monitor.config.settings import Config
from monitor.history.database import Database
from monitor.history.tables import EventRow, IncidentRow, OutboxRow, ReceiverRow, ThreadRow
from monitor.incident import Event, EventKind, Incident
from monitor.receivers.interface import Notification, NotificationBatch, Thread
from monitor.text import redact


class QueuedBatch(NamedTuple):
    rows: list[OutboxRow]  # oldest first
    batch: NotificationBatch | None  # None for an order to search a tracker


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

    def batches(self, session: Session) -> list[QueuedBatch]:
        """Group the queued rows by thread, oldest first."""
        name = self.receiver.name
        rows = [row for row in outbox.queued(session, [self.watch]) if row.receiver == name]
        at_receiver = ThreadRow.receiver == name
        waiting = col(ThreadRow.incident_id).in_({row.incident_id for row in rows})
        keys = select(ThreadRow.key).where(at_receiver, waiting)
        members = select(ThreadRow, IncidentRow).join(IncidentRow).where(at_receiver, col(ThreadRow.key).in_(keys))
        groups = defaultdict(list)
        for thread, incident in session.exec(members.order_by(col(IncidentRow.id))):
            groups[thread.key, thread.ref].append((thread, incident))
        queued = [QueuedBatch([row for row in rows if row.incident_id is None], None)]
        for group in groups.values():
            ids = {incident.id for _, incident in group}
            if own := [row for row in rows if row.incident_id in ids]:
                queued.append(QueuedBatch(own, self._batch(session, group, own)))
        return sorted((entry for entry in queued if entry.rows), key=lambda entry: entry.rows[0].id)

    def _batch(
        self, session: Session, group: list[tuple[ThreadRow, IncidentRow]], rows: list[OutboxRow]
    ) -> NotificationBatch:
        mutes = mutes_in_force(session, self.config, self.now)
        incidents = {row.id: with_mutes(store.load(row), mutes) for _, row in group}
        channels = select(ThreadRow.address, ThreadRow.channel_id).where(
            ThreadRow.receiver == self.receiver.name, col(ThreadRow.channel_id).is_not(None)
        )
        newest_last = channels.group_by(col(ThreadRow.address), col(ThreadRow.channel_id)).order_by(
            sa.func.max(ThreadRow.incident_id)
        )
        return NotificationBatch(
            thread=Thread._make(getattr(group[0][0], name) for name in Thread._fields),
            notifications=tuple(_notification(row, rows, incidents[row.incident_id or 0]) for row in rows),
            incidents=incidents,
            links={number: self._links(session, number, incident) for number, incident in incidents.items()},
            has_ended=all(row.closed_at or incidents[row.id].episode.number > thread.episode for thread, row in group),
            channel_ids={address or "": channel or "" for address, channel in session.exec(newest_last)},
        )

    def _links(self, session: Session, incident_id: int, incident: Incident) -> dict[str, str]:
        threads = () if self.receiver.is_tracker else outbox.threads_of(session, incident_id)
        issue = next(filter(None, (thread.url for thread in threads)), None)
        links = {"Issue": issue} if issue else {}
        if base := redact(self.config.service.public_url or "").rstrip("/"):
            links["Incident"] = f"{base}/incidents/{incident_id}"
            links["Dashboard"] = f"{base}/watches/{quote(incident.watch)}"
            links["About this check"] = f"{base}/checks#{incident.check}"
        return {label: quote(address, safe="/:#%?=") for label, address in links.items()}

    def mark_tried(self, rows: Sequence[OutboxRow]) -> None:
        """Note a try before it is made, so that whoever finds the rows after a crash looks for them first."""
        if untried := [row.id for row in rows if row.tried_at is None]:
            with self.write() as session:
                marking = sa.update(OutboxRow).values(tried_at=datetime.now(UTC))
                session.exec(marking.where(col(OutboxRow.id).in_(untried)))

    def withdraw(self, session: Session, opening: Notification) -> None:
        """Drop an opening or reopening, and all after it. A scan queues it anew if the cause outlasts the mute."""
        name, incident_id = self.receiver.name, opening.incident_id
        first = 0 if opening.kind is EventKind.OPENED else opening.id
        own = col(OutboxRow.receiver) == name, col(OutboxRow.incident_id) == incident_id, col(OutboxRow.id) >= first
        session.exec(sa.delete(OutboxRow).where(*own))
        thread = session.get_one(ThreadRow, (incident_id, name))
        if opening.kind is EventKind.OPENED:
            session.delete(thread)
        else:
            thread.episode = 0


def list_routes(session: Session, database: Database, config: Config, now: datetime) -> list[Route]:
    """List every way by which something may wait. A receiver that no longer serves a watch still ends its threads.

    A removed watch is lent the credentials of a receiver of the same name and server, for its own destination.
    """
    pairs = [(watch.name, receiver) for watch in config.watch for receiver in (*watch.receivers, *config.receiver)]
    lent = []
    for row in session.exec(
        select(ReceiverRow).where(col(ReceiverRow.watch).in_(store.ended_watches(session, config)))
    ):
        usable = [receiver for _, receiver in pairs if receiver.name == row.receiver]
        usable.sort(key=lambda receiver: receiver.destination != row.destination)
        if redirected := next(filter(None, (receiver.redirected(row.destination) for receiver in usable)), None):
            lent.append((row.watch, redirected))
    return [Route(database, config, watch, receiver, now) for watch, receiver in (*pairs, *lent)]


def muted_openings(batch: NotificationBatch) -> list[Notification]:
    """List the queued openings and reopenings that a mute covers by now, but for one whose thread was found."""
    kinds = (EventKind.RETURNED,) if batch.thread.ref else (EventKind.OPENED, EventKind.RETURNED)
    return [note for note in batch.notifications if note.kind in kinds and is_muted(batch.incidents[note.incident_id])]


def _notification(row: OutboxRow, queued: list[OutboxRow], incident: Incident) -> Notification:
    """Read a row. A note that is no longer worth saying becomes a silent edit."""
    kind = EventKind(row.kind)
    if kind in (EventKind.SPREAD, EventKind.WORSENED, EventKind.REMINDER) and is_muted(incident):
        kind = EventKind.EDITED
    if kind is EventKind.REMINDER:
        others = [other for other in queued if other.incident_id == row.incident_id and other is not row]
        is_superseded = any(
            other.kind in (EventKind.OPENED, EventKind.RETURNED) or (other.kind == row.kind and other.id > row.id)
            for other in others
        )
        if incident.ack or incident.closed_at or is_superseded:
            kind = EventKind.EDITED
    return Notification(row.id, row.incident_id or 0, kind, row.key, row.text, row.tried_at)


class BatchReceipts(NamedTuple):
    """Stores what a receiver has done with one batch."""

    route: Route
    batch: NotificationBatch

    def delivered(self, notifications: Iterable[Notification], thread: Thread | None = None) -> None:
        """Take notifications out of the outbox. The row's `episode` stays, since a scan may have moved it on."""
        with self.route.write() as session:
            session.exec(sa.delete(OutboxRow).where(col(OutboxRow.id).in_([note.id for note in notifications])))
            for incident_id, incident in self.batch.incidents.items():
                row = session.get(ThreadRow, (incident_id, self.route.receiver.name))
                if row and thread and thread.url and thread.url != row.url:
                    link_thread(session, self.route, row, thread, incident, EventKind.FILED)
                elif row and thread:
                    row.sqlmodel_update(thread._asdict())

    def dismissed(self, text: str) -> None:
        with self.route.write() as session:
            for incident_id, incident in self.batch.incidents.items():
                noted = select(EventRow.id).where(
                    EventRow.incident_id == incident_id,
                    EventRow.kind == EventKind.DISMISSED.value,
                    EventRow.time >= incident.opened_at,
                )
                if session.exec(noted).first() is None:
                    store.add_event(session, incident_id, Event(EventKind.DISMISSED, text), self.route.now)


def link_thread(
    session: Session, route: Route, row: ThreadRow, thread: Thread, incident: Incident, how: EventKind
) -> None:
    """Store a tracker's thread that was just FILED or ADOPTED, and have the incident's other threads link to it."""
    row.sqlmodel_update(thread._asdict())
    verb = "Filed as" if how is EventKind.FILED else "Taken over from"
    store.add_event(session, row.incident_id, Event(how, f"{verb} {thread.address}#{thread.ref}."), route.now)
    for other in outbox.threads_of(session, row.incident_id):
        if other.ref and not other.url:
            outbox.enqueue(session, other.receiver, row.incident_id, incident, notes.EDITED, route.now)
