"""Who does the service's slow work: workers when the database is PostgreSQL, else threads of this process."""

import threading
from typing import TYPE_CHECKING, Protocol

from monitor.binaries.store import CacheStore, FactStore
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.fetch.cache import Cache
from monitor.history.database import Database

if TYPE_CHECKING:
    from monitor.jobs.runner import AnyJob
    from monitor.jobs.smoke_job import SmokeLedger


class Queue(Protocol):
    def submit(self, job: "AnyJob") -> None:
        """Queue a job, unless it is waiting or under way."""

    def unfinished(self, keys: set[str]) -> set[str]: ...

    def is_served(self, queue: str) -> bool:
        """Return whether anyone takes the jobs in the queue of this name."""

    def close(self) -> None: ...


class Dispatch:
    """No queue is imported or started before a scan first hands over a job."""

    def __init__(self, config: Config, database: Database, cache: Cache, ledger: "SmokeLedger | None" = None) -> None:
        self._config, self._database, self._cache, self.ledger = config, database, cache, ledger
        self._lock = threading.RLock()
        self._cache_store = CacheStore(cache)
        self._shared_store: FactStore | None = None
        self._queue: Queue | None = None
        self._last_scan: dict[str, ScanJobs] = {}  # by watch
        self._hurried: dict[tuple[str, str], set[str]] = {}  # by watch and queue: jobs whose end brought a scan forward

    def store(self) -> FactStore:
        if not self._database.is_postgres:
            return self._cache_store
        from monitor.jobs.shared_store import SharedStore

        with self._lock:
            self._shared_store = self._shared_store or SharedStore(self._database)
            return self._shared_store

    def jobs_of(self, watch: Watch, serving: bool) -> "ScanJobs":
        """Return the means by which one scan hands over its jobs."""
        jobs = self._last_scan[watch.name] = ScanJobs(self, serving, self._database.is_postgres)
        return jobs

    def finished_for(self, watch: Watch) -> bool:
        """Return True, once, when a scan would learn more than the watch's last: it need not wait for its turn.

        That is when all its jobs in one queue have ended, or a worker that it lacked has come. Jobs that fail are
        asked for again by the next scan; their second end hurries nothing.
        """
        jobs = self._last_scan.get(watch.name)
        if not jobs:
            return False
        for name, served in list(jobs.served.items()):
            if not served and self.queue().is_served(name):
                jobs.served[name] = True
                return True
        for name, keys in list(jobs.awaited.items()):
            awaited = set(keys)
            if not (awaited <= self._hurried.get((watch.name, name), set()) or self.queue().unfinished(awaited)):
                self._hurried[watch.name, name] = awaited
                return True
        return False

    def close(self) -> None:
        if self._queue:
            self._queue.close()

    def queue(self) -> Queue:
        with self._lock:
            if self._queue is None and self._database.is_postgres:
                from monitor.jobs.shared_queue import SharedQueue

                self._queue = SharedQueue(self._config, self._database)
            elif self._queue is None:
                from monitor.jobs.local_queue import LocalQueue

                self._queue = LocalQueue(self._config, self._cache, self.store())
            return self._queue


class ScanJobs:
    """What one scan has handed over, and to whom."""

    def __init__(self, dispatch: Dispatch, serving: bool, shared: bool) -> None:
        self._dispatch, self.serving, self.shared, self.ledger = dispatch, serving, shared, dispatch.ledger
        self.awaited: dict[str, set[str]] = {}  # by queue
        self.served: dict[str, bool] = {}  # by queue

    def defer(self, job: "AnyJob") -> None:
        from monitor.jobs.runner import queue_of

        self._dispatch.queue().submit(job)
        self.awaited.setdefault(queue_of(job), set()).add(job.key)

    def is_served(self, queue: str) -> bool:
        if queue not in self.served:
            self.served[queue] = self._dispatch.queue().is_served(queue)
        return self.served[queue]
