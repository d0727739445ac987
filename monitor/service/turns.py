"""Which scans may run now, so that many watches keep the process small and a slow host holds up only its own."""

import threading
from collections import Counter
from collections.abc import Callable

AT_A_TIME = 24
SHARED = 12  # the other turns are kept for hosts that have no scan under way
FOR_A_HOST = 6


class Turns:
    """Work that waits takes no thread. It starts in the order in which it came."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: list[tuple[str, Callable[[], None]]] = []
        self._running: Counter[str] = Counter()

    def start(self, host: str, work: Callable[[], None]) -> None:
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

    def _run(self, host: str, work: Callable[[], None]) -> None:
        try:
            work()
        finally:
            with self._lock:
                self._running[host] -= 1
                self._admit()
