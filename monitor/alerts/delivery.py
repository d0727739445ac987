"""Emptying the outbox: each receiver on its own, with pauses after failures."""

import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlmodel import col, select

from monitor.alerts.adoption import adopt
from monitor.alerts.batches import BatchReceipts, QueuedBatch, Route, list_routes, muted_openings
from monitor.alerts.outbox import DeliveryFailure, queued
from monitor.alerts.store import ended_watches
from monitor.config.settings import Config
from monitor.errors import MonitorError
from monitor.history.database import Database
from monitor.history.tables import OutboxRow, ReceiverRow
from monitor.receivers.interface import DeliveryError, Receiver, connect, explain

BUDGET = 60  # seconds for each receiver, after which nothing more is begun
GRACE = 30  # and for what was begun to end
LONGEST_PAUSE = timedelta(minutes=15)
LONGEST_RETRY_AFTER = timedelta(days=1)


def deliver(database: Database, config: Config, now: datetime) -> list[DeliveryFailure]:
    """Send what is due for the watches of `config` and for those removed from it, and return what failed just now.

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
    by_name = defaultdict(list)
    for route in routes:
        by_name[route.receiver.name].append(route)
    trackers = [name for name, [route, *_] in by_name.items() if route.receiver.is_tracker]
    for stage in (*([name] for name in trackers), [name for name in by_name if name not in trackers]):
        running = {}
        for name in stage:
            if due := [row for row in _queued_for(by_name[name]) if row.is_due(now)]:
                running[_start_delivering(by_name[name])] = due[0]
        finished = wait(running, BUDGET + GRACE).done
        for future, row in running.items():
            late = DeliveryFailure(row.receiver, row.watch, f"no full answer in {BUDGET + GRACE} s", False, now)
            failures += future.result() if future in finished else [late]
    return list({(failure.receiver, failure.watch, failure.cause): failure for failure in failures}.values())


def _start_delivering(routes: list[Route]) -> Future[list[DeliveryFailure]]:
    """Start a thread that can be left behind, since no time-out ends an answer that drips. It keeps its lock."""
    future: Future[list[DeliveryFailure]] = Future()

    def run() -> None:
        try:
            future.set_result(_deliver_to(routes))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # an executor's threads would hold up the exit
    return future


def _deliver_to(routes: list[Route]) -> list[DeliveryFailure]:
    """Deliver to the receivers of one name. Watches that share an account also share its outages and rate limits."""
    failures, deadline, accounts = [], time.monotonic() + BUDGET, defaultdict(list)
    for route in routes:
        accounts[route.receiver.account].append(route)
    for shared in accounts.values():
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


def _queued_for(routes: Sequence[Route]) -> list[OutboxRow]:
    with routes[0].database.read() as session:
        rows = queued(session, [route.watch for route in routes])
    return [row for row in rows if row.receiver == routes[0].receiver.name]


class DeliveryWorker:
    """Sends one watch's batches to one receiver. A permanent error holds up its batch; any other, all of them."""

    def __init__(self, route: Route, outage: DeliveryError | None) -> None:
        self._route, self.outage = route, outage
        self._watch, self._settings = route.watch, route.receiver
        self.failures: list[DeliveryFailure] = []
        self._failed: set[int] = set()
        self._has_searched = False

    def has_work(self, rows: Sequence[OutboxRow]) -> bool:
        """Tell it from all that waits for the receiver's account, whose rate limit is shared."""
        if not self.outage and any(row.throttled and not row.is_due(self._route.now) for row in rows):
            return False
        return any(row.watch == self._watch and self._is_ready(row) for row in rows)

    def work(self, deadline: float) -> bool:
        """Send until nothing is due. Returns whether there was anything to try."""
        if self._next() is None:
            return False
        self._has_searched = False  # a rival may have held the lock since
        with closing(connect(self._settings)) as receiver:
            while (entry := self._next()) and time.monotonic() < deadline:
                if self.outage:
                    self._postpone(entry, self.outage, was_tried=False)
                    continue
                try:
                    self._step(receiver, entry)
                except MonitorError:
                    raise
                except Exception as raised:
                    error = explain(raised, self._settings)
                    self._postpone(entry, error, was_tried=True)
                    self.outage = None if error.permanent else error
        return True

    def _step(self, receiver: Receiver, entry: QueuedBatch) -> None:
        """Take a batch one step on. What is left of it stays in the outbox."""
        rows, batch = entry
        if self._settings.is_tracker and not self._has_searched and not (batch and batch.thread.ref):
            adopt(self._route, receiver.list_threads())
            self._has_searched = True
            self._note_success()
        elif batch is None:
            with self._route.write() as session:
                session.exec(sa.delete(OutboxRow).where(col(OutboxRow.id).in_([row.id for row in rows])))
        # What arrived though its reply was lost is kept, so that its thread is still closed on recovery.
        elif unsent := [
            opening
            for opening in muted_openings(batch)
            if not (opening.tried_at and receiver.has_arrived(batch, opening))
        ]:
            with self._route.write() as session:
                self._route.withdraw(session, unsent[0])
        else:
            self._route.mark_tried(rows)
            receiver.send(batch, BatchReceipts(self._route, batch))
            self._note_success()

    def _is_ready(self, row: OutboxRow) -> bool:
        return row.is_due(self._route.now) and row.id not in self._failed

    def _next(self) -> QueuedBatch | None:
        """Choose the batch that has failed least, so that one that always fails cannot starve the rest."""
        with self._route.write() as session:
            ready = [entry for entry in self._route.batches(session) if self._is_ready(entry.rows[0])]
        return min(ready, key=lambda entry: entry.rows[0].failures, default=None)

    def _note_success(self) -> None:
        with self._route.write() as session:
            if status := session.get(ReceiverRow, (self._watch, self._settings.name)):
                status.delivered_at, status.cause = self._route.now, None

    def _postpone(self, entry: QueuedBatch, error: DeliveryError, *, was_tried: bool) -> None:
        ids, name = [row.id for row in entry.rows], self._settings.name
        self._failed.update(ids)
        if was_tried or not self.failures:
            next_try = self._route.now + _pause_after(error, entry.rows[0].failures)
            self.failures.append(DeliveryFailure(name, self._watch, str(error), error.permanent, next_try))
        outcome = {"cause": str(error), "permanent": error.permanent, "next_try": self.failures[-1].next_try}
        with self._route.write() as session:
            for row in session.exec(select(OutboxRow).where(col(OutboxRow.id).in_(ids))):
                row.sqlmodel_update(outcome)
                row.failures, row.throttled = row.failures + was_tried, error.wait is not None
            if status := session.get(ReceiverRow, (self._watch, name)):
                status.sqlmodel_update(outcome)


def _pause_after(error: DeliveryError, earlier_failures: int) -> timedelta:
    """Choose the wait before the next try: none at first, to settle a lost reply; then 5 seconds, doubled each time."""
    if error.wait is not None:
        return timedelta(seconds=min(max(error.wait, 1), LONGEST_RETRY_AFTER.total_seconds()))
    if error.permanent and earlier_failures:
        return LONGEST_PAUSE
    return min(timedelta(seconds=5) * (2 ** min(earlier_failures, 10) // 2), LONGEST_PAUSE)
