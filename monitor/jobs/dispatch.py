"""Who reads files for the service: workers when the database is PostgreSQL, else threads of this process."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.fetch.cache import Cache
from monitor.history.database import Database

if TYPE_CHECKING:
    from monitor.binaries import FactStore
    from monitor.jobs.executor import Job


class Queue(Protocol):
    def submit(self, job: "Job") -> None:
        """Does nothing for a job that is waiting or under way."""

    def unfinished(self, keys: set[str]) -> set[str]: ...

    def close(self) -> None: ...


class Dispatch:
    """Nothing is imported or started before a scan first needs a file's bytes."""

    def __init__(self, config: Config, database: Database, cache: Cache) -> None:
        self._config, self._database, self._cache = config, database, cache
        self._lock = threading.RLock()
        self._store: FactStore | None = None
        self._queue: Queue | None = None
        self._awaited: dict[str, set[str]] = {}  # by watch: the jobs that its last scan asked for
        self._hurried: dict[str, set[str]] = {}  # by watch: those whose end last brought a scan forward

    def store(self) -> "FactStore":
        from monitor.binaries import CacheStore
        from monitor.jobs.shared_store import SharedStore

        with self._lock:
            self._store = self._store or (
                SharedStore(self._database) if self._database.is_postgres else CacheStore(self._cache)
            )
            return self._store

    def deferrer(self, watch: Watch) -> "Callable[[Job], None]":
        """How one scan hands over its jobs."""
        awaited = self._awaited[watch.name] = set()

        def defer(job: "Job") -> None:
            self._open_queue().submit(job)
            awaited.add(job.key)

        return defer

    def finished_for(self, watch: Watch) -> bool:
        """True once when all that a watch's last scan waited for is over, so that the next need not wait its turn.

        Jobs that fail are asked for again by that scan; their second end hurries nothing.
        """
        awaited = set(self._awaited.get(watch.name, ()))
        if awaited <= self._hurried.get(watch.name, set()) or self._open_queue().unfinished(awaited):
            return False
        self._hurried[watch.name] = awaited
        return True

    def close(self) -> None:
        if self._queue:
            self._queue.close()

    def _open_queue(self) -> Queue:
        with self._lock:
            if self._queue is None and self._database.is_postgres:
                from monitor.jobs.shared_queue import SharedQueue

                self._queue = SharedQueue(self._config, self._database)
            elif self._queue is None:
                from monitor.jobs.local_queue import LocalQueue

                self._queue = LocalQueue(self._config, self._cache, self.store())
            return self._queue
