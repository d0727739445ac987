"""Incidents between their rows and their values."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlmodel import Session, col, select

from checks.model.finding import Finding, Severity
from monitor.alerts.model import (
    RETURN_WITHIN,
    CellFacts,
    Event,
    Incident,
    Sighting,
    State,
    course_json,
    read_course,
    read_streak,
    streak_json,
)
from monitor.alerts.tables import GITHUB, AlertWatch, EventRow, IncidentRow, Thread
from monitor.text import printable


def lock_watch(session: Session, watch: str) -> AlertWatch:
    """Keeps a scan and a delivery from changing one watch's incidents at once, until the transaction ends."""
    state = session.get(AlertWatch, watch, with_for_update=True)
    if state is None:
        session.add(state := AlertWatch(watch=watch))
    return state


def waiting(state: AlertWatch) -> list[Sighting]:
    return [
        Sighting(each["check"], each["package"], tuple(each["cells"]), read_streak(each["streak"]))
        for each in state.waiting
    ]


def set_waiting(state: AlertWatch, sightings: Iterable[Sighting]) -> None:
    state.waiting = [
        each._asdict() | {"cells": list(each.cells), "streak": streak_json(each.streak)} for each in sightings
    ]


def recent_rows(session: Session, watch: str, since: datetime) -> Sequence[IncidentRow]:
    """Those that are open, or that a cause seen at `since` could reopen."""
    closed = col(IncidentRow.closed_at)
    query = select(IncidentRow).where(IncidentRow.watch == watch, closed.is_(None) | (closed >= since - RETURN_WITHIN))
    return session.exec(query.order_by(col(IncidentRow.id))).all()


def load(row: IncidentRow) -> Incident:
    return Incident(
        uid=row.uid,
        watch=row.watch,
        check=row.check,
        started_at=row.started_at,
        opened_at=row.opened_at,
        closed_at=row.closed_at,
        title=row.title,
        state=State(row.state),
        severity=Severity(row.severity),
        findings=tuple(map(Finding.from_json, row.findings)),
        cells=tuple(map(CellFacts._make, row.cells)),
        **read_course(row.course),
    )


def save(session: Session, row: IncidentRow | None, incident: Incident, now: datetime) -> tuple[IncidentRow, bool]:
    """The incident's row, and whether anything that a reader sees has changed."""
    shown: dict[str, Any] = {
        "state": incident.state.value,
        "severity": incident.severity.value,
        "title": incident.title,
        "started_at": incident.started_at,
        "opened_at": incident.opened_at,
        "closed_at": incident.closed_at,
        "findings": [finding.to_json() for finding in incident.findings],
        "cells": list(map(list, incident.cells)),
    }
    changed = row is None or any(getattr(row, name) != value for name, value in shown.items())
    row = row or IncidentRow(uid=incident.uid, watch=incident.watch, check=incident.check, **shown)
    if changed:
        row.sqlmodel_update(shown | {"updated_at": now})
    row.course = course_json(incident)
    session.add(row)
    session.flush()
    return row, changed


def add_event(session: Session, incident_id: int, event: Event, now: datetime) -> None:
    session.add(EventRow(incident_id=incident_id, time=now, kind=event.kind.value, text=printable(event.text)))


def issue_url(session: Session, incident_id: int) -> str | None:
    thread = session.get(Thread, (incident_id, GITHUB))
    return thread.url if thread else None
