"""Doing a queued job, away from the scan that asked for it."""

import logging
import threading
import time
from typing import cast

from checks.model.evidence import Unknown
from checks.model.facts import FactRequest
from monitor.binaries.store import FactStore
from monitor.config.addresses import Addresses
from monitor.config.settings import Config
from monitor.errors import MonitorError
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.ranges import FileNotServed
from monitor.jobs.executor import Job, JobExecutor
from monitor.jobs.smoke_job import SmokeJob, SmokeResults
from monitor.smoke.tester import SmokeTester

log = logging.getLogger(__name__)

AnyJob = Job | SmokeJob


class JobRunner:
    """Setting `stopping` ends the jobs under way, which then store no result."""

    def __init__(self, config: Config, cache: Cache, store: FactStore) -> None:
        self.config, self._cache, self._store, self.stopping = config, cache, store, threading.Event()

    def do(self, job: AnyJob) -> bool:
        """Do a job, and return whether it was done. A failure is only logged, since the next scan asks again."""
        watch, started = next((watch for watch in self.config.watch if watch.name == job.watch), None), time.monotonic()
        try:
            with Http(self._cache, Addresses(watch).credentials() if watch else None, stop=self.stopping) as http:
                outcome = self._outcome(job, http)
        except (Unknown, FileNotServed, MonitorError) as error:
            log.warning("%s was not finished: %s", job, error)
            return False
        self._cache.prune()
        log.info("%s took %.1f s: %s", job, time.monotonic() - started, outcome)
        return True

    def _outcome(self, job: AnyJob, http: Http) -> str:
        if isinstance(job, Job):
            JobExecutor(http, self._store).answer(cast(FactRequest[object], job.request), *job.files)
            return "done"
        result = SmokeResults(self._store).obtain(job, SmokeTester(self.config, http).test)
        return f"{result.state}; {result.skipped}" if result.skipped else result.state
