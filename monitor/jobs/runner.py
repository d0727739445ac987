"""Doing a queued job, away from the scan that asked for it."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from checks.model.evidence import Unknown
from checks.model.smoke import SmokeResult
from monitor.binaries.store import FactStore
from monitor.config.addresses import Addresses
from monitor.config.settings import Config
from monitor.errors import MonitorError
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.credentials import Credentials
from monitor.fetch.ranges import FileNotServed
from monitor.jobs.executor import Job, JobExecutor
from monitor.jobs.smoke_job import SmokeJob, SmokeResults
from monitor.smoke.tester import SmokeTester

log = logging.getLogger(__name__)

AnyJob = Job | SmokeJob

READ_QUEUE = "default"  # Procrastinate's name for a job that names none


def queue_of(job: AnyJob) -> str:
    return job.queue if isinstance(job, SmokeJob) else READ_QUEUE


def describe(job: AnyJob) -> str:
    if isinstance(job, SmokeJob):
        return f"{job.watch}: the smoke test of {job.resolution.cell.name}"
    return f"{job.watch}: reading {job.files[0].file}"


class JobRunner:
    def __init__(self, config: Config, cache: Cache, store: FactStore) -> None:
        self.config, self._cache, self._store = config, cache, store
        self._interrupts: list[Callable[[], None]] = []  # of the jobs under way, oldest first

    def do(self, job: AnyJob) -> bool:
        """Do a job, and return whether it was done. A failure is only logged, since the next scan asks again."""
        watch, started = next((watch for watch in self.config.watch if watch.name == job.watch), None), time.monotonic()
        credentials = Addresses(watch).credentials() if watch else Credentials()
        with Http(self._cache, credentials) as http, self._interruptible(http.close):
            try:
                if isinstance(job, SmokeJob):
                    outcome = _outcome(self._test(job, http))
                else:
                    JobExecutor(http, self._store).do(job)
                    outcome = "done"
            except (Unknown, FileNotServed, MonitorError) as error:
                log.warning("%s was not finished: %s", describe(job), error)
                return False
        self._cache.prune()
        log.info("%s took %.1f s: %s", describe(job), time.monotonic() - started, outcome)
        return True

    def stop(self) -> None:
        """End the jobs under way. A test hears of it before its download fails, so it stores no result."""
        for interrupt in reversed(list(self._interrupts)):
            interrupt()

    def _test(self, job: SmokeJob, http: Http) -> SmokeResult:
        tester, results = SmokeTester(self.config, http), SmokeResults(self._store)
        with self._interruptible(tester.stop), self._store.lock(job.key):
            return results.final(job) or results.put(job, tester.test(job.resolution, job.settings))

    @contextmanager
    def _interruptible(self, interrupt: Callable[[], None]) -> Iterator[None]:
        self._interrupts.append(interrupt)
        try:
            yield
        finally:
            self._interrupts.remove(interrupt)


def _outcome(result: SmokeResult) -> str:
    return f"{result.state}; {result.skipped}" if result.skipped else result.state
