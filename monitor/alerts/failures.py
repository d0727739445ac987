"""Failed deliveries: how they are worded, and when they are tried again."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from checks.model.report import timestamp
from monitor.config.receivers import ReceiverSettings
from monitor.incident import with_timestamps
from monitor.receivers.interface import DeliveryError
from monitor.text import printable, redact

LONGEST_PAUSE = timedelta(minutes=15)
LONGEST_RETRY_AFTER = timedelta(days=1)


def pause_after(error: DeliveryError, earlier_failures: int) -> timedelta:
    """Choose the wait before the next try: none at first, to settle a lost reply; then 5 seconds, doubled each time."""
    if error.wait is not None:
        return timedelta(seconds=min(max(error.wait, 1), LONGEST_RETRY_AFTER.total_seconds()))
    if error.permanent and earlier_failures:
        return LONGEST_PAUSE
    return min(timedelta(seconds=5) * (2 ** min(earlier_failures, 10) // 2), LONGEST_PAUSE)


def explain(error: Exception, receiver: ReceiverSettings) -> DeliveryError:
    """Turn any error into one that is fit to store and show, even if the receiver's answer quoted a secret."""
    known = (
        error if isinstance(error, DeliveryError) else DeliveryError(f"an unexpected answer: {type(error).__name__}")
    )
    cause = str(known)
    for secret in receiver.secrets:
        cause = cause.replace(secret.get_secret_value(), "…")
    return DeliveryError(printable(redact(cause))[:400], permanent=known.permanent, wait=known.wait)


class DeliveryFailure(NamedTuple):
    receiver: str
    watch: str
    cause: str
    permanent: bool
    next_try: datetime

    def __str__(self) -> str:
        outlook = "this needs a person; next" if self.permanent else "next"
        return (
            f"{self.receiver}: alerts of {self.watch} are not delivered: {self.cause} "
            f"({outlook} try from {timestamp(self.next_try)})"
        )

    def to_json(self) -> dict[str, Any]:
        return with_timestamps({name: value for name, value in self._asdict().items() if name != "watch"})
