"""Changes to incidents by a scan, a person or a watch's removal, and the notifications that they queue."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col, select

from checks.model import plain
from checks.model.finding import Finding
from checks.model.report import EndReason, WatchReport
from monitor.alerts.incidents import PendingAlert, Transition, advance, opening
from monitor.alerts.mutes import mutes_in_force, person_name
from monitor.alerts.scan_result import ScanResult
from monitor.config.alerts import ReceiverSettings
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.errors import NotFoundError, UsageError
from monitor.history.store import FAR_AHEAD, last_scanned
from monitor.history.tables import LARGEST_ID, AlertWatch, EventRow, IncidentRow, OutboxRow, ReceiverRow, ThreadRow
from monitor.incident import RETURN_WITHIN, Ack, AffectedCell, Event, EventKind, Incident
from monitor.text import printable

_COLUMNS = "uid", "watch", "check", "title", "state", "severity"  # the fields of a Course that have their own
EDITED = Event(EventKind.EDITED, "")
_SAID_IN_THREAD = (EventKind.SPREAD, EventKind.WORSENED, EventKind.REMINDER, EventKind.ACKNOWLEDGED, EventKind.CLOSED)
_WATCH_REMOVED = Event(
    EventKind.CLOSED, "Closed: its watch was renamed or removed from the configuration. The fault may still be there."
)


def note_scanned(session: Session, watch: str, config: Config) -> None:
    """Remember which file a watch was last scanned from, whether or not that scan alerts."""
    lock_watch(session, watch).config_path = str(config.path) if config.path else None


def track(session: Session, report: WatchReport, watch: Watch, config: Config) -> None:
    """Move the watch's incidents on by one scan, and fill the outbox. It belongs in the scan's own transaction."""
    now, watch_row, receivers = report.scanned_at, lock_watch(session, watch.name), config.receivers(watch)
    register_receivers(session, watch.name, receivers, now)
    pending = plain.load(list[PendingAlert], watch_row.waiting)
    rows = recent_rows(session, watch.name, min((alert.streak.since for alert in pending), default=now))
    scan = ScanResult(report, mutes_in_force(session, config, now))
    unsent = [row.key for row in queued(session, [watch.name])]
    transitions, pending = advance(list(map(load, rows)), pending, scan, watch.alerts, unsent)
    watch_row.waiting = plain.dump(pending, list[PendingAlert])
    apply(session, receivers, transitions, rows, now)
    cap_new_threads(session, watch.name, receivers, created_at=now)


def close_removed_watches(session: Session, config: Config, now: datetime) -> list[str]:
    """Close the incidents of watches that were last scanned from this file and have left it. Returns their names."""
    if now > datetime.now(UTC) + FAR_AHEAD:
        return []
    removed = [name for name in removed_watches(session, config) if (last_scanned(session, name) or now) <= now]
    for name in removed:
        lock_watch(session, name).waiting = []
        rows = [row for row in recent_rows(session, name, now) if not row.closed_at]
        closed = (load(row).closed(now, EndReason.WATCH_REMOVED) for row in rows)
        apply(session, (), [Transition(incident, (_WATCH_REMOVED,)) for incident in closed], rows, now)
    return removed


def rewind_incidents(session: Session, watch: str, now: datetime) -> None:
    """Bring times after `now` back to it. What a scan with a wrong clock opened was told, and must still be closed."""
    lock_watch(session, watch).waiting = []
    for row in recent_rows(session, watch, now):
        incident = load(row)
        episodes = tuple(replace(episode, **_times_after(episode, now)) for episode in incident.episodes)
        left = {key: min(moment, now) for key, moment in incident.left.items()}
        incident = replace(incident, **_times_after(incident, now))
        save(session, row, replace(incident, episodes=episodes, left=left, clean=None, closes_at=None), now)
        row.updated_at = min(row.updated_at, now)
        later = col(EventRow.incident_id) == row.id, col(EventRow.time) > now
        session.exec(sa.update(EventRow).where(*later).values(time=now))
    session.exec(sa.update(OutboxRow).where(col(OutboxRow.watch) == watch).values(next_try=None))


def _times_after(value: object, now: datetime) -> dict[str, Any]:
    return {name: now for name, field in vars(value).items() if isinstance(field, datetime) and field > now}


def acknowledge(session: Session, incident_id: int, by: str, now: datetime) -> bool:
    """Note that someone has an open incident, and stop its reminders. Returns False if someone had it already."""
    row = session.get(IncidentRow, incident_id) if 0 < incident_id <= LARGEST_ID else None
    if row is None:
        raise NotFoundError(f"there is no incident {incident_id}")
    lock_watch(session, row.watch)
    session.refresh(row)
    incident, ack = load(row), Ack(person_name(by), now)
    if incident.closed_at:
        raise UsageError(f"incident {incident_id} has ended, so there is nothing to acknowledge")
    if incident.ack:
        return False
    note = Event(EventKind.ACKNOWLEDGED, f"Acknowledged by {ack.by}: reminders stop.")
    apply(session, (), [Transition(replace(incident, ack=ack), (note,))], [row], now)
    return True


def lock_watch(session: Session, watch: str) -> AlertWatch:
    """Keep a scan, a delivery and a person from changing one watch's incidents at once, until the transaction ends."""
    row = session.get(AlertWatch, watch, with_for_update=True)
    if row is None:
        session.add(row := AlertWatch(watch=watch))
    return row


def removed_watches(session: Session, config: Config) -> list[str]:
    """List the watches that were last scanned from the configuration's file, and are no longer in it."""
    if config.path is None:
        return []
    scanned = session.exec(select(AlertWatch.watch).where(AlertWatch.config_path == str(config.path)))
    return sorted(set(scanned) - {watch.name for watch in config.watch})


def ended_watches(session: Session, config: Config) -> list[str]:
    """List the removed watches whose incidents have been closed, so that what waits for them is to be sent."""
    still_open = select(IncidentRow.watch).filter_by(closed_at=None)
    return sorted(set(removed_watches(session, config)) - set(session.exec(still_open)))


def recent_rows(session: Session, watch: str, since: datetime) -> Sequence[IncidentRow]:
    """List the incidents that are open, or that a cause seen at `since` could reopen."""
    closed = col(IncidentRow.closed_at)
    query = select(IncidentRow).where(IncidentRow.watch == watch, closed.is_(None) | (closed >= since - RETURN_WITHIN))
    return session.exec(query.order_by(col(IncidentRow.id))).all()


def load(row: IncidentRow) -> Incident:
    return Incident.from_course(
        row.course | {name: getattr(row, name) for name in _COLUMNS},
        findings=tuple(map(Finding.from_json, row.findings)),
        cells=tuple(map(AffectedCell._make, row.cells)),
    )


def save(session: Session, row: IncidentRow | None, incident: Incident, now: datetime) -> tuple[IncidentRow, bool]:
    """Store an incident. Returns its row, and whether anything that a reader sees has changed."""
    course = incident.course()
    shown: dict[str, Any] = {name: course.pop(name) for name in _COLUMNS} | {
        "started_at": incident.started_at,
        "opened_at": incident.opened_at,
        "closed_at": incident.closed_at,
        "findings": [finding.to_json() for finding in incident.findings],
        "cells": list(map(list, incident.cells)),
    }
    changed = (
        row is None
        or any(getattr(row, name) != value for name, value in shown.items())
        or bool(row.course.get("ack")) != bool(incident.ack)
        or (incident.flapping and bool(row.course["clean"]) != bool(incident.clean))
    )
    row = row or IncidentRow(**shown)
    if changed:
        row.sqlmodel_update(shown | {"updated_at": now})
    row.course = course
    session.add(row)
    session.flush()
    return row, changed


def add_event(session: Session, incident_id: int, event: Event, now: datetime) -> None:
    session.add(EventRow(incident_id=incident_id, time=now, kind=event.kind.value, text=printable(event.text)))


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
        row, changed = save(session, by_uid.get(incident.uid), incident, now)
        for event in events:
            add_event(session, row.id, event, now)
        episode, threads = incident.episode, threads_of(session, row.id)
        for name, thread in threads.items():
            if thread.episode == episode.number:
                said = [event for event in events if event.kind in _SAID_IN_THREAD]
                for event in said or ([EDITED] if changed and name in editors else []):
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
                enqueue(session, name, row.id, incident, opening(incident), now)


def is_routed(receiver: ReceiverSettings, incident: Incident) -> bool:
    return receiver.accepts(incident.check, incident.severity, (key.cell for key in incident.keys))


def enqueue(session: Session, receiver: str, incident_id: int, incident: Incident, event: Event, now: datetime) -> None:
    """Queue a notification. Its key follows from the incident alone, so another database would choose the same."""
    detail = {EventKind.WORSENED: f"-{incident.peak}", EventKind.REMINDER: f"-{incident.reminders}"}
    row = OutboxRow(watch=incident.watch, receiver=receiver, incident_id=incident_id, kind=event.kind, created_at=now)
    row.key = f"{incident.uid}-{incident.episode.number}-{event.kind}{detail.get(event.kind, '')}"
    row.text = printable(event.text)
    session.add(row)


def cap_new_threads(session: Session, watch: str, receivers: Iterable[ReceiverSettings], **only: datetime) -> None:
    """Have the threads that one scan opened beyond a receiver's cap share one. Findings come worst first."""
    for receiver in receivers:
        if receiver.max_new_threads is None:
            continue
        keys_by_scan = defaultdict[datetime, list[str]](list)
        for row in queued(session, [watch], receiver=receiver.name, kind=EventKind.OPENED.value, **only):
            thread = session.get(ThreadRow, (row.incident_id, receiver.name))
            if thread and thread.ref is None:
                keys = keys_by_scan[row.created_at]
                if len(keys) <= receiver.max_new_threads:
                    keys.append(session.get_one(IncidentRow, row.incident_id).uid)
                thread.key = keys[-1]


def threads_of(session: Session, incident_id: int) -> dict[str, ThreadRow]:
    query = select(ThreadRow).filter_by(incident_id=incident_id).order_by(ThreadRow.receiver)
    return {thread.receiver: thread for thread in session.exec(query)}


def queued(session: Session, watches: Iterable[str], **only: object) -> Sequence[OutboxRow]:
    """List what waits for these watches, oldest first."""
    query = select(OutboxRow).where(col(OutboxRow.watch).in_(list(watches))).filter_by(**only)
    return session.exec(query.order_by(col(OutboxRow.id))).all()
