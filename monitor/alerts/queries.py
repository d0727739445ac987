"""Reading incidents and the health of receivers, for the command line, the dashboard, the API and the feed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from checks.model.finding import Finding
from checks.model.groups import grouped
from checks.model.policy import Mute
from checks.model.report import timestamp
from monitor.alerts import store
from monitor.alerts.mutes import with_mutes
from monitor.alerts.store import queued
from monitor.config.settings import Config
from monitor.config.watch import RECEIVER_TABLES, Watch
from monitor.errors import UnsetVariable
from monitor.history.tables import LARGEST_ID, EventRow, IncidentRow, OutboxRow, ReceiverRow, ThreadRow
from monitor.incident import Incident
from monitor.receivers.interface import DeliveryFailure


@dataclass(frozen=True, kw_only=True)
class IncidentView(Incident):
    id: int
    updated_at: datetime
    timeline: tuple[EventRow, ...]  # oldest first
    issue_url: str | None
    failures: tuple[DeliveryFailure, ...]  # at most one for each receiver

    def holds(self, finding: Finding) -> bool:
        """A finding is in several incidents if it spread after its first day."""
        return any(own.key == finding.key for own in self.findings)

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            **super().to_json(),
            "updated_at": timestamp(self.updated_at),
            "timeline": [{"time": timestamp(row.time), "kind": row.kind, "text": row.text} for row in self.timeline],
            "issue_url": self.issue_url,
            "failures": [failure.to_json() for failure in self.failures],
        }


@dataclass(frozen=True, slots=True)
class ReceiverHealth:
    name: str
    label: str
    watches: tuple[str, ...]
    waiting: int  # notifications in the outbox
    delivered_at: datetime | None  # when it last answered well
    failure: DeliveryFailure | None  # since then, or of something that still waits
    problem: str | None  # in its settings, such as a token that is not set


def known_watches(session: Session, config: Config) -> list[str]:
    """List the watches whose incidents belong to a configuration: its own, and those removed from its file."""
    return [*(watch.name for watch in config.watch), *store.removed_watches(session, config)]


def list_incidents(
    session: Session,
    watches: Iterable[str] | None = None,
    open_only: bool = False,
    limit: int | None = 50,
    offset: int = 0,
    mutes: Sequence[Mute] | None = None,
) -> list[IncidentView]:
    """List incidents, newest first. Muted ones count as open. `mutes` in force replace those of the last scan."""
    query = select_incidents(watches, open_only).order_by(col(IncidentRow.opened_at).desc(), col(IncidentRow.id).desc())
    return _views(session, session.exec(query.limit(limit).offset(offset)).all(), mutes)


def get_incident(session: Session, id: int, mutes: Sequence[Mute] | None = None) -> IncidentView | None:
    row = session.get(IncidentRow, id) if 0 < id <= LARGEST_ID else None
    return _views(session, [row], mutes)[0] if row else None


def undelivered(session: Session, also: Iterable[str] = ()) -> dict[str, int]:
    """Count the notifications that wait for each receiver, with zeros for the file's tables and the names in `also`."""
    query = select(OutboxRow.receiver, sa.func.count()).where(col(OutboxRow.incident_id).is_not(None))
    return dict.fromkeys([*RECEIVER_TABLES, *also], 0) | dict(session.exec(query.group_by(OutboxRow.receiver)).all())


def receiver_health(session: Session, config: Config) -> list[ReceiverHealth]:
    """Say how each configured receiver is doing, even if nothing waits for it."""
    served = grouped((one, watch.name) for watch in config.watch for one in _receivers_of(session, config, watch))
    statuses, waiting = session.exec(select(ReceiverRow)).all(), queued(session, known_watches(session, config))
    health = []
    for (name, label, problem), watches in served.items():
        own_rows = [row for row in waiting if row.receiver == name and row.watch in watches]
        own_statuses = [status for status in statuses if status.receiver == name and status.watch in watches]
        failures = [*map(_failure, own_rows), *map(_failure, own_statuses)]
        delivered_at = max((status.delivered_at for status in own_statuses if status.delivered_at), default=None)
        number, failure = sum(row.incident_id is not None for row in own_rows), next(filter(None, failures), None)
        health.append(ReceiverHealth(name, label, tuple(watches), number, delivered_at, failure, problem))
    return health


def _receivers_of(session: Session, config: Config, watch: Watch) -> list[tuple[str, str, str | None]]:
    """Give each receiver's name, label and problem. A job that only exports need not have their variables."""
    try:
        return [(receiver.name, receiver.label, receiver.problem) for receiver in config.receivers(watch)]
    except UnsetVariable as unset:
        stored = select(ReceiverRow.receiver).where(ReceiverRow.watch == watch.name).order_by(ReceiverRow.receiver)
        return [(name, name, str(unset)) for name in session.exec(stored)]


def _failure(row: OutboxRow | ReceiverRow) -> DeliveryFailure | None:
    if row.cause and row.next_try:
        return DeliveryFailure(row.receiver, row.watch, row.cause, row.permanent, row.next_try)
    return None


def select_incidents(watches: Iterable[str] | None, open_only: bool) -> SelectOfScalar[IncidentRow]:
    query = select(IncidentRow).filter_by(closed_at=None) if open_only else select(IncidentRow)
    return query if watches is None else query.where(col(IncidentRow.watch).in_(list(watches)))


def _views(session: Session, rows: Sequence[IncidentRow], mutes: Sequence[Mute] | None) -> list[IncidentView]:
    ids = [row.id for row in rows]
    events = session.exec(select(EventRow).where(col(EventRow.incident_id).in_(ids)).order_by(col(EventRow.id)))
    timelines = grouped((event.incident_id, event) for event in events)
    filed = select(ThreadRow.incident_id, ThreadRow.url).where(col(ThreadRow.url).is_not(None))
    urls = dict(session.exec(filed.where(col(ThreadRow.incident_id).in_(ids))).all())
    failures: dict[int | None, dict[str, DeliveryFailure]] = defaultdict(dict)
    for waiting in queued(session, {row.watch for row in rows}):
        if failure := _failure(waiting):
            failures[waiting.incident_id].setdefault(waiting.receiver, failure)
    return [
        IncidentView(
            **vars(store.load(row) if mutes is None or row.closed_at else with_mutes(store.load(row), mutes)),
            id=row.id,
            updated_at=row.updated_at,
            timeline=tuple(timelines[row.id]),
            issue_url=urls.get(row.id),
            failures=tuple(failures[row.id].values()),
        )
        for row in rows
    ]
