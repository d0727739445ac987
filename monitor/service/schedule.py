"""Scanning each watch at start, on schedule and on request; delivering alerts; and the heartbeat."""

import logging
import random
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import httpx
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from checks.model.report import WatchReport, timestamp
from checks.model.wording import count
from monitor.alerts.delivery import deliver, retry_failed
from monitor.alerts.store import close_removed_watches
from monitor.config.addresses import Addresses
from monitor.config.watch import Watch, latest_slot, next_slot
from monitor.errors import MonitorError
from monitor.fetch.client import USER_AGENT
from monitor.history.database import Database
from monitor.history.store import CLOCK_SKEW, last_scanned
from monitor.scan import Scanner
from monitor.service.task import Task, Turns
from monitor.web.site import Site

log = logging.getLogger(__name__)

MAX_JITTER = timedelta(seconds=30)
DELIVER_EVERY = timedelta(minutes=1)
ASK_READS_EVERY = timedelta(seconds=5)
CHECK_CLOCK_EVERY = timedelta(minutes=1)
_NEVER = datetime.fromtimestamp(0, UTC)


class SlotTrigger(BaseTrigger):  # type: ignore[misc]
    """Fires shortly after each slot. APScheduler's own cron trigger counts weekdays from Monday, unlike cron."""

    def __init__(self, every: timedelta | str) -> None:
        self.every = every

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        slot = next_slot(self.every, now)
        return slot + random.random() * min(MAX_JITTER, (next_slot(self.every, slot) - slot) / 10)


class Schedule:
    """Processes that share a database share the work: whichever comes first in a slot scans, and the rest pass."""

    def __init__(self, site: Site, launched: datetime | None) -> None:
        """Plan the work. `launched` is None after a reload, which asks nothing of the database, and scans all."""
        self.site, config, database = site, site.config, site.database
        self._scanner = Scanner(config, database, serving=True)
        self._has_closed_removed = self._retries_failed = False
        self._stopping = threading.Event()
        self._delivery = Task("the delivery of alerts", self._deliver, self._stopping)
        self._reads = Task("the look at waiting binaries", self._follow_reads, self._stopping)
        self._scans, turns = dict[str, Task](), Turns()
        # For a run outside the slots: the time from which a rival's scan stands in for it.
        self._unscheduled = _rivals_since(database, config.watch, launched)
        url = config.service.heartbeat_url
        self._heartbeat = Heartbeat(url.get_secret_value(), config.watch) if url else None
        self._scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
        self._scheduler.add_job(self._delivery.request, SlotTrigger(DELIVER_EVERY))
        self._scheduler.add_job(self._reads.request, SlotTrigger(ASK_READS_EVERY))
        for watch in config.watch:
            in_turn = partial(turns.start, Addresses(watch).host)
            task = Task(f"the scan of {watch.name}", partial(self._run_scan, watch), self._stopping, in_turn)
            self._scans[watch.name] = task
            self._scheduler.add_job(task.request, SlotTrigger(watch.every))

    def start(self) -> None:
        self._scheduler.start()
        threading.Thread(target=self._follow_clock, name="clock", daemon=True).start()
        for task in (self._delivery, *self._scans.values()):
            task.request()

    def stop(self) -> None:
        self._stopping.set()
        if self._scheduler.running:
            self._scheduler.shutdown(wait=False)
        self._scanner.close()

    def wait(self, seconds: float) -> bool:
        """Wait for the work under way after `stop`, and tell whether it ended in time."""
        deadline = time.monotonic() + seconds
        return all(task.wait(deadline) for task in (self._delivery, self._reads, *self._scans.values()))

    def request_scan(self, watch: str) -> None:
        """Have a scan of the watch begin now, or when the one under way ends."""
        self._unscheduled[watch] = datetime.now(UTC)
        self._scans[watch].request()

    def request_delivery(self, *, retry: bool = False) -> None:
        """With `retry`, what has failed is tried again too, as soon as the database answers."""
        if retry:
            self._retries_failed = True
        self._delivery.request()

    def _deliver(self) -> None:
        config, database = self.site.config, self.site.database
        # Only once: another process may since have been given a newer file, with watches that this one lacks.
        if not self._has_closed_removed:
            with database.write() as session:
                close_removed_watches(session, config, datetime.now(UTC))
            self._has_closed_removed = True
        if self._retries_failed:
            with database.write() as session:
                retry_failed(session)
            self._retries_failed = False
        deliver(database, config, datetime.now(UTC))

    def _run_scan(self, watch: Watch) -> None:
        started = datetime.now(UTC)
        report = self._scanner.scan(watch, self._unscheduled.pop(watch.name, latest_slot(watch.every, started)))
        self.site.remember(watch.name)
        if self._stopping.is_set():
            return
        with self.site.database.read() as session:
            last = last_scanned(session, watch.name)
        if last and last > datetime.now(UTC) + CLOCK_SKEW:
            raise MonitorError(f"it was not stored, since history runs to {timestamp(last)}; is the clock behind?")
        log.info("%s: %s", watch.name, _outcome(report) if report else "another process has scanned it")
        self._delivery.request()
        if self._heartbeat:
            self._heartbeat.scanned(watch, started)

    def _follow_clock(self) -> None:
        """Plan anew after the clock has been set back, or each job would wait for the time that it had shown."""
        while not self._stopping.wait(CHECK_CLOCK_EVERY.total_seconds()):
            for job in self._scheduler.get_jobs():
                now = datetime.now(UTC)
                if job.next_run_time > next_slot(job.trigger.every, now) + MAX_JITTER:
                    with suppress(JobLookupError):  # the scheduler stopped just now
                        job.modify(next_run_time=now)

    def _follow_reads(self) -> None:
        """Scan as soon as a watch's binaries have been read: what they show need not wait for the next slot."""
        for watch in self.site.config.watch:
            is_busy = self._stopping.is_set() or self._scans[watch.name].is_running
            if not is_busy and self._scanner.reads.finished_for(watch):
                self.request_scan(watch.name)


def _rivals_since(database: Database, watches: Sequence[Watch], launched: datetime | None) -> dict[str, datetime]:
    """Tell which scans stand in for those at start: those that began after our launch, or were under way then."""
    if launched is None:
        return {watch.name: datetime.now(UTC) for watch in watches}
    with database.read() as session:
        lasts = {watch.name: last_scanned(session, watch.name) for watch in watches}
    return {name: min(launched, last + timedelta(microseconds=1)) if last else _NEVER for name, last in lasts.items()}


def _outcome(report: WatchReport) -> str:
    errors = sum(finding.is_error for finding in report.findings)
    return (
        f"{count(len(report.cells), 'cell')}, {count(len(report.findings), 'finding')}, {count(errors, 'error')} "
        f"({report.seconds:.1f} s, {count(report.requests, 'request')})"
    )


class Heartbeat:
    """Pings an outside service, which notices silence, when a scan leaves no watch waiting for one that was due."""

    def __init__(self, url: str, watches: Sequence[Watch]) -> None:
        self._url, self._watches, self._lock = url, watches, threading.Lock()
        self._covered = {watch.name: _NEVER for watch in watches}

    def scanned(self, watch: Watch, started: datetime) -> None:
        with self._lock:
            self._covered[watch.name] = started
            if any(self._covered[other.name] < latest_slot(other.every, started) for other in self._watches):
                return
        try:
            with httpx.stream("GET", self._url, headers={"User-Agent": USER_AGENT}, follow_redirects=True) as answer:
                if not answer.is_success:
                    log.warning("heartbeat_url answered HTTP %d", answer.status_code)
        except (httpx.HTTPError, httpx.InvalidURL) as error:  # its message has the address, which is a secret
            log.warning("heartbeat_url could not be reached: %s", type(error).__name__)
