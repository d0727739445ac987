"""Thread pools that share one budget, so that the process stays small however many watches it scans."""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Executor, Future, wait
from functools import partial
from typing import Any, ParamSpec, TypeVar

from monitor.fetch.hosts import CONNECTIONS

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")

BUDGET = 200  # threads of all pools together
GUARANTEED = 2  # to each pool, even when the others have used up the budget
FILES_AT_ONCE = 6
IDLE = 1.0  # seconds after which a thread with no work ends

_lock = threading.Lock()
_threads: "dict[FairPool, int]" = {}  # of each pool that has any


class FairPool(Executor):
    """Has up to `most` threads, and no more than an even share of the budget.

    A pool that waits on a slow host gives threads back as its requests end, so it cannot starve the others.
    A job must not wait for a later job of its own pool.
    """

    def __init__(self, most: int, name: str) -> None:
        self._most, self._name = most, name
        self._queue: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._has_work = threading.Condition(_lock)
        self._idle = 0
        self._is_shut = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        with _lock:
            if self._is_shut:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._queue.append((future, partial(fn, *args, **kwargs)))
            self._has_work.notify()
            grows = self._grows()
        if grows:
            self._start()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Drop the jobs that have not begun, and wait for none, whatever is asked: one may hang on a silent host."""
        with _lock:
            self._is_shut = True
            dropped = [self._queue.popleft()[0] for _ in range(len(self._queue))]
            self._has_work.notify_all()
        for future in dropped:
            future.cancel()
            future.set_running_or_notify_cancel()

    def _share(self) -> int:
        return min(self._most, max(GUARANTEED, BUDGET // max(1, len(_threads))))

    def _grows(self) -> bool:
        """Count one more thread, if work waits and there is room. The caller starts it."""
        count = _threads.get(self, 0)
        if len(self._queue) <= self._idle or count >= self._share():
            return False
        if count >= GUARANTEED and sum(_threads.values()) >= BUDGET:
            return False
        _threads[self] = count + 1
        return True

    def _start(self) -> None:
        threading.Thread(target=self._work, name=self._name, daemon=True).start()

    def _work(self) -> None:
        while self._do_next():
            pass

    def _do_next(self) -> bool:
        """Do one job; False if this thread is to end."""
        with _lock:
            self._idle += 1
            self._has_work.wait_for(lambda: self._queue or self._is_shut, IDLE)
            self._idle -= 1
            if not self._queue or _threads[self] > self._share():
                _threads[self] -= 1
                if not _threads[self]:
                    del _threads[self]
                self._has_work.notify()
                return False
            future, job = self._queue.popleft()
            grows = self._grows()
        if grows:
            self._start()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)
        return True


class Once(FairPool):
    """Does work that many cells ask for once. A job must not wait for another, or a full pool would wait for ever."""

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


def side_by_side(function: Callable[[U], T], items: Iterable[U], threads: int = FILES_AT_ONCE) -> list[T]:
    with FairPool(threads, "packages") as pool:
        return list(pool.map(function, items))
