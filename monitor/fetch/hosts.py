"""How hard one host may be asked."""

import threading
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from checks.model.evidence import Unknown
from monitor.text import redact

CONNECTIONS = 48  # one uv opens up to 50
LONGEST_PAUSE = 30.0  # seconds that one scan waits for a host's Retry-After, in all
SILENT_AFTER = 2 * CONNECTIONS  # time-outs in a row
LARGE = 2 << 20  # bytes of one document
MOST_WASTED = 3  # large answers that were of no use, after which no other is read from the host in that scan

# Held while a large document is in memory, by all scans of the process together.
large_documents = threading.BoundedSemaphore(3)


def http_date(text: str | None) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text or "")
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def retry_after(header: str | None) -> float | None:
    """Return the seconds that a Retry-After header asks for, given as a number or a date."""
    if header and header.strip().isdecimal():
        return float(header)
    moment = http_date(header)
    return max(0.0, (moment - datetime.now(UTC)).total_seconds()) if moment else None


class Host:
    """Limits connections, and gives up on a host that is silent or asks for a long pause. One lives for one scan."""

    def __init__(self, refuses_head: bool = False) -> None:
        self.refuses_head = refuses_head
        self.wasted: set[str] = set()  # the addresses of large answers that were past a limit, or unreadable
        self.slots = threading.BoundedSemaphore(CONNECTIONS)
        self.large_downloads = threading.BoundedSemaphore(3)
        self.timeouts = 0
        self._lock = threading.Lock()
        self._resume = 0.0
        self._paused = 0.0

    def pause(self, seconds: float) -> None:
        with self._lock:
            now = time.monotonic()
            self._paused += max(0.0, now + seconds - max(now, self._resume))
            self._resume = max(self._resume, now + seconds)

    def check_size(self, url: str, size: int, limit: int, what: str) -> None:
        """Raise Unknown past the limit, or if the answer is large and the host has had its turns."""
        if size > limit:
            self.wasted.add(url)
            raise Unknown(redact(url), f"larger than the limit of {limit >> 20} MiB for {what}")
        self.admit(url, size)

    def admit(self, url: str, size: int) -> None:
        """Raise Unknown for a large answer, once a few were of no use. Finding that out takes seconds for each."""
        if size > LARGE and len(self.wasted) >= MOST_WASTED:
            cause = f"{MOST_WASTED} large answers from this host were past a limit or unreadable"
            raise Unknown(redact(url), f"not read, since {cause}")

    def refusal(self) -> str | None:
        """Wait out a pause; then return None, or the reason not to ask at all."""
        if self.timeouts >= SILENT_AFTER:
            return f"not asked, since {self.timeouts} requests in a row to this host timed out"
        while (left := self._resume - time.monotonic()) > 0:
            if self._paused > LONGEST_PAUSE:
                return f"the host asks for a pause of {left:.0f} s (Retry-After)"
            time.sleep(left)
        return None
