"""How hard one host may be asked."""

import threading
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

CONNECTIONS = 48  # one uv opens up to 50
LONGEST_PAUSE = 30.0  # seconds that one scan waits for a host's Retry-After, in all
SILENT_AFTER = 2 * CONNECTIONS  # time-outs in a row


def http_date(text: str | None) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text or "")
    except ValueError:
        return None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def retry_after(header: str | None) -> float | None:
    """The seconds that a Retry-After header asks for, given as a number or a date."""
    if header and header.strip().isdecimal():
        return float(header)
    moment = http_date(header)
    return max(0.0, (moment - datetime.now(UTC)).total_seconds()) if moment else None


class Host:
    """Limits connections, and gives up on a host that is silent or asks for a long pause."""

    def __init__(self) -> None:
        self.slots = threading.BoundedSemaphore(CONNECTIONS)
        self.timeouts = 0
        self._lock = threading.Lock()
        self._resume = 0.0
        self._paused = 0.0

    def pause(self, seconds: float) -> None:
        with self._lock:
            now = time.monotonic()
            self._paused += max(0.0, now + seconds - max(now, self._resume))
            self._resume = max(self._resume, now + seconds)

    def refusal(self) -> str | None:
        """Waits out a pause; then None, or the reason not to ask at all."""
        if self.timeouts >= SILENT_AFTER:
            return f"not asked, since {self.timeouts} requests in a row to this host timed out"
        while (left := self._resume - time.monotonic()) > 0:
            if self._paused > LONGEST_PAUSE:
                return f"the host asks for a pause of {left:.0f} s (Retry-After)"
            time.sleep(left)
        return None
