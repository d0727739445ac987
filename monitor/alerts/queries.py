"""Reading incidents, for the dashboard, the API and the feed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlmodel import Session, col, select

from checks.model.finding import Finding, Severity
from checks.model.report import timestamp
from monitor.alerts.failures import Failure
from monitor.alerts.tables import RECEIVERS, EventRow, IncidentRow, Message, Thread


class TimelineEvent(NamedTuple):
    time: datetime
    kind: str  # opened, spread, worsened, muted, unmuted, recovered, returned, adopted, filed or dismissed
    text: str


@dataclass(frozen=True, slots=True)
class IncidentView:
    id: int
    watch: str
    check: str
    severity: Severity
    title: str
    state: str  # open, muted or closed
    packages: tuple[str, ...]
    cells: tuple[str, ...]
    findings: tuple[Finding, ...]  # as last seen; none for an adopted issue whose cause had already gone
    started_at: datetime  # when a scan first saw it, or saw it return
    opened_at: datetime
    closed_at: datetime | None
    updated_at: datetime
    timeline: tuple[TimelineEvent, ...]  # oldest first
    issue_url: str | None
    failures: tuple[Failure, ...]  # at most one for each receiver

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "watch": self.watch,
            "check": self.check,
            "severity": self.severity.value,
            "title": self.title,
            "state": self.state,
            "packages": list(self.packages),
            "cells": list(self.cells),
            "findings": [finding.to_json() for finding in self.findings],
            "started_at": timestamp(self.started_at),
            "opened_at": timestamp(self.opened_at),
            "closed_at": timestamp(self.closed_at) if self.closed_at else None,
            "updated_at": timestamp(self.updated_at),
            "timeline": [event._asdict() | {"time": timestamp(event.time)} for event in self.timeline],
            "issue_url": self.issue_url,
            "failures": [failure.to_json() for failure in self.failures],
        }


def list_incidents(
    session: Session,
    *,
    watches: Iterable[str] | None = None,
    open_only: bool = False,
    limit: int | None = 50,
    offset: int = 0,
) -> list[IncidentView]:
    """Newest first. Muted incidents count as open."""
    query = select(IncidentRow).where(*_conditions(watches, open_only))
    query = query.order_by(col(IncidentRow.opened_at).desc(), col(IncidentRow.id).desc())
    return _views(session, session.exec(query.limit(limit).offset(offset)).all())


def count_incidents(session: Session, *, watches: Iterable[str] | None = None, open_only: bool = False) -> int:
    return session.exec(select(sa.func.count()).select_from(IncidentRow).where(*_conditions(watches, open_only))).one()


def get_incident(session: Session, id: int) -> IncidentView | None:
    row = session.get(IncidentRow, id) if 0 < id < 2**31 else None
    return _views(session, [row])[0] if row else None


def undelivered(session: Session) -> dict[str, int]:
    """How many messages wait for each receiver, zeros included."""
    query = select(Message.receiver, sa.func.count()).where(col(Message.incident_id).is_not(None))
    return dict.fromkeys(RECEIVERS, 0) | dict(session.exec(query.group_by(Message.receiver)).all())


def _conditions(watches: Iterable[str] | None, open_only: bool) -> list[sa.ColumnElement[bool]]:
    conditions: list[sa.ColumnElement[bool]] = [col(IncidentRow.closed_at).is_(None)] if open_only else []
    return conditions if watches is None else [*conditions, col(IncidentRow.watch).in_(list(watches))]


def _views(session: Session, rows: Sequence[IncidentRow]) -> list[IncidentView]:
    ids = [row.id for row in rows]
    timelines = defaultdict(list)
    for event in session.exec(select(EventRow).where(col(EventRow.incident_id).in_(ids)).order_by(col(EventRow.id))):
        timelines[event.incident_id].append(TimelineEvent(event.time, event.kind, event.text))
    filed = select(Thread.incident_id, Thread.url).where(col(Thread.incident_id).in_(ids), col(Thread.url).is_not(None))
    urls = dict(session.exec(filed).all())
    failures: dict[int | None, dict[str, Failure]] = defaultdict(dict)
    for each in session.exec(select(Message).where(col(Message.incident_id).in_(ids)).order_by(col(Message.id))):
        if each.cause and each.next_try:
            failure = Failure(each.receiver, each.watch, each.cause, each.permanent, each.next_try)
            failures[each.incident_id].setdefault(each.receiver, failure)
    return [_view(row, timelines[row.id], urls.get(row.id), failures[row.id].values()) for row in rows]


def _view(row: IncidentRow, timeline: list[TimelineEvent], url: str | None, failed: Iterable[Failure]) -> IncidentView:
    findings = tuple(map(Finding.from_json, row.findings))
    return IncidentView(
        id=row.id,
        watch=row.watch,
        check=row.check,
        severity=Severity(row.severity),
        title=row.title,
        state=row.state,
        packages=tuple(dict.fromkeys(finding.package for finding in findings if finding.package)),
        cells=tuple(dict.fromkeys(cell for finding in findings for cell in finding.cells)),
        findings=findings,
        started_at=row.started_at,
        opened_at=row.opened_at,
        closed_at=row.closed_at,
        updated_at=row.updated_at,
        timeline=tuple(timeline),
        issue_url=url,
        failures=tuple(failed),
    )
