"""Scanning each watch at start and whenever it falls due, and delivering alerts."""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from checks.model.report import WatchReport
from checks.model.wording import count
from monitor.config.cadence import latest_slot, next_slot
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.errors import MonitorError
from monitor.history.database import Database
from monitor.history.store import last_scanned
from monitor.service.heartbeat import Heartbeat

log = logging.getLogger(__name__)

MAX_JITTER = timedelta(seconds=30)
DELIVER_EVERY = timedelta(minutes=1)
ASK_READS_EVERY = timedelta(seconds=5)
_DELIVERY, _READS = "/delivery", "/reads"  # jobs; no watch can have these names

# Scans a watch, unless its last stored scan is at or after the given time.
Scan = Callable[[Watch, datetime], WatchReport | None]


class SlotTrigger(BaseTrigger):  # type: ignore[misc]
    """Fires shortly after each slot. APScheduler's own cron trigger counts weekdays from Monday, unlike cron."""

    def __init__(self, every: timedelta | str) -> None:
        self.every = every

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        slot = next_slot(self.every, now)
        return slot + random.random() * min(MAX_JITTER, (next_slot(self.every, slot) - slot) / 10)


class Schedule:
    """Processes that share a database share the work: whichever comes first in a slot scans, and the rest pass."""

    def __init__(
        self,
        config: Config,
        database: Database,
        scan: Scan,
        reads_ended: Callable[[Watch], bool],
        deliver: Callable[[], object],
        launched: datetime,
    ) -> None:
        """`reads_ended` is true once when the binaries that a watch's last scan waited for have been read."""
        self._watches, self._scan, self._reads_ended, self._deliver = config.watch, scan, reads_ended, deliver
        self._stopping = threading.Event()
        self._turns = {name: threading.Lock() for name in (_DELIVERY, _READS, *(watch.name for watch in config.watch))}
        # For a run outside the slots: the time from which a rival's scan stands in for it.
        self._unscheduled = {watch.name: _rival_since(database, watch, launched) for watch in config.watch}
        url = config.service.heartbeat_url
        self._heartbeat = Heartbeat(url.get_secret_value(), config.watch) if url else None
        # A second instance waits for its turn, so a run that falls due during a long scan is late and not lost.
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(2 * len(self._turns))},
            job_defaults={"misfire_grace_time": None, "coalesce": True, "max_instances": 2},
        )
        now = datetime.now(UTC)
        self._scheduler.add_job(self._run_delivery, SlotTrigger(DELIVER_EVERY), id=_DELIVERY, next_run_time=now)
        self._scheduler.add_job(self._follow_reads, SlotTrigger(ASK_READS_EVERY), id=_READS)
        for watch in config.watch:
            trigger, name = SlotTrigger(watch.every), f"scan of {watch.name}"
            self._scheduler.add_job(self._run_scan, trigger, [watch], id=watch.name, name=name, next_run_time=now)

    def start(self) -> None:
        self._scheduler.start()

    def stop(self) -> None:
        """Starts no more work."""
        self._stopping.set()
        self._scheduler.shutdown(wait=False)

    def wait(self, seconds: float) -> bool:
        """After `stop`: whether the work under way ended in time."""
        deadline = time.monotonic() + seconds
        for turn in self._turns.values():
            if not turn.acquire(timeout=max(0, deadline - time.monotonic())):
                return False
            turn.release()
        return True

    def _run_scan(self, watch: Watch) -> None:
        with self._logging_failure(f"the scan of {watch.name}"):
            with self._turns[watch.name]:
                if self._stopping.is_set():
                    return
                started = datetime.now(UTC)
                report = self._scan(watch, self._unscheduled.pop(watch.name, latest_slot(watch.every, started)))
            if self._stopping.is_set():
                return
            log.info("%s: %s", watch.name, _outcome(report) if report else "another process has scanned it")
            self._bring_forward(_DELIVERY)
            if self._heartbeat:
                self._heartbeat.scanned(watch, started)

    def _run_delivery(self) -> None:
        with self._logging_failure("the delivery of alerts"), self._turns[_DELIVERY]:
            if not self._stopping.is_set():
                self._deliver()

    def _follow_reads(self) -> None:
        """What the binaries show need not wait for the next slot."""
        with self._logging_failure("the look at waiting binaries"), self._turns[_READS]:
            for watch in self._watches:
                if not (self._stopping.is_set() or self._turns[watch.name].locked()) and self._reads_ended(watch):
                    self._unscheduled[watch.name] = datetime.now(UTC)
                    self._bring_forward(watch.name)

    def _bring_forward(self, job: str) -> None:
        with suppress(JobLookupError):  # the scheduler stopped just now
            self._scheduler.modify_job(job, next_run_time=datetime.now(UTC))

    @contextmanager
    def _logging_failure(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._stopping.is_set():
                cause = str(error) if isinstance(error, MonitorError) else f"{type(error).__name__}: {error}"
                log.error("%s failed: %s", what, cause, exc_info=log.isEnabledFor(logging.DEBUG))


def _rival_since(database: Database, watch: Watch, launched: datetime) -> datetime:
    """A scan stands in for the one at start if it began after our launch, or was still under way then."""
    with database.read() as session:
        last = last_scanned(session, watch.name)
    return min(launched, last + timedelta(microseconds=1)) if last else datetime.fromtimestamp(0, UTC)


def _outcome(report: WatchReport) -> str:
    errors = sum(finding.is_error for finding in report.findings)
    return (
        f"{count(len(report.cells), 'cell')}, {count(len(report.findings), 'finding')}, {count(errors, 'error')} "
        f"({report.seconds:.1f} s, {count(report.requests, 'request')})"
    )
