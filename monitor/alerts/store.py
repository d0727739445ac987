"""Incidents between their rows and their values."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlmodel import Session, col, select

from checks.model.finding import Finding
from monitor.config.settings import Config
from monitor.history.tables import AlertWatch, EventRow, IncidentRow
from monitor.incident import RETURN_WITHIN, AffectedCell, Event, Incident
from monitor.text import printable

LARGEST_ID = 2**31 - 1  # PostgreSQL refuses to compare a larger one
_COLUMNS = "uid", "watch", "check", "title", "state", "severity"  # the fields of a Course that have their own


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
    still_open = select(IncidentRow.watch).where(col(IncidentRow.closed_at).is_(None))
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
