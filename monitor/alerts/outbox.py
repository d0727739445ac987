"""Deciding who is told what, and writing it down for delivery."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from sqlmodel import Session, col, select

from checks.model.finding import UNREACHABLE
from monitor.alerts import store
from monitor.alerts.incidents import return_text
from monitor.alerts.model import Event, Incident, Kind, Step
from monitor.alerts.tables import GITHUB, RECEIVERS, IncidentRow, Message, Thread
from monitor.config.alerts import GitHub
from monitor.config.watch import Watch
from monitor.text import printable

NOTES = (Kind.SPREAD, Kind.WORSENED, Kind.RECOVERED, Kind.RETURNED)


def apply(session: Session, watch: Watch, steps: Iterable[Step], rows: Iterable[IncidentRow], now: datetime) -> None:
    """Stores each step, with the messages that it calls for."""
    by_uid = {row.uid: row for row in rows}
    for step in steps:
        row, changed = store.save(session, by_uid.get(step.incident.uid), step.incident, now)
        for event in step.events:
            store.add_event(session, row.id, event, now)
        for receiver in RECEIVERS:
            for event in _news(session, watch, receiver, row.id, step, changed, now):
                enqueue(session, receiver, row.id, step.incident, event, now)


def _news(
    session: Session, watch: Watch, receiver: str, incident_id: int, step: Step, changed: bool, now: datetime
) -> list[Event]:
    incident, thread = step.incident, session.get(Thread, (incident_id, receiver))
    if thread and thread.episode == incident.episode:
        notes = [event for event in step.events if event.kind in NOTES]
        return notes or ([Event(Kind.EDITED, "")] if changed else [])
    if not (step.confirmed and _concerns(watch, receiver, incident, now, is_new=thread is None)):
        return []
    if thread:
        thread.episode = incident.episode
        return [Event(Kind.RETURNED, return_text(incident))]
    session.add(Thread(incident_id=incident_id, receiver=receiver, key=incident.uid, episode=incident.episode))
    return [Event(Kind.OPENED, "")]


def _concerns(watch: Watch, receiver: str, incident: Incident, now: datetime, *, is_new: bool) -> bool:
    if receiver != GITHUB:
        return watch.slack is not None and incident.severity.rank >= watch.slack.min_severity.rank
    if watch.github is None or (is_new and now - incident.started_at < watch.github.after):
        return False
    return is_for_github(watch.github, incident)


def is_for_github(settings: GitHub, incident: Incident) -> bool:
    return incident.check != UNREACHABLE and incident.severity.rank >= settings.min_severity.rank


def enqueue(session: Session, receiver: str, incident_id: int, incident: Incident, event: Event, now: datetime) -> None:
    """A note's key follows from the incident alone, so that a process with another database would choose the same."""
    key = f"{incident.uid}-{incident.episode}-{event.kind}"
    session.add(
        Message(
            watch=incident.watch,
            receiver=receiver,
            incident_id=incident_id,
            kind=event.kind.value,
            key=f"{key}-{incident.peak}" if event.kind is Kind.WORSENED else key,
            text=printable(event.text),
            created_at=now,
        )
    )


def cap_new_issues(session: Session, watch: Watch, scanned_at: datetime | None = None) -> None:
    """Of the issues that one scan ordered, those beyond the cap share one. Findings come worst first."""
    if watch.github is None:
        return
    query = select(Thread, IncidentRow.uid, Message.created_at).where(
        Message.watch == watch.name,
        Message.receiver == GITHUB,
        Message.kind == Kind.OPENED.value,
        Message.incident_id == IncidentRow.id,
        Thread.incident_id == IncidentRow.id,
        Thread.receiver == GITHUB,
        col(Thread.ref).is_(None),
    )
    if scanned_at:
        query = query.where(Message.created_at == scanned_at)
    scans: dict[datetime, list[str]] = {}
    for thread, uid, created_at in session.exec(query.order_by(col(Message.id))).all():
        keys = scans.setdefault(created_at, [])
        if len(keys) <= watch.github.max_new_issues:
            keys.append(uid)
        thread.key = keys[-1]


def pending(session: Session, watches: Iterable[str]) -> Sequence[Message]:
    """Oldest first."""
    return session.exec(select(Message).where(col(Message.watch).in_(list(watches))).order_by(col(Message.id))).all()
