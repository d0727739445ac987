"""Doing a queued job, away from the scan that asked for it."""

import logging
import time

from checks.model.evidence import Unknown
from monitor.binaries import FactStore
from monitor.config.addresses import Addresses
from monitor.config.settings import Config
from monitor.errors import MonitorError
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.credentials import Credentials
from monitor.fetch.ranges import FileNotServed
from monitor.jobs.executor import Job, JobExecutor

log = logging.getLogger(__name__)


class JobRunner:
    def __init__(self, config: Config, cache: Cache, store: FactStore) -> None:
        self._watches = {watch.name: watch for watch in config.watch}
        self._cache, self._store = cache, store
        self._busy: set[Http] = set()

    def do(self, job: Job) -> bool:
        """Whether it was done. A failure is only logged, since the next scan asks again."""
        watch, started = self._watches.get(job.watch), time.monotonic()
        with Http(self._cache, Addresses(watch).credentials() if watch else Credentials()) as http:
            self._busy.add(http)
            try:
                JobExecutor(http, self._store).do(job)
            except (Unknown, FileNotServed, MonitorError) as error:
                log.warning("%s: could not read %s: %s", job.watch, job.subjects[0].file, error)
                return False
            finally:
                self._busy.discard(http)
        self._cache.prune()
        log.info("%s: read %s in %.1f s", job.watch, job.subjects[0].file, time.monotonic() - started)
        return True

    def stop(self) -> None:
        for http in list(self._busy):
            http.close()
