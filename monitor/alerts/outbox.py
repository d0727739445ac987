"""Deciding which receiver is told what, and queueing it for delivery."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlmodel import Session, col, select

from checks.model.report import timestamp
from monitor.alerts import notes, store
from monitor.alerts.incidents import Transition
from monitor.config.alerts import ReceiverSettings
from monitor.history.tables import IncidentRow, OutboxRow, ReceiverRow, ThreadRow
from monitor.incident import Event, EventKind, Incident, with_timestamps
from monitor.text import printable

_SAID_IN_THREAD = (EventKind.SPREAD, EventKind.WORSENED, EventKind.REMINDER, EventKind.ACKNOWLEDGED, EventKind.CLOSED)


class DeliveryFailure(NamedTuple):
    receiver: str
    watch: str
    cause: str
    permanent: bool
    next_try: datetime

    def __str__(self) -> str:
        outlook = "this needs a person; next" if self.permanent else "next"
        return (
            f"{self.receiver}: alerts of {self.watch} are not delivered: {self.cause} "
            f"({outlook} try from {timestamp(self.next_try)})"
        )

    def to_json(self) -> dict[str, Any]:
        return with_timestamps({name: value for name, value in self._asdict().items() if name != "watch"})


def register_receivers(session: Session, watch: str, receivers: Iterable[ReceiverSettings], now: datetime) -> None:
    """Store where a watch's alerts go. A tracker that is new to it is first searched for its earlier threads."""
    for receiver in receivers:
        row = session.get(ReceiverRow, (watch, receiver.name))
        if row is None or row.destination != receiver.destination:
            session.merge(ReceiverRow(watch=watch, receiver=receiver.name, destination=receiver.destination))
            if receiver.is_tracker:
                session.add(OutboxRow(watch=watch, receiver=receiver.name, kind=EventKind.ADOPTED, created_at=now))


def apply(
    session: Session,
    receivers: Sequence[ReceiverSettings],
    transitions: Iterable[Transition],
    rows: Iterable[IncidentRow],
    now: datetime,
) -> None:
    """Store each transition, with its notifications. A receiver that has a thread hears the rest, however routed."""
    by_uid, editors = {row.uid: row for row in rows}, {receiver.name for receiver in receivers if receiver.edits}
    for incident, events, confirmed in transitions:
        row, changed = store.save(session, by_uid.get(incident.uid), incident, now)
        for event in events:
            store.add_event(session, row.id, event, now)
        episode, threads = incident.episode, {thread.receiver: thread for thread in threads_of(session, row.id)}
        for name, thread in threads.items():
            if thread.episode == episode.number:
                said = [event for event in events if event.kind in _SAID_IN_THREAD]
                for event in said or ([notes.EDITED] if changed and name in editors else []):
                    enqueue(session, name, row.id, incident, event, now)
        for receiver in receivers:
            if not (confirmed and is_routed(receiver, incident)):
                continue
            name, told = receiver.name, threads.get(receiver.name)
            if told is None and now - episode.started_at >= receiver.delay:
                session.add(ThreadRow(incident_id=row.id, receiver=name, key=incident.uid, episode=episode.number))
                enqueue(session, name, row.id, incident, Event(EventKind.OPENED, incident.title), now)
            elif told and told.episode != episode.number:
                told.episode = episode.number
                enqueue(session, name, row.id, incident, notes.opened(incident), now)


def is_routed(receiver: ReceiverSettings, incident: Incident) -> bool:
    return receiver.accepts(incident.check, incident.severity, (key.cell for key in incident.keys))


def enqueue(session: Session, receiver: str, incident_id: int, incident: Incident, event: Event, now: datetime) -> None:
    """Queue a notification. Its key follows from the incident alone, so another database would choose the same."""
    detail = {EventKind.WORSENED: f"-{incident.peak}", EventKind.REMINDER: f"-{incident.reminders}"}
    row = OutboxRow(watch=incident.watch, receiver=receiver, incident_id=incident_id, kind=event.kind, created_at=now)
    row.key = f"{incident.uid}-{incident.episode.number}-{event.kind}{detail.get(event.kind, '')}"
    row.text = printable(event.text)
    session.add(row)


def cap_new_threads(
    session: Session, watch: str, receivers: Iterable[ReceiverSettings], scanned_at: datetime | None = None
) -> None:
    """Have the threads that one scan opened beyond a receiver's cap share one. Findings come worst first."""
    for receiver in receivers:
        if receiver.max_new_threads is None:
            continue
        query = select(ThreadRow, IncidentRow.uid, OutboxRow.created_at).where(
            OutboxRow.watch == watch,
            OutboxRow.receiver == receiver.name,
            OutboxRow.kind == EventKind.OPENED.value,
            OutboxRow.incident_id == IncidentRow.id,
            ThreadRow.incident_id == IncidentRow.id,
            ThreadRow.receiver == receiver.name,
            col(ThreadRow.ref).is_(None),
        )
        if scanned_at:
            query = query.where(OutboxRow.created_at == scanned_at)
        keys_by_scan: dict[datetime, list[str]] = {}
        for thread, uid, created_at in session.exec(query.order_by(col(OutboxRow.id))).all():
            keys = keys_by_scan.setdefault(created_at, [])
            if len(keys) <= receiver.max_new_threads:
                keys.append(uid)
            thread.key = keys[-1]


def threads_of(session: Session, incident_id: int) -> Sequence[ThreadRow]:
    query = select(ThreadRow).where(ThreadRow.incident_id == incident_id)
    return session.exec(query.order_by(ThreadRow.receiver)).all()


def queued(session: Session, watches: Iterable[str]) -> Sequence[OutboxRow]:
    """List what waits for these watches, oldest first."""
    query = select(OutboxRow).where(col(OutboxRow.watch).in_(list(watches)))
    return session.exec(query.order_by(col(OutboxRow.id))).all()


def retry_failed(session: Session) -> None:
    """Make every failed notification due, except where a receiver has asked for silence."""
    session.exec(sa.update(OutboxRow).where(col(OutboxRow.throttled).is_(False)).values(next_try=None))
