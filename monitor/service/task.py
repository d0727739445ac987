"""Background work that runs one at a time, and the turns that scans take."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable

from monitor.errors import MonitorError

log = logging.getLogger(__name__)

AT_A_TIME = 24
SHARED = 12  # the other turns are kept for hosts that have no scan under way
FOR_A_HOST = 6

Run = Callable[[], None]


def _in_a_thread(run: Run) -> None:
    threading.Thread(target=run, daemon=True).start()


class Task:
    """All requests that come during a run count as one, which runs after it. A failure is logged."""

    def __init__(
        self, name: str, work: Run, stopping: threading.Event, start: Callable[[Run], None] = _in_a_thread
    ) -> None:
        self._name, self._work, self._stopping, self._start = name, work, stopping, start
        self._changed = threading.Condition()
        self._is_requested = self.is_running = False  # one that waits for its turn counts as running

    def request(self) -> None:
        with self._changed:
            self._is_requested = True
            if not self.is_running:
                self._start(self._run)
                self.is_running = True

    def wait(self, deadline: float) -> bool:
        """Wait until nothing runs, and tell whether that came by `deadline` on the monotonic clock."""
        with self._changed:
            return self._changed.wait_for(lambda: not self.is_running, deadline - time.monotonic())

    def _run(self) -> None:
        with self._changed:
            self._is_requested = False
        try:
            if not self._stopping.is_set():
                self._work()
        except Exception as error:
            if not self._stopping.is_set():
                cause = str(error) if isinstance(error, MonitorError) else f"{type(error).__name__}: {error}"
                log.error("%s failed: %s", self._name, cause, exc_info=log.isEnabledFor(logging.DEBUG))
        finally:
            with self._changed:
                self.is_running = False
                if self._is_requested and not self._stopping.is_set():
                    self.request()
                self._changed.notify_all()


class Turns:
    """Which scans may run now, so that many watches keep the process small and a slow host holds up only its own.

    Work that waits takes no thread. It starts in the order in which it came.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: list[tuple[str, Run]] = []
        self._running: Counter[str] = Counter()

    def start(self, host: str, work: Run) -> None:
        with self._lock:
            self._waiting.append((host, work))
            self._admit()

    def _admit(self) -> None:
        for host, work in list(self._waiting):
            of_host = self._running[host]
            if of_host < FOR_A_HOST and self._running.total() < (SHARED if of_host else AT_A_TIME):
                threading.Thread(target=self._run, args=(host, work), name=f"scan of {host}", daemon=True).start()
                self._waiting.remove((host, work))
                self._running[host] += 1

    def _run(self, host: str, work: Run) -> None:
        try:
            work()
        finally:
            with self._lock:
                self._running[host] -= 1
                self._admit()
