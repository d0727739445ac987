"""Who does the service's slow work: workers when the database is PostgreSQL, else threads of this process."""

import threading
from typing import TYPE_CHECKING

from monitor.binaries.store import CacheStore, FactStore
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.fetch.cache import Cache
from monitor.history.database import Database

if TYPE_CHECKING:
    from monitor.jobs.runner import AnyJob, LocalQueue
    from monitor.jobs.shared_queue import SharedQueue
    from monitor.jobs.smoke_tests import SmokeLedger


class Handover:
    """What one scan has handed over, and to whom."""

    def __init__(self, dispatch: "Dispatch", serving: bool) -> None:
        self._queue, self.store, self.ledger = dispatch.queue, dispatch.store, dispatch.ledger
        self.serving = serving  # even what this machine could do is handed over, so that the scan never waits for it
        self.shared = dispatch.shared
        self.awaited: dict[str, set[str]] = {}  # by queue
        self.served: dict[str, bool] = {}  # by queue

    def defer(self, job: "AnyJob") -> None:
        self._queue().submit(job)
        self.awaited.setdefault(job.queue, set()).add(job.key)

    def is_served(self, queue: str) -> bool:
        if queue not in self.served:
            self.served[queue] = self._queue().is_served(queue)
        return self.served[queue]


class Dispatch:
    """No queue is imported or started before a scan first hands over a job."""

    def __init__(self, config: Config, database: Database, cache: Cache, ledger: "SmokeLedger | None" = None) -> None:
        self._config, self._database, self._cache, self.ledger = config, database, cache, ledger
        self.shared = database.is_postgres  # workers on other machines take jobs
        self.store: FactStore = CacheStore(cache)
        if self.shared:
            from monitor.jobs.shared_store import SharedStore

            self.store = SharedStore(database)
        self._lock = threading.Lock()
        self._opened: LocalQueue | SharedQueue | None = None
        self._last_scan: dict[str, Handover] = {}  # by watch
        self._hurried: dict[tuple[str, str], set[str]] = {}  # by watch and queue: jobs whose end brought a scan forward

    def jobs_of(self, watch: Watch, serving: bool) -> Handover:
        jobs = self._last_scan[watch.name] = Handover(self, serving)
        return jobs

    def finished_for(self, watch: Watch) -> bool:
        """Return True, once, when a scan would learn more than the watch's last: it need not wait for its turn.

        That is when all its jobs in one queue have ended, or a worker that it lacked has come. Jobs that fail are
        asked for again by the next scan; their second end hurries nothing.
        """
        if not (jobs := self._last_scan.get(watch.name)):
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
        if self._opened:
            self._opened.close()

    def queue(self) -> "LocalQueue | SharedQueue":
        with self._lock:
            if self._opened is None and self.shared:
                from monitor.jobs.shared_queue import SharedQueue

                self._opened = SharedQueue(self._config, self._database)
            elif self._opened is None:
                from monitor.jobs.runner import LocalQueue

                self._opened = LocalQueue(self._config, self._cache, self.store)
            return self._opened
