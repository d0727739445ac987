"""Telling an outside service that the monitor is alive, so that its silence is noticed."""

import logging
import threading
from collections.abc import Iterable
from datetime import datetime

import httpx

from monitor.config.watch import Watch, latest_slot
from monitor.fetch.client import USER_AGENT

log = logging.getLogger(__name__)


class Heartbeat:
    """Pings once a round: when a scan ends and leaves no watch waiting for a scan that was due."""

    def __init__(self, url: str, watches: Iterable[Watch]) -> None:
        self._url = url
        self._watches = tuple(watches)
        self._covered: dict[str, datetime] = {}
        self._lock = threading.Lock()

    def scanned(self, watch: Watch, started: datetime) -> None:
        with self._lock:
            self._covered[watch.name] = started
            round_is_over = all(
                other.name in self._covered and self._covered[other.name] >= latest_slot(other.every, started)
                for other in self._watches
            )
        if round_is_over:
            self._ping()

    def _ping(self) -> None:
        """Send the ping. The address is a secret, and httpx puts it in its messages, so those are not logged."""
        try:
            with httpx.stream("GET", self._url, headers={"User-Agent": USER_AGENT}, follow_redirects=True) as answer:
                if not answer.is_success:
                    log.warning("heartbeat_url answered HTTP %d", answer.status_code)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            log.warning("heartbeat_url could not be reached: %s", type(error).__name__)
