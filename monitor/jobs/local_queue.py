"""Jobs done by threads of the service itself. A restart loses the queue, and the first scan fills it again."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

from monitor.binaries import FactStore
from monitor.config.settings import Config
from monitor.fetch.cache import Cache
from monitor.jobs.executor import Job
from monitor.jobs.runner import JobRunner

log = logging.getLogger(__name__)

THREADS = 2


class LocalQueue:
    def __init__(self, config: Config, cache: Cache, store: FactStore) -> None:
        self._runner = JobRunner(config, cache, store)
        self._pool = ThreadPoolExecutor(THREADS, thread_name_prefix="read")
        self._lock = threading.Lock()
        self._unfinished: set[str] = set()

    def submit(self, job: Job) -> None:
        with self._lock:
            if job.key not in self._unfinished:
                self._unfinished.add(job.key)
                self._pool.submit(self._do, job)

    def unfinished(self, keys: set[str]) -> set[str]:
        with self._lock:
            return keys & self._unfinished

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._runner.stop()

    def _do(self, job: Job) -> None:
        try:
            self._runner.do(job)
        except Exception as error:  # a future would keep it to itself
            log.error("%s: reading %s failed: %r", job.watch, job.subjects[0].file, error)
        finally:
            with self._lock:
                self._unfinished.discard(job.key)
