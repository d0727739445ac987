"""Jobs done by threads of the service itself. A restart loses the queue, and the first scan fills it again."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

from monitor.binaries.store import FactStore
from monitor.config.settings import Config
from monitor.fetch.cache import Cache
from monitor.jobs.executor import READ_QUEUE
from monitor.jobs.runner import AnyJob, JobRunner
from monitor.jobs.smoke_job import smoke_queue
from monitor.machine import local_platform

log = logging.getLogger(__name__)

READ_THREADS = 2


class LocalQueue:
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
