"""Emptying the outbox: each receiver on its own, with pauses after failures."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import closing
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from sqlmodel import col, select

from monitor.alerts.failures import Failure, Refusal, explain
from monitor.alerts.outbox import pending
from monitor.alerts.parcels import Parcel, Round, is_due
from monitor.alerts.tables import GITHUB, RECEIVERS, Message
from monitor.config.alerts import GitHub, Slack
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.errors import MonitorError
from monitor.history.database import Database

if TYPE_CHECKING:
    from monitor.alerts.github_issues import GitHubIssues
    from monitor.alerts.slack_threads import SlackThreads

BUDGET = 60  # seconds for each receiver, after which nothing more is begun
GRACE = 30  # and for what was begun to end


def deliver(database: Database, config: Config, now: datetime) -> list[Failure]:
    """Sends what is due for the watches of `config`, and returns what failed just now.

    GitHub goes first, so that Slack's message can link to the issue. Raises only StorageError.
    """
    failures = []
    for receiver in RECEIVERS:
        if due := [each for each in _owed(database, config.watch) if each.receiver == receiver and is_due(each, now)]:
            try:
                failures += _in_background(partial(_deliver_to, receiver, database, config, now)).result(BUDGET + GRACE)
            except TimeoutError:
                failures.append(Failure(receiver, due[0].watch, f"no full answer in {BUDGET + GRACE} s", False, now))
    return list({(each.receiver, each.watch, each.cause): each for each in failures}.values())


def _in_background(work: Callable[[], list[Failure]]) -> Future[list[Failure]]:
    """No time-out ends an answer that drips. A thread that is left behind keeps its lock, so nothing doubles."""
    future: Future[list[Failure]] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # an executor's threads would hold up the exit
    return future


def _deliver_to(receiver: str, database: Database, config: Config, now: datetime) -> list[Failure]:
    failures, deadline = [], time.monotonic() + BUDGET
    for watches in _accounts(config.watch, receiver):
        outage: Refusal | None = None
        for watch, settings in watches:
            courier = _Courier(Round(database, config, watch, now), receiver, settings, outage)
            # Asked again once the lock is released, for what a rival added and left to its holder.
            while time.monotonic() < deadline and courier.has_work(_owed(database, (each for each, _ in watches))):
                with courier.round.lock(receiver, wait=False) as held:
                    if not (held and courier.work(deadline)):
                        break
            failures += courier.failures
            outage = courier.outage
    return failures


def _owed(database: Database, watches: Iterable[Watch]) -> Sequence[Message]:
    with database.read() as session:
        return pending(session, [watch.name for watch in watches])


def _accounts(watches: Iterable[Watch], receiver: str) -> Iterable[list[tuple[Watch, GitHub | Slack]]]:
    """Watches that share a server and credentials also share its outages and rate limits."""
    accounts: dict[object, list[tuple[Watch, GitHub | Slack]]] = {}
    for watch in watches:
        if settings := watch.github if receiver == GITHUB else watch.slack:
            accounts.setdefault((settings.api_url, settings.secret), []).append((watch, settings))
    return accounts.values()


class _Courier:
    """Carries one watch's parcels to one receiver. A permanent refusal holds up its parcel; any other, all of them."""

    def __init__(self, round: Round, receiver: str, settings: GitHub | Slack, outage: Refusal | None) -> None:
        self.round, self._receiver, self._settings, self.outage = round, receiver, settings, outage
        self.failures: list[Failure] = []
        self._refused: set[int] = set()

    def has_work(self, owed_to_account: Iterable[Message]) -> bool:
        owed = [message for message in owed_to_account if message.receiver == self._receiver]
        if not self.outage and any(message.throttled and not is_due(message, self.round.now) for message in owed):
            return False
        return any(message.watch == self.round.watch.name and self._is_ready(message) for message in owed)

    def work(self, deadline: float) -> bool:
        """Whether there was anything to try."""
        if self._next() is None:
            return False
        with closing(self._sender()) as sender:
            while (parcel := self._next()) and time.monotonic() < deadline:
                if self.outage:
                    self._postpone(parcel, self.outage, was_tried=False)
                    continue
                try:
                    sender.send(parcel)
                except MonitorError:
                    raise
                except Exception as error:  # the libraries raise what they like at an answer that is not the API's
                    refusal = explain(error, self._settings.secret)
                    self._postpone(parcel, refusal, was_tried=True)
                    self.outage = None if refusal.permanent else refusal
        return True

    def _sender(self) -> "GitHubIssues | SlackThreads":
        """Imported late: each library takes longer to load than a quiet scan takes to alert."""
        if isinstance(self._settings, GitHub):
            from monitor.alerts.github_issues import GitHubIssues

            return GitHubIssues(self.round, self._settings)
        from monitor.alerts.slack_threads import SlackThreads

        return SlackThreads(self.round, self._settings)

    def _is_ready(self, message: Message) -> bool:
        return is_due(message, self.round.now) and message.id not in self._refused

    def _next(self) -> Parcel | None:
        """The one that has failed least, so that a parcel that always fails cannot starve the rest."""
        ready = [parcel for parcel in self.round.parcels(self._receiver) if self._is_ready(parcel.messages[0])]
        return min(ready, key=lambda parcel: parcel.messages[0].failures, default=None)

    def _postpone(self, parcel: Parcel, refusal: Refusal, *, was_tried: bool) -> None:
        ids = [message.id for message in parcel.messages]
        self._refused.update(ids)
        if was_tried or not self.failures:
            next_try = self.round.now + refusal.pause(parcel.messages[0].failures)
            self.failures.append(
                Failure(self._receiver, self.round.watch.name, str(refusal), refusal.permanent, next_try)
            )
        with self.round.write() as session:
            for message in session.exec(select(Message).where(col(Message.id).in_(ids))):
                message.failures += was_tried
                message.cause, message.permanent = str(refusal), refusal.permanent
                message.throttled, message.next_try = refusal.wait is not None, self.failures[-1].next_try
