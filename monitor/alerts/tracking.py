"""Changes to incidents: by a scan, by a person, or by the removal of a watch. They touch only the database."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col

from checks.model import plain
from checks.model.report import EndReason, WatchReport
from monitor.alerts import store
from monitor.alerts.incidents import PendingAlert, Transition, advance
from monitor.alerts.mutes import mutes_in_force, person_name
from monitor.alerts.scan_result import ScanResult
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.errors import NotFoundError, UsageError
from monitor.history.store import FAR_AHEAD, last_scanned
from monitor.history.tables import EventRow, IncidentRow, OutboxRow
from monitor.incident import Ack, Event, EventKind

_WATCH_REMOVED = Event(
    EventKind.CLOSED, "Closed: its watch was renamed or removed from the configuration. The fault may still be there."
)


def note_scanned(session: Session, watch: str, config: Config) -> None:
    """Remember which file a watch was last scanned from, whether or not that scan alerts."""
    store.lock_watch(session, watch).config_path = str(config.path) if config.path else None


def track(session: Session, report: WatchReport, watch: Watch, config: Config) -> None:
    """Move the watch's incidents on by one scan, and fill the outbox. It belongs in the scan's own transaction."""
    now, watch_row, receivers = report.scanned_at, store.lock_watch(session, watch.name), config.receivers(watch)
    store.register_receivers(session, watch.name, receivers, now)
    pending = plain.load(list[PendingAlert], watch_row.waiting)
    rows = store.recent_rows(session, watch.name, min((alert.streak.since for alert in pending), default=now))
    scan = ScanResult(report, mutes_in_force(session, config, now))
    transitions, pending = advance(list(map(store.load, rows)), pending, scan, watch.alerts)
    watch_row.waiting = plain.dump(pending, list[PendingAlert])
    store.apply(session, receivers, transitions, rows, now)
    store.cap_new_threads(session, watch.name, receivers, created_at=now)


def close_removed_watches(session: Session, config: Config, now: datetime) -> list[str]:
    """Close the incidents of watches that were last scanned from this file and have left it. Returns their names."""
    if now > datetime.now(UTC) + FAR_AHEAD:
        return []
    removed = [name for name in store.removed_watches(session, config) if (last_scanned(session, name) or now) <= now]
    for name in removed:
        store.lock_watch(session, name).waiting = []
        rows = [row for row in store.recent_rows(session, name, now) if not row.closed_at]
        closed = (store.load(row).closed(now, EndReason.WATCH_REMOVED) for row in rows)
        store.apply(session, (), [Transition(incident, (_WATCH_REMOVED,)) for incident in closed], rows, now)
    return removed


def rewind_incidents(session: Session, watch: str, now: datetime) -> None:
    """Bring times after `now` back to it. What a scan with a wrong clock opened was told, and must still be closed."""
    store.lock_watch(session, watch).waiting = []
    for row in store.recent_rows(session, watch, now):
        incident = store.load(row)
        episodes = tuple(replace(episode, **_times_after(episode, now)) for episode in incident.episodes)
        left = {key: min(moment, now) for key, moment in incident.left.items()}
        incident = replace(incident, **_times_after(incident, now))
        store.save(session, row, replace(incident, episodes=episodes, left=left, clean=None, closes_at=None), now)
        row.updated_at = min(row.updated_at, now)
        later = col(EventRow.incident_id) == row.id, col(EventRow.time) > now
        session.exec(sa.update(EventRow).where(*later).values(time=now))
    session.exec(sa.update(OutboxRow).where(col(OutboxRow.watch) == watch).values(next_try=None))


def _times_after(value: object, now: datetime) -> dict[str, Any]:
    return {name: now for name, field in vars(value).items() if isinstance(field, datetime) and field > now}


def acknowledge(session: Session, incident_id: int, by: str, now: datetime) -> bool:
    """Note that someone has an open incident, and stop its reminders. Returns False if someone had it already."""
    row = session.get(IncidentRow, incident_id) if 0 < incident_id <= store.LARGEST_ID else None
    if row is None:
        raise NotFoundError(f"there is no incident {incident_id}")
    store.lock_watch(session, row.watch)
    session.refresh(row)
    incident, ack = store.load(row), Ack(person_name(by), now)
    if incident.closed_at:
        raise UsageError(f"incident {incident_id} has ended, so there is nothing to acknowledge")
    if incident.ack:
        return False
    note = Event(EventKind.ACKNOWLEDGED, f"Acknowledged by {ack.by}: reminders stop.")
    store.apply(session, (), [Transition(replace(incident, ack=ack), (note,))], [row], now)
    return True
