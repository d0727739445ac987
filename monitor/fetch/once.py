"""Work that many cells ask for, done once."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from monitor.fetch.hosts import CONNECTIONS

T = TypeVar("T")


class Once:
    """One future for each key. A job must not wait for another job, or a full pool would wait for ever."""

    def __init__(self, threads: int = CONNECTIONS) -> None:
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="fetch")
        self._futures: dict[Hashable, Future[Any]] = {}
        self._lock = threading.Lock()

    def start(self, key: Hashable, job: Callable[..., T], *arguments: Any) -> Future[T]:
        if future := self._futures.get(key):
            return future
        with self._lock:
            if key not in self._futures:
                self._futures[key] = self._pool.submit(job, *arguments)
            return self._futures[key]

    def here(self, key: Hashable, job: Callable[..., T], *arguments: Any) -> T:
        """Runs the job in the first thread that asks, so it may wait for jobs of the pool."""
        future = self._futures.get(key)
        if future is None:
            mine: Future[T] = Future()
            future = self._futures.setdefault(key, mine)
            if future is mine:
                try:
                    mine.set_result(job(*arguments))
                except BaseException as error:
                    mine.set_exception(error)
        result: T = future.result()
        return result

    def settle(self, key: Hashable, result: object) -> None:
        """Gives a key its result, unless its job has been started."""
        future: Future[Any] = Future()
        future.set_result(result)
        with self._lock:
            self._futures.setdefault(key, future)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
