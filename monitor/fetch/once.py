"""Work that many cells ask for, done once."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from monitor.fetch.hosts import CONNECTIONS
from monitor.fetch.threads import FairPool

T = TypeVar("T")


class Once(FairPool):
    """One future for each key. A job must not wait for another job, or a full pool would wait for ever."""

    def __init__(self) -> None:
        super().__init__(CONNECTIONS, "fetch")
        self._futures: dict[Hashable, Future[Any]] = {}
        self._lock = threading.Lock()

    def start(self, key: Hashable, job: Callable[..., T], *arguments: Any) -> Future[T]:
        if future := self._futures.get(key):
            return future
        with self._lock:
            if key not in self._futures:
                self._futures[key] = self.submit(job, *arguments)
            return self._futures[key]

    def here(self, key: Hashable, job: Callable[..., T], *arguments: Any) -> T:
        """Run the job in the first thread that asks, so that it may wait for jobs of the pool."""
        if key not in self._futures and self._futures.setdefault(key, mine := Future[T]()) is mine:
            try:
                mine.set_result(job(*arguments))
            except BaseException as error:
                mine.set_exception(error)
        result: T = self._futures[key].result()
        return result

    def offer(self, key: Hashable, answer: object) -> None:
        """Give the answer that other work has found, unless its own job has been started."""
        future: Future[Any] = Future()
        future.set_result(answer)
        self._futures.setdefault(key, future)

    def wait(self, seconds: float) -> None:
        """Let the jobs that were only started ahead come to their end."""
        wait(list(self._futures.values()), seconds)
