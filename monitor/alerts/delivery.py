"""Emptying the outbox: each receiver on its own, with pauses after failures."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from sqlmodel import Session, col

from checks.model.groups import grouped
from monitor.alerts.adoption import adopt
from monitor.alerts.batches import BatchReceipts, Route, list_routes, muted_openings
from monitor.alerts.store import ended_watches, queued
from monitor.config.settings import Config
from monitor.errors import MonitorError
from monitor.fetch.threads import FairPool
from monitor.history.database import Database
from monitor.history.tables import OutboxRow
from monitor.receivers.interface import AlertBatch, DeliveryError, DeliveryFailure, Receiver, connect, explain

log = logging.getLogger(__name__)

BUDGET = 60  # seconds for each receiver, after which nothing more is begun
GRACE = 30  # and for what was begun to end
LONGEST_PAUSE = timedelta(minutes=15)
LONGEST_RETRY_AFTER = timedelta(days=1)


def deliver(database: Database, config: Config, now: datetime) -> list[DeliveryFailure]:
    """Send what is due for the watches of `config` and for those removed from it, and log what failed just now.

    Trackers go first, one by one, so that the others can link to their threads. Raises only StorageError.
    """
    with database.read() as session:
        routes = list_routes(session, database, config, now)
        routed = {(route.watch, route.receiver.name) for route in routes}
        failures = [
            DeliveryFailure(row.receiver, row.watch, "the watch is gone, and so is the receiver's table", True, now)
            for row in queued(session, ended_watches(session, config))
            if (row.watch, row.receiver) not in routed
        ]
    by_name = grouped((route.receiver.name, route) for route in routes)
    trackers = [name for name, [route, *_] in by_name.items() if route.receiver.is_tracker]
    for stage in (*([name] for name in trackers), [name for name in by_name if name not in trackers]):
        running = {}
        for name in stage:
            if due := [row for row in _queued_for(by_name[name]) if row.is_due(now)]:
                # A thread that can be left behind, with its lock, since no time-out ends an answer that drips.
                running[FairPool(1, "delivery").submit(_deliver_to, by_name[name])] = due[0]
        finished = wait(running, BUDGET + GRACE).done
        for future, row in running.items():
            late = DeliveryFailure(row.receiver, row.watch, f"no full answer in {BUDGET + GRACE} s", False, now)
            failures += future.result() if future in finished else [late]
    distinct = {(failure.receiver, failure.watch, failure.cause): failure for failure in failures}.values()
    for failure in distinct:
        log.warning("%s", failure)
    return list(distinct)


def retry_failed(session: Session) -> None:
    """Make every failed notification due, except where a receiver has asked for silence."""
    session.exec(sa.update(OutboxRow).filter_by(throttled=False).values(next_try=None))


def _deliver_to(routes: list[Route]) -> list[DeliveryFailure]:
    """Deliver to the receivers of one name. Watches that share an account also share its outages and rate limits."""
    failures, deadline = [], time.monotonic() + BUDGET
    for shared in grouped((route.receiver.account, route) for route in routes).values():
        outage: DeliveryError | None = None
        for route in shared:
            worker = DeliveryWorker(route, outage)
            # Asked again once the lock is released, for what a rival added and left to its holder.
            while time.monotonic() < deadline and worker.has_work(_queued_for(shared)):
                with route.lock(route.receiver.name, wait=False) as held:
                    if not (held and worker.work(deadline)):
                        break
            failures += worker.failures
            outage = worker.outage
    return failures


def _queued_for(routes: Sequence[Route]) -> Sequence[OutboxRow]:
    with routes[0].database.read() as session:
        return queued(session, [route.watch for route in routes], receiver=routes[0].receiver.name)


@dataclass
class DeliveryWorker:
    """Sends one watch's batches to one receiver. A permanent error holds up its batch; any other, all of them."""

    route: Route
    outage: DeliveryError | None
    failures: list[DeliveryFailure] = field(default_factory=list)
    _failed: set[int] = field(default_factory=set)
    _has_searched: bool = False

    def has_work(self, rows: Sequence[OutboxRow]) -> bool:
        """Tell it from all that waits for the receiver's account, whose rate limit is shared."""
        if not self.outage and any(row.throttled and not row.is_due(self.route.now) for row in rows):
            return False
        return any(row.watch == self.route.watch and self._is_ready(row) for row in rows)

    def work(self, deadline: float) -> bool:
        """Send until nothing is due. Returns whether there was anything to try."""
        if self._next() is None:
            return False
        self._has_searched = False  # a rival may have held the lock since
        with connect(self.route.receiver) as receiver:
            while (found := self._next()) and time.monotonic() < deadline:
                rows, batch = found
                if self.outage:
                    self._postpone(rows, self.outage, was_tried=False)
                    continue
                try:
                    self._step(receiver, rows, batch)
                except MonitorError:
                    raise
                except Exception as raised:
                    error = explain(raised, self.route.receiver)
                    self._postpone(rows, error, was_tried=True)
                    self.outage = None if error.permanent else error
        return True

    def _step(self, receiver: Receiver, rows: list[OutboxRow], batch: AlertBatch | None) -> None:
        """Take a batch one step on. What is left of it stays in the outbox."""
        route = self.route
        if route.receiver.is_tracker and not self._has_searched and not (batch and batch.thread.ref):
            adopt(route, receiver.list_threads())
            self._has_searched = True
            route.note_status(delivered_at=route.now, cause=None)
        elif batch is None:
            with route.write() as session:
                session.exec(sa.delete(OutboxRow).where(col(OutboxRow.id).in_([row.id for row in rows])))
        # What arrived though its reply was lost is kept, so that its thread is still closed on recovery.
        elif unsent := [note for note in muted_openings(batch) if not receiver.has_arrived(batch, note)]:
            with route.write() as session:
                route.withdraw(session, unsent[0])
        else:
            # Noted first, so that whoever finds the rows after a crash looks whether they arrived.
            route.update((row for row in rows if row.tried_at is None), tried_at=datetime.now(UTC))
            receiver.send(batch, BatchReceipts(route, batch))
            route.note_status(delivered_at=route.now, cause=None)

    def _is_ready(self, row: OutboxRow) -> bool:
        return row.is_due(self.route.now) and row.id not in self._failed

    def _next(self) -> tuple[list[OutboxRow], AlertBatch | None] | None:
        """Choose the batch that has failed least, so that one that always fails cannot starve the rest."""
        with self.route.write() as session:
            ready = [rows for rows in self.route.waiting(session) if self._is_ready(rows[0])]
            rows = min(ready, key=lambda rows: rows[0].failures, default=None)
            return (rows, self.route.batch(session, rows)) if rows else None

    def _postpone(self, rows: list[OutboxRow], error: DeliveryError, *, was_tried: bool) -> None:
        route, cause = self.route, str(error)
        self._failed.update(row.id for row in rows)
        if was_tried or not self.failures:
            next_try = route.now + _pause_after(error, rows[0].failures)
            self.failures.append(DeliveryFailure(route.receiver.name, route.watch, cause, error.permanent, next_try))
        outcome = {"cause": cause, "permanent": error.permanent, "next_try": self.failures[-1].next_try}
        route.update(rows, **outcome, failures=OutboxRow.failures + int(was_tried), throttled=error.wait is not None)
        route.note_status(**outcome)


def _pause_after(error: DeliveryError, earlier_failures: int) -> timedelta:
    """Choose the wait before the next try: none at first, to settle a lost reply; then 5 seconds, doubled each time."""
    if error.wait is not None:
        return timedelta(seconds=min(max(error.wait, 1), LONGEST_RETRY_AFTER.total_seconds()))
    if error.permanent and earlier_failures:
        return LONGEST_PAUSE
    return min(timedelta(seconds=5) * (2 ** min(earlier_failures, 10) // 2), LONGEST_PAUSE)
