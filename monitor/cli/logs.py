"""Logs on standard error, free of secrets and of terminal escapes."""

import logging
import time

from monitor.text import printable, redact


def safe(text: str) -> str:
    return "\n".join(printable(redact(line)) for line in text.splitlines())


class SafeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return safe(super().format(record))


def log_as_service() -> None:
    """For a command that lasts: each line has its time, and says what was done as well as what went wrong."""
    formatter = SafeFormatter("%(asctime)s %(levelname)s: %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    for handler in logging.getLogger().handlers:
        handler.setFormatter(formatter)
    own = logging.getLogger("monitor")
    own.setLevel(min(own.getEffectiveLevel(), logging.INFO))
