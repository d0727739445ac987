"""Messages and logs on standard error, free of secrets and of terminal escapes."""

import logging
import sys

from monitor.text import printable, redact


def safe(text: str) -> str:
    return "\n".join(printable(redact(line)) for line in text.splitlines())


def tell(text: str) -> None:
    print(safe(text), file=sys.stderr, flush=True)


class SafeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return safe(super().format(record))
