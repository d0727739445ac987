"""Doing queued jobs, away from the scan that asked for them."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import cast

from checks.model.evidence import FactRequest, Unknown
from monitor.binaries.store import FactStore
from monitor.config.addresses import Addresses
from monitor.config.settings import Config
from monitor.errors import MonitorError
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.ranges import FileNotServed
from monitor.jobs.executor import READ_QUEUE, Job, JobExecutor
from monitor.jobs.smoke_tests import SmokeJob, SmokeResults, smoke_queue
from monitor.machine import local_platform
from monitor.smoke.tester import SmokeTester

log = logging.getLogger(__name__)

AnyJob = Job | SmokeJob
READ_THREADS = 2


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


class LocalQueue:
    """Threads of the service itself. A restart loses the queue, and the first scan fills it again."""

    def __init__(self, config: Config, cache: Cache, store: FactStore) -> None:
        self._runner = JobRunner(config, cache, store)
        self._pools = {
            READ_QUEUE: ThreadPoolExecutor(READ_THREADS, thread_name_prefix="read"),
            smoke_queue(local_platform(), gpu=False): ThreadPoolExecutor(1, thread_name_prefix="smoke"),
        }
        self._lock = threading.Lock()
        self._unfinished: set[str] = set()

    def submit(self, job: AnyJob) -> None:
        with self._lock:
            if job.key not in self._unfinished:
                self._unfinished.add(job.key)
                self._pools[job.queue].submit(self._do, job)

    def unfinished(self, keys: set[str]) -> set[str]:
        return keys & self._unfinished

    def is_served(self, queue: str) -> bool:
        return queue in self._pools

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)
        self._runner.stopping.set()

    def _do(self, job: AnyJob) -> None:
        try:
            self._runner.do(job)
        except Exception as error:  # a future would keep it to itself
            log.error("%s failed: %r", job, error)
        finally:
            self._unfinished.discard(job.key)
