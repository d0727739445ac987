"""Background work that runs one at a time."""

import logging
import threading
import time
from collections.abc import Callable

from monitor.errors import MonitorError

log = logging.getLogger(__name__)


class Task:
    """All requests that come during a run count as one, which runs after it. A failure is logged."""

    def __init__(self, name: str, work: Callable[[], object], stopping: threading.Event) -> None:
        self._name, self._work, self._stopping = name, work, stopping
        self._changed = threading.Condition()
        self._is_requested = self.is_running = False

    def request(self) -> None:
        with self._changed:
            self._is_requested = True
            if not self.is_running:
                threading.Thread(target=self._run, name=self._name, daemon=True).start()
                self.is_running = True

    def wait(self, deadline: float) -> bool:
        """Wait until nothing runs, and tell whether that came by `deadline` on the monotonic clock."""
        with self._changed:
            return self._changed.wait_for(lambda: not self.is_running, deadline - time.monotonic())

    def _run(self) -> None:
        while self._take_request():
            try:
                self._work()
            except Exception as error:
                if not self._stopping.is_set():
                    cause = str(error) if isinstance(error, MonitorError) else f"{type(error).__name__}: {error}"
                    log.error("%s failed: %s", self._name, cause, exc_info=log.isEnabledFor(logging.DEBUG))

    def _take_request(self) -> bool:
        with self._changed:
            self.is_running, self._is_requested = self._is_requested and not self._stopping.is_set(), False
            self._changed.notify_all()
            return self.is_running
